"""Decides, for one study at a time, whether to analyse it, to wait, to release a result or to send a notice.

A review works from the ledger alone and can be repeated. Whatever changes a study asks for one.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from dicom_node.config.settings import Settings
from dicom_node.ledger import images, states
from dicom_node.ledger.alarms import Alarm, raise_alarm
from dicom_node.ledger.database import Ledger, Row, Transaction
from dicom_node.ledger.states import JobState, ResultState, StudyState
from dicom_node.priors import finder
from dicom_node.schedule import halt
from dicom_node.schedule.job_inputs import MAX_STACKS, JobInputs
from dicom_node.schedule.results import Results, predecessor
from dicom_node.schedule.waits import Waits
from dicom_node.spool.files import Spool
from worker.intake.header import ImageHeader
from worker.intake.selection import SeriesSelection, Verdict, select_series
from worker.intake.stack import Stack
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import Predecessor
from worker.results.findings import Findings

SHORTEST_CHEST_MM = 100  # a shorter stack is taken for the start of a series, and gets the long wait
SCOUT_WAITS = 5  # long waits; a scanner sends its scout minutes before it has scanned
RETRY_SECONDS = 10

NO_WORKER = (
    "The analysis could not be started in time. If it runs later, its result will replace this notice."
)
CRASHED = "The analysis failed each time it was tried."


@dataclass(frozen=True)
class Notice:
    """A "not analysed" result is due."""

    reasons: tuple[str, ...]
    job_id: int | None = None
    complete: bool = False


Next = float | Notice | None  # when to look again, a notice to write first, or nothing more to do


class ReadinessCheck:
    def __init__(self, settings: Settings, ledger: Ledger, spool: Spool, results: Results) -> None:
        self._settings = settings
        self._ledger = ledger
        self._spool = spool
        self._results = results
        self._up_since = ledger.clock()  # time during which the node was down is not quiet

    def step(self) -> bool:
        """Review the study that has been due longest. False if none is."""
        with self._ledger.read() as db:
            study = db.one("SELECT * FROM studies WHERE review_at <= ? ORDER BY review_at LIMIT 1", db.now)
        if not study:
            return False
        try:
            self._review(study)
        except Exception as error:
            with self._ledger.write() as db:
                db.update("studies", study["id"], review_at=db.now + RETRY_SECONDS)
                exists = db.one("SELECT 1 FROM studies WHERE id = ?", study["id"])
                if exists and not isinstance(error, OSError):  # a full disk has an alarm of its own
                    text = f"The node cannot handle this study, and keeps trying: {error!r}"
                    raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study["id"])
            raise
        return True

    def _review(self, study: Row) -> None:
        choice, headers = self._choose(study)  # the slow part, so not while the ledger is locked
        with self._ledger.write() as db:
            if not _unchanged(db, study):
                return
            _record_series(db, study, choice)
            step = self._decide(db, study, choice, headers)
            if not isinstance(step, Notice):
                db.update("studies", study["id"], review_at=step)
            states.restate(db, study["id"])
            study = db.get("studies", study["id"])
        if isinstance(step, Notice):
            self._write_notice(study, step)

    def _choose(self, study: Row) -> tuple[SeriesSelection, list[ImageHeader]]:
        with self._ledger.read() as db:
            headers = images.headers(db, study["id"])
            rows = db.all("SELECT caller FROM series WHERE study_id = ?", study["id"])
            callers = {row["caller"] for row in rows}
        rules = None if study["exempt"] else self._settings.rules.for_choice
        choice = select_series(
            headers, rules, callers=callers, today=date.fromtimestamp(study["first_image_at"])
        )
        return choice, headers

    def _decide(
        self, db: Transaction, study: Row, choice: SeriesSelection, headers: Sequence[ImageHeader]
    ) -> Next:
        if study["verdict"] in (StudyState.CONFLICT, StudyState.CANCELLED):
            return None
        if choice.verdict is Verdict.PATIENT_CONFLICT:
            halt.stop_for_conflict(db, study["id"], {header.patient_id for header in headers} - {""})
            return None
        quiet_since = max(study["last_image_at"], self._up_since)
        waits = Waits.of(self._settings.timing, study["pace_seconds"])
        pause_ends, short_ends = quiet_since + waits.pause_seconds, quiet_since + waits.short_seconds
        long_ends = quiet_since + waits.long_seconds
        if db.now < pause_ends:
            return pause_ends
        if choice.verdict is Verdict.NOT_OURS:
            return short_ends if db.now < short_ends else _ignore(db, study, " ".join(choice.reasons))
        if study["verdict"]:
            db.update("studies", study["id"], verdict=None, reason="")

        stacks = [stack for stack in choice.stacks if study["chosen_series"] in (None, stack.series_uid)]
        if stacks:
            step = self._see_to_job(db, study, stacks, long_ends)
        else:
            halt.retire_job(db, study["id"], "The images that came since leave nothing to analyse.")
            if all("LOCALIZER" in header.image_type for header in headers):
                long_ends = quiet_since + SCOUT_WAITS * waits.long_seconds
            step = self._see_to_notice(db, study, choice.reasons, long_ends)
        if not (held := states.result_in(db, study["id"], ResultState.HELD)):
            return step
        if db.now < (leaves_at := short_ends if held["complete"] else long_ends):
            return leaves_at
        self._results.release(db, study, held)
        return None

    def _see_to_job(self, db: Transaction, study: Row, stacks: Sequence[Stack], long_ends: float) -> Next:
        job = states.latest_job(db, study["id"])
        retired = not job or job["state"] in (JobState.SUPERSEDED, JobState.CANCELLED)
        if not job or retired or not JobInputs.from_json(job["basis"]).still_holds(stacks):
            halt.stop_analysis(db, study["id"], "More images have come.")
            promising = stacks[0].regular and stacks[0].length_mm >= SHORTEST_CHEST_MM
            if not promising and db.now < long_ends:
                return long_ends
            if _lacks_files(db, study, stacks[0]):
                return long_ends if db.now < long_ends else _cannot_repeat(db, study)
            job = _queue_job(db, study, stacks[:MAX_STACKS])
            finder.start(db, job["id"], self._settings)
        if job["state"] == JobState.FAILED:
            return _if_news(db, study, Notice((CRASHED,), job["id"], stacks[0].complete))
        if job["state"] == JobState.QUEUED:
            deadline = max(job["created_at"], self._up_since) + self._settings.timing.deadline_seconds
            if db.now < deadline:
                return deadline
            return _if_news(db, study, Notice((NO_WORKER,), job["id"], stacks[0].complete))
        return None

    def _see_to_notice(self, db: Transaction, study: Row, reasons: tuple[str, ...], long_ends: float) -> Next:
        reasons = reasons or ("The series that an administrator chose cannot be analysed.",)
        held = states.result_in(db, study["id"], ResultState.HELD)
        if held and states.reasons_of(held) != reasons:
            halt.discard_held_result(db, study["id"], "More images have come.")
        return long_ends if db.now < long_ends else _if_news(db, study, Notice(reasons))

    def _write_notice(self, study: Row, due: Notice) -> None:
        # Loaded on first use: most days there is no notice to write.
        from worker.results.findings_json import findings_json
        from worker.results.notice import build_notice

        with self._ledger.read() as db:
            source = images.source_header(db, self._spool, study)
            before = predecessor(db, study["id"])
        findings = Findings.not_analysed(study["uid"], *due.reasons)
        datasets = build_notice(
            findings, source, self._settings.kinds, Predecessor.from_json(before) if before else None
        )
        objects = self._results.store_own(study["uid"], datasets)
        with self._ledger.write() as db:
            if _unchanged(db, study):
                self._results.hold(
                    db, study["id"], due.job_id, findings_json(findings), objects, due.complete
                )
                return
        self._results.discard(objects)


def _unchanged(db: Transaction, study: Row) -> bool:
    return db.one("SELECT * FROM studies WHERE id = ?", study["id"]) == study


def _record_series(db: Transaction, study: Row, choice: SeriesSelection) -> None:
    candidates = {stack.series_uid for stack in choice.stacks}
    job = states.latest_job(db, study["id"])
    used = JobInputs.from_json(job["basis"]).used if job and job["state"] == JobState.DONE else None
    analysed = next((stack.series_uid for stack in choice.stacks if stack.fingerprint == used), None)
    actual = study["chosen_series"] or analysed
    for series in choice.series:
        if actual and series.chosen != (series.series_uid == actual):
            series = replace(series, chosen=not series.chosen, reason=_overruled(study, series.chosen))
        db.run(
            "UPDATE series SET candidate = ?, chosen = ?, reason = ? WHERE study_id = ? AND uid = ?",
            *(series.series_uid in candidates, series.chosen, series.reason, study["id"], series.series_uid),
        )


def _overruled(study: Row, was_preferred: bool) -> str:
    if study["chosen_series"]:
        return (
            "Not used: an administrator chose another series."
            if was_preferred
            else "Chosen by an administrator."
        )
    if was_preferred:
        return (
            "Not used: its headers look best, but the analysed series is as good or shows more of the lungs."
        )
    return "Chosen: no other series proved better."


def _ignore(db: Transaction, study: Row, reason: str) -> Next:
    halt.stop_analysis(db, study["id"], reason, JobState.CANCELLED)
    said_before = study["verdict"] == StudyState.IGNORED and study["reason"] == reason
    if not said_before and not states.last_released(db, study["id"]):
        db.update("studies", study["id"], verdict=StudyState.IGNORED, reason=reason)
        db.note(study["id"], "ignored", reason)
    return None


def _lacks_files(db: Transaction, study: Row, stack: Stack) -> bool:
    removed = db.all("SELECT uid FROM images WHERE study_id = ? AND file IS NULL", study["id"])
    return not {row["uid"] for row in removed}.isdisjoint(stack.instances)


def _cannot_repeat(db: Transaction, study: Row) -> Next:
    text = "Some images of the best series have been removed by retention. Send the whole study again."
    db.note(study["id"], "images-missing", text)
    raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study["id"])
    return _if_news(db, study, Notice(("Only a part of the series was at hand.",)))


def _queue_job(db: Transaction, study: Row, stacks: Sequence[Stack]) -> Row:
    job_id = db.insert(
        "jobs",
        study_id=study["id"],
        state=JobState.QUEUED,
        basis=JobInputs(tuple(stack.fingerprint for stack in stacks)).to_json(),
        stacks=json.dumps([stack.to_json() for stack in stacks]),
        created_at=db.now,
        offered_at=db.now,
    )
    number = "" if stacks[0].series_number is None else f" of series {stacks[0].series_number}"
    db.note(study["id"], "job-queued", f"{len(stacks[0].slices)} slices{number} are queued for analysis.")
    return db.get("jobs", job_id)


def _if_news(db: Transaction, study: Row, notice: Notice) -> Notice | None:
    """A notice neither repeats itself nor takes the place of real findings."""
    if states.result_in(db, study["id"], ResultState.HELD):
        return None
    released = states.last_released(db, study["id"])
    if not released:
        return notice
    if released["status"] != AnalysisStatus.NOT_ANALYSED:
        return None
    return notice if study["ordered"] or states.reasons_of(released) != notice.reasons else None
