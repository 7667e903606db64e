"""The queue as workers see it: claim a job, keep its lease, and hand in a result or a failure."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace

from dicom_node.config.settings import Settings
from dicom_node.ledger import analysis_requests, attempts, identities, jobs, results, reviews, studies
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.attempts import Attempt
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.jobs import Job
from dicom_node.ledger.states import AttemptOutcome, JobState, ResultState
from dicom_node.ledger.transitions import move_job
from dicom_node.schedule import releases, signing, stopping
from dicom_node.schedule.job_inputs import JobInputs, ended_search, same_answer
from dicom_node.spool import result_files
from dicom_node.spool.files import Incoming, Spool
from dicom_node.spool.result_files import StoredObject
from worker.intake.stack import Stack
from worker.priors.selection import PriorCandidates
from worker.protocol.findings import AnalysisStatus
from worker.protocol.job import Assignment, JobResult, Presence

WORKER_SILENCE_SECONDS = 35  # a worker announces itself every 10 s
RETRY_SECONDS = 2  # times the number of failures so far


class LeaseGone(Exception):
    """The lease has lapsed, or its job was superseded or cancelled."""


class Leases:
    """Hands jobs to workers, and takes them back. A method that is given a lease raises `LeaseGone`."""

    def __init__(self, settings: Settings, ledger: Ledger, spool: Spool) -> None:
        self._settings = settings
        self._limits = settings.jobs
        self._ledger = ledger
        self._spool = spool
        self._releases = releases.Releases(settings, spool)
        with ledger.write() as db:  # no worker could renew while the node was down
            attempts.renew_all(db, db.now + self._limits.lease_seconds)

    def announce(self, presence: Presence) -> None:
        """Record that a worker is alive, and raise the alarm while workers have different weights."""
        with self._ledger.write() as db:
            attempts.record_presence(db, presence)
            connected = attempts.workers_seen_since(db, db.now - WORKER_SILENCE_SECONDS)
            examples = {each.model_digest: each.name for each in connected if each.model_digest}
            if len(examples) > 1:
                weights = ", ".join(f"{name} has {digest}" for digest, name in sorted(examples.items()))
                raise_alarm(db, Alarm.MODELS_DIFFER, f"The workers' weights differ: {weights}.")
            else:
                clear_alarm(db, Alarm.MODELS_DIFFER)

    def claim(self, presence: Presence) -> Assignment | None:
        """Lease the job at the front of the queue to this worker. None if there is no work."""
        with self._ledger.write() as db:
            attempts.record_presence(db, presence)
            job = jobs.next_in_queue(db)
            if not job or jobs.is_paused(db):
                return None
            lease = secrets.token_urlsafe(32)
            jobs.end_prior_search(db, job.id)
            attempts.add(db, job.id, presence.name, lease, db.now + self._limits.lease_seconds)
            # Nothing is released while a job runs, so the predecessor that it is given stays true.
            stopping.discard_held_result(db, job.study_id, "A worker has answered after all.")
            work = "Writing the signed result" if job.signature_id else "Analysis"
            move_job(db, job.id, JobState.RUNNING, f"{work} started on {presence.name}.")
            clear_alarm(db, Alarm.QUEUE_STALLED)
            released = results.last_released(db, job.study_id)
            priors = self._priors_to_offer(job)
            return Assignment(
                job=job.id,
                lease=lease,
                study_uid=studies.get(db, job.study_id).uid,
                stacks=json.loads(job.stacks),
                priors=priors,
                prior_records=_records_of(db, priors),
                signing=signing.assignment(db, job),
                analysis=self._settings.analysis.model_dump(),
                kinds=self._settings.kinds,
                predecessor=released.as_predecessor if released else None,
                **self._limits.model_dump(exclude={"attempts"}),
            )

    def studies_of(self, lease: str) -> frozenset[str]:
        """Return the UIDs of the study and the priors that a lease may read; none if it never was a lease."""
        with self._ledger.read() as db:
            if not attempts.with_lease(db, lease):
                return frozenset()
            attempt = _open_attempt(db, lease)
            return frozenset({attempt.study_uid, *jobs.prior_study_uids(db, attempt.job_id)})

    def renew(self, lease: str, stage: str) -> None:
        """Extend a lease, unless its attempt has passed the time limit."""
        with self._ledger.write() as db:
            attempt = _open_attempt(db, lease)
            if db.now - attempt.started_at <= self._limits.time_limit_seconds:
                attempts.renew(db, attempt.id, stage, db.now + self._limits.lease_seconds)

    def fail(self, lease: str, error: str) -> None:
        """Record a worker's report that its attempt has failed."""
        with self._ledger.write() as db:
            self._record_failure(db, _open_attempt(db, lease), error)

    def finish(self, lease: str, report: JobResult, parts: Sequence[Incoming]) -> None:
        """Take a worker's result. A signed one leaves at once. Any other is held, if it is news."""
        with self._ledger.read() as db:
            study_uid = _open_attempt(db, lease).study_uid
        objects = result_files.store(self._spool, study_uid, parts)
        committed = False
        try:
            with self._ledger.write() as db:
                attempt = _open_attempt(db, lease)
                if kept := bool(jobs.get(db, attempt.job_id).signature_id):
                    signing.finish(db, self._releases, attempt.job_id, report.findings, objects)
                else:
                    kept = _record_result(db, attempt, report, objects)
            committed = kept
        finally:
            if not committed:
                result_files.discard(self._spool, objects)

    def expire(self) -> None:
        """Fail the attempts whose leases have lapsed."""
        with self._ledger.read() as db:
            if not attempts.expired(db):
                return
        with self._ledger.write() as db:
            for attempt in attempts.expired(db):
                self._record_failure(db, attempt, "the worker stopped answering")

    def worker_ended(self, name: str, blameless: bool) -> None:
        """Take back the jobs of a worker that is known to be gone, without waiting for their leases."""
        with self._ledger.write() as db:
            for attempt in attempts.open_on(db, name):
                if blameless:
                    attempts.end(db, attempt.job_id, AttemptOutcome.STOPPED)
                    _requeue(db, attempt, "The node was shut down; the analysis will start again.")
                else:
                    self._record_failure(db, attempt, "the worker ended")

    def _priors_to_offer(self, job: Job) -> str | None:
        """Return the job's priors. The last attempt goes without, in case they make the analysis fail."""
        is_last_retry = 0 < job.failures == self._limits.attempts - 1
        if job.priors and is_last_retry and PriorCandidates.from_json(job.priors).stacks:
            return PriorCandidates(reason="It was left out, after the analysis had failed with it.").to_json()
        return job.priors

    def _record_failure(self, db: Transaction, attempt: Attempt, error: str) -> None:
        job = jobs.get(db, attempt.job_id)
        failures = job.failures + 1
        attempts.end(db, job.id, AttemptOutcome.FAILED, error)
        jobs.record_failure(db, job.id, retry_at=db.now + RETRY_SECONDS * failures)
        text = f"Attempt {failures} of {self._limits.attempts} failed: {error}."
        if failures < self._limits.attempts:
            _requeue(db, attempt, text)
            return
        if job.signature_id:
            signing.fail(db, job, text)
            return
        jobs.set_inputs(db, job.id, replace(JobInputs.from_json(job.inputs), fell_short=True).to_json())
        studies.review_at(db, job.study_id, db.now)
        move_job(db, job.id, JobState.FAILED, text)
        raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=job.study_id)


def _records_of(db: Transaction, priors: str | None) -> dict[str, str]:
    """Return the record of each offered prior that has one, by its UID."""
    records = {}
    for uid in {stack.study_uid for stack in PriorCandidates.from_json(priors).stacks} if priors else ():
        study = studies.with_uid(db, uid)
        current = results.current(db, study.id) if study else None
        if current and (record := reviews.record_of(db, results.as_analysed(db, current).id)):
            records[uid] = record
    return records


def _record_result(
    db: Transaction, attempt: Attempt, report: JobResult, objects: Sequence[StoredObject]
) -> bool:
    """End a job. Returns whether its result is held, and so needs its files."""
    job = jobs.get(db, attempt.job_id)
    stacks = json.loads(job.stacks)
    source = Stack.from_json(stacks[report.stack or 0])
    stack = None if report.stack is None else source
    whole = ended_search(report.findings, report.covers_lungs)
    inputs = replace(
        JobInputs.from_json(job.inputs), used=stack.fingerprint if stack else None, fell_short=not whole
    )
    attempts.end(db, job.id, AttemptOutcome.DONE)
    jobs.set_inputs(db, job.id, inputs.to_json())
    studies.review_at(db, job.study_id, db.now)
    why_not_sent = _why_not_sent(db, job.study_id, report)
    if not why_not_sent:
        # What keeps a thin series of both whole lungs from being "analysed" is in the patient.
        complete = bool(report.covers_lungs and stack and stack.complete)
        identity_id = identities.of_image(db, job.study_id, source.instances[0])
        releases.hold(
            db,
            job.study_id,
            job.id,
            report.findings,
            objects,
            identity_id=identity_id,
            complete=complete,
            record=report.record,
        )
    move_job(db, job.id, JobState.DONE, why_not_sent or "The analysis has ended.")
    return not why_not_sent


def _why_not_sent(db: Transaction, study_id: int, report: JobResult) -> str | None:
    released = results.standing_answer(db, study_id)
    if not released or analysis_requests.is_open(db, study_id):
        return None
    # What a reader has changed is no news, and nor is what is already before them.
    last = (released.verified and results.proposed(db, study_id)) or results.as_analysed(db, released)
    if same_answer(last.findings, report.findings):
        return "The analysis gave the same answer as before, so nothing new is sent."
    has_findings = (
        released.state is ResultState.CURRENT and released.status is not AnalysisStatus.NOT_ANALYSED
    )
    if has_findings and report.findings["status"] == AnalysisStatus.NOT_ANALYSED:
        why = " ".join(report.findings["reasons"])
        text = f"The newer images could not be analysed, so the earlier result stands. {why}"
        raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study_id)
        return text
    return None


def _requeue(db: Transaction, attempt: Attempt, text: str) -> None:
    if not jobs.get(db, attempt.job_id).signature_id:
        studies.review_at(db, attempt.study_id, db.now)
    move_job(db, attempt.job_id, JobState.QUEUED, text)


def _open_attempt(db: Transaction, lease: str) -> Attempt:
    attempt = attempts.with_lease(db, lease)
    if not attempt or attempt.outcome:
        raise LeaseGone
    return attempt
