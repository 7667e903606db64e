"""The queue as workers see it: claim a job, keep its lease, and hand in a result or a failure."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import replace

from dicom_node.config.settings import Settings
from dicom_node.ledger import states
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Ledger, Row, Transaction
from dicom_node.ledger.states import JobState, ResultState, move
from dicom_node.schedule import halt
from dicom_node.schedule.job_inputs import JobInputs, same_answer
from dicom_node.schedule.results import Results, StoredObject, predecessor
from dicom_node.spool.files import Incoming
from worker.intake.stack import Stack
from worker.priors.selection import PriorCandidates
from worker.protocol.findings import AnalysisStatus
from worker.protocol.job import Assignment, JobResult, Presence

PAUSED = "paused"
RETRY_SECONDS = 2  # times the number of failures so far

_OPEN = """SELECT attempts.*, study_id, studies.uid AS study_uid FROM attempts
           JOIN jobs ON jobs.id = job_id JOIN studies ON studies.id = study_id WHERE ended_at IS NULL"""


class LeaseGone(Exception):
    """The lease has lapsed, or its job was superseded or cancelled."""


def is_paused(db: Transaction) -> bool:
    return bool(db.one("SELECT 1 FROM switches WHERE name = ?", PAUSED))


class Leases:
    def __init__(self, settings: Settings, ledger: Ledger, results: Results) -> None:
        self._settings = settings
        self._jobs = settings.jobs
        self._ledger = ledger
        self._results = results
        with ledger.write() as db:  # no worker could renew while the node was down
            db.run(
                "UPDATE attempts SET expires_at = ? WHERE ended_at IS NULL", db.now + self._jobs.lease_seconds
            )

    def announce(self, presence: Presence) -> None:
        with self._ledger.write() as db:
            _seen(db, presence)

    def claim(self, presence: Presence) -> Assignment | None:
        """The most urgent job, and among equals the one that has waited longest."""
        with self._ledger.write() as db:
            _seen(db, presence)
            job = db.one(
                """SELECT jobs.*, uid FROM jobs JOIN studies ON studies.id = study_id
                   WHERE jobs.state = 'queued' AND offered_at <= ? ORDER BY priority DESC, jobs.id LIMIT 1""",
                db.now,
            )
            if not job or is_paused(db):
                return None
            lease, priors = secrets.token_urlsafe(32), job["priors"]
            if (
                priors
                and 0 < job["failures"] == self._jobs.attempts - 1
                and PriorCandidates.from_json(priors).stacks
            ):
                priors = PriorCandidates(
                    reason="It was left out, after the analysis had failed with it."
                ).to_json()
            db.update("jobs", job["id"], searching=False)
            times = {"started_at": db.now, "expires_at": db.now + self._jobs.lease_seconds}
            db.insert("attempts", job_id=job["id"], worker=presence.name, lease=_digest(lease), **times)
            # Nothing leaves while a job runs, so the predecessor that it is given stays true.
            halt.discard_held_result(db, job["study_id"], "A worker has answered after all.")
            move(
                db,
                "jobs",
                job["id"],
                JobState.RUNNING,
                job["study_id"],
                f"Analysis started on {presence.name}.",
            )
            clear_alarm(db, Alarm.QUEUE_STALLED)
            return Assignment(
                job=job["id"],
                lease=lease,
                study_uid=job["uid"],
                stacks=json.loads(job["stacks"]),
                priors=priors,
                analysis=self._settings.analysis.model_dump(),
                kinds=self._settings.kinds,
                predecessor=predecessor(db, job["study_id"]),
                **self._jobs.model_dump(exclude={"attempts"}),
            )

    def studies_of(self, lease: str) -> frozenset[str]:
        """The study that this lease opens and its priors, if it is a lease. Raises `LeaseGone` once ended."""
        with self._ledger.read() as db:
            if not db.one("SELECT 1 FROM attempts WHERE lease = ?", _digest(lease)):
                return frozenset()
            attempt = _attempt(db, lease)
            priors = db.all("SELECT study_uid FROM job_priors WHERE job_id = ?", attempt["job_id"])
            return frozenset(row["study_uid"] for row in (attempt, *priors))

    def renew(self, lease: str, stage: str) -> None:
        with self._ledger.write() as db:
            attempt = _attempt(db, lease)
            if db.now - attempt["started_at"] <= self._jobs.time_limit_seconds:
                db.update(
                    "attempts", attempt["id"], stage=stage, expires_at=db.now + self._jobs.lease_seconds
                )

    def fail(self, lease: str, error: str) -> None:
        with self._ledger.write() as db:
            self._failed(db, _attempt(db, lease), error)

    def finish(self, lease: str, report: JobResult, parts: Sequence[Incoming]) -> None:
        with self._ledger.read() as db:
            study_uid = _attempt(db, lease)["study_uid"]
        objects = self._results.store(study_uid, parts)
        kept = False
        try:
            with self._ledger.write() as db:
                news = self._finished(db, _attempt(db, lease), report, objects)
            kept = news
        finally:
            if not kept:
                self._results.discard(objects)

    def expire(self) -> None:
        with self._ledger.read() as db:
            if not db.one(f"{_OPEN} AND expires_at < ?", db.now):
                return
        with self._ledger.write() as db:
            for attempt in db.all(f"{_OPEN} AND expires_at < ?", db.now):
                self._failed(db, attempt, "the worker stopped answering")

    def worker_ended(self, name: str, blameless: bool) -> None:
        """A worker is known to be gone, so its jobs need not wait for their leases to lapse."""
        with self._ledger.write() as db:
            for attempt in db.all(f"{_OPEN} AND worker = ?", name):
                if blameless:
                    db.update("attempts", attempt["id"], ended_at=db.now, outcome="stopped")
                    _requeue(db, attempt, "The node was shut down; the analysis will start again.")
                else:
                    self._failed(db, attempt, "the worker ended")

    def _failed(self, db: Transaction, attempt: Row, error: str) -> None:
        job_id, study_id = attempt["job_id"], attempt["study_id"]
        failures = db.get("jobs", job_id)["failures"] + 1
        db.update("attempts", attempt["id"], ended_at=db.now, outcome="failed", error=error)
        db.update("jobs", job_id, failures=failures, offered_at=db.now + RETRY_SECONDS * failures)
        text = f"Attempt {failures} of {self._jobs.attempts} failed: {error}."
        if failures < self._jobs.attempts:
            _requeue(db, attempt, text)
            return
        basis = replace(JobInputs.from_json(db.get("jobs", job_id)["basis"]), fell_short=True)
        db.update("jobs", job_id, basis=basis.to_json())
        db.update("studies", study_id, review_at=db.now)
        move(db, "jobs", job_id, JobState.FAILED, study_id, text)
        raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study_id)

    def _finished(
        self, db: Transaction, attempt: Row, report: JobResult, objects: Sequence[StoredObject]
    ) -> bool:
        """Whether the result is news, and so is kept."""
        job, study = db.get("jobs", attempt["job_id"]), db.get("studies", attempt["study_id"])
        stack = None if report.stack is None else Stack.from_json(json.loads(job["stacks"])[report.stack])
        whole = report.covers_lungs and report.findings["status"] == AnalysisStatus.ANALYSED
        basis = replace(
            JobInputs.from_json(job["basis"]), used=stack.fingerprint if stack else None, fell_short=not whole
        )
        db.update("attempts", attempt["id"], ended_at=db.now, outcome="done")
        db.update("jobs", job["id"], basis=basis.to_json())
        db.update("studies", study["id"], review_at=db.now)
        no_news = _no_news(db, study, report)
        if not no_news:
            complete = bool(whole and stack and stack.complete)
            self._results.hold(db, study["id"], job["id"], report.findings, objects, complete)
        move(db, "jobs", job["id"], JobState.DONE, study["id"], no_news or "The analysis has ended.")
        return not no_news


def _no_news(db: Transaction, study: Row, report: JobResult) -> str | None:
    released = states.last_released(db, study["id"])
    if not released or study["ordered"]:
        return None
    if same_answer(json.loads(released["findings"]), report.findings):
        return "The analysis gave the same answer as before, so nothing new is sent."
    has_findings = (
        released["state"] == ResultState.CURRENT and released["status"] != AnalysisStatus.NOT_ANALYSED
    )
    if has_findings and report.findings["status"] == AnalysisStatus.NOT_ANALYSED:
        why = " ".join(report.findings["reasons"])
        text = f"The newer images could not be analysed, so the earlier result stands. {why}"
        raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study["id"])
        return text
    return None


def _requeue(db: Transaction, attempt: Row, text: str) -> None:
    db.update("studies", attempt["study_id"], review_at=db.now)
    move(db, "jobs", attempt["job_id"], JobState.QUEUED, attempt["study_id"], text)


def _attempt(db: Transaction, lease: str) -> Row:
    if attempt := db.one(f"{_OPEN} AND lease = ?", _digest(lease)):
        return attempt
    raise LeaseGone


def _seen(db: Transaction, presence: Presence) -> None:
    sql = "INSERT OR REPLACE INTO workers (name, version, slots, seen_at) VALUES (?, ?, ?, ?)"
    db.run(sql, presence.name, presence.version, presence.slots, db.now)


def _digest(lease: str) -> str:
    return hashlib.sha256(lease.encode()).hexdigest()
