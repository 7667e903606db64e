"""Decides, for one study at a time, whether to analyse it, to wait, to release a result or to send a notice.

A review works from the ledger alone and can be repeated. Whatever changes a study asks for one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date

from dicom_node.config.settings import Settings
from dicom_node.ledger import (
    analysis_requests,
    deletions,
    events,
    identities,
    images,
    jobs,
    results,
    series,
    studies,
)
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.jobs import Job
from dicom_node.ledger.states import RETIRED, JobState, StudyEvent, StudyState
from dicom_node.ledger.studies import Study
from dicom_node.ledger.transitions import follow_progress, move_study
from dicom_node.schedule import identity, releases, stopping
from dicom_node.schedule.job_inputs import JobInputs
from dicom_node.schedule.series_choice import record_series_choice
from dicom_node.schedule.waits import SCOUT_WAITS, Waits
from dicom_node.spool import result_files
from dicom_node.spool.files import Spool
from dicom_node.spool.headers import source_header
from worker.intake.header import ImageHeader
from worker.intake.selection import SeriesSelection, Verdict, select_series
from worker.intake.stack import Stack
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import Predecessor

SHORTEST_CHEST_MM = 100  # a shorter stack is taken for the start of a series, and gets the long wait
RETRY_SECONDS = 10

NO_WORKER = (
    "The analysis could not be started in time. If it runs later, its result will replace this notice."
)
CRASHED = "The analysis failed each time it was tried."


@dataclass(frozen=True)
class NoticeDue:
    """A "not analysed" result that is to be written."""

    reasons: tuple[str, ...]
    job_id: int | None = None
    complete: bool = False


NextStep = float | NoticeDue | None  # when to look again, a notice to write first, or nothing more to do


class ReadinessCheck:
    """Reviews studies as they fall due. `start_prior_search` is called with each job that it queues."""

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        spool: Spool,
        result_releases: releases.Releases,
        start_prior_search: Callable[[Transaction, int, Settings], None],
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._spool = spool
        self._releases = result_releases
        self._start_prior_search = start_prior_search

    def step(self) -> bool:
        """Review the study that has been due longest. False if none is."""
        with self._ledger.read() as db:
            study = studies.next_to_review(db)
        if not study:
            return False
        try:
            self._review(study)
        except Exception as error:
            with self._ledger.write() as db:
                studies.review_at(db, study.id, db.now + RETRY_SECONDS)
                if studies.find(db, study.id) and not isinstance(error, OSError):  # a full disk has its own
                    text = f"The node cannot handle this study, and keeps trying: {error!r}"
                    raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study.id)
            raise
        return True

    def _review(self, study: Study) -> None:
        selection, headers = self._select_series(study)  # the slow part, so not while the ledger is locked
        with self._ledger.write() as db:
            if studies.find(db, study.id) != study:
                return
            step = self._decide(db, study, selection, headers)
            record_series_choice(db, study.id, selection)
            if not isinstance(step, NoticeDue):
                studies.review_at(db, study.id, step)
            follow_progress(db, study.id)
            study = studies.get(db, study.id)
        if isinstance(step, NoticeDue):
            self._write_notice(study, step)

    def _select_series(self, study: Study) -> tuple[SeriesSelection, list[ImageHeader]]:
        with self._ledger.read() as db:
            headers = images.headers(db, study.id)
            callers = {each.caller for each in series.of_study(db, study.id)}
            rules = None if analysis_requests.of_study(db, study.id) else self._settings.rules.for_choice
        arrived = date.fromtimestamp(study.first_image_at)
        return select_series(headers, rules, callers=callers, today=arrived), headers

    def _decide(
        self, db: Transaction, study: Study, selection: SeriesSelection, headers: Sequence[ImageHeader]
    ) -> NextStep:
        quiet_since, waits = self._quiet_since(db, study), Waits.of(self._settings.timing, study.pace_seconds)
        if study.transfer_ended:
            waits = Waits(0, 0, 0)
        pause_ends, short_ends = quiet_since + waits.pause_seconds, quiet_since + waits.short_seconds
        long_ends = quiet_since + waits.long_seconds
        if db.now < pause_ends:
            return pause_ends
        if selection.verdict is Verdict.PATIENT_CONFLICT and not study.identity_in_doubt:
            identity.doubt_all(db, study.id)  # release 0.1.0 did not record whose the images of a prior were
        elif not study.identity_in_doubt:
            identity.settle(db, self._releases, study)
        study = studies.get(db, study.id)
        if study.identity_in_doubt:
            if db.now < short_ends:
                return short_ends
            identity.report_conflict(db, study)
            return None
        if study.state is StudyState.CANCELLED:
            return None
        if jobs.signing(db, study.id):  # a newer analysis follows the signed result, and never overtakes it
            return db.now + RETRY_SECONDS
        if selection.verdict is Verdict.NOT_OURS:
            return short_ends if db.now < short_ends else _exclude(db, study, " ".join(selection.reasons))
        if not analysis_requests.of_study(db, study.id) and deletions.is_remainder(db, study, headers):
            return long_ends if db.now < long_ends else _exclude_remainder(db, study)
        clear_alarm(db, Alarm.STUDY_DELETED, study.id)
        if study.state is StudyState.IGNORED:
            move_study(db, study.id, StudyEvent.INCLUDE, reason="")

        request = analysis_requests.of_study(db, study.id)
        if stacks := selection.candidates(request.series_uid if request else None):
            step = self._ensure_job(db, study, stacks, long_ends)
        else:
            stopping.retire_job(db, study.id, "The images that came since leave nothing to analyse.")
            if all("LOCALIZER" in header.image_type for header in headers):
                long_ends = quiet_since + SCOUT_WAITS * waits.long_seconds
            step = _ensure_notice(db, study, selection.reasons, long_ends)
        if not (held := results.held(db, study.id)):
            return step
        if db.now < (release_at := short_ends if held.complete else long_ends):
            return release_at
        self._releases.release(db, study, held)
        return None

    def _quiet_since(self, db: Transaction, study: Study) -> float:
        """Return the time from which the waits count.

        Time during which the node was down is not quiet. A time to come is from an older clock.
        """
        started_at = self._ledger.clock.started_at
        return study.last_image_at if started_at < study.last_image_at <= db.now else started_at

    def _ensure_job(
        self, db: Transaction, study: Study, stacks: Sequence[Stack], long_ends: float
    ) -> NextStep:
        """See that a job answers for these stacks, and that a notice stands in for one that cannot."""
        job = jobs.latest(db, study.id)
        if not job or job.state in RETIRED or not JobInputs.from_json(job.inputs).still_holds(stacks):
            if not images.uids_without_file(db, study.id).isdisjoint(stacks[0].instances):
                return _report_removed_images(db, study, long_ends)
            if job and job.state not in RETIRED and analysis_requests.is_for_reader(db, study.id):
                analysis_requests.close(db, study.id)  # what new images show is for the destinations too
            stopping.stop_analysis(db, study.id, "More images have come.")
            promising = stacks[0].regular and stacks[0].length_mm >= SHORTEST_CHEST_MM
            if not promising and db.now < long_ends:
                return long_ends
            job = self._queue_job(db, study, stacks)
        if job.state is JobState.FAILED:
            return _unless_redundant(db, study, NoticeDue((CRASHED,), job.id, stacks[0].complete))
        if job.state is JobState.QUEUED:
            deadline = (
                max(job.created_at, self._ledger.clock.started_at) + self._settings.timing.deadline_seconds
            )
            if db.now < deadline:
                return deadline
            return _unless_redundant(db, study, NoticeDue((NO_WORKER,), job.id, stacks[0].complete))
        return None

    def _queue_job(self, db: Transaction, study: Study, stacks: Sequence[Stack]) -> Job:
        inputs = JobInputs(tuple(stack.fingerprint for stack in stacks))
        job_id = jobs.add(db, study.id, inputs.to_json(), [stack.to_json() for stack in stacks])
        number = "" if stacks[0].series_number is None else f" of series {stacks[0].series_number}"
        events.add(
            db, study.id, "job-queued", f"{len(stacks[0].slices)} slices{number} are queued for analysis."
        )
        self._start_prior_search(db, job_id, self._settings)
        return jobs.get(db, job_id)

    def _write_notice(self, study: Study, due: NoticeDue) -> None:
        from worker.results.notice import not_analysed_notice  # on first use: most days need no notice

        with self._ledger.read() as db:
            source = source_header(db, self._spool, study)
            released = results.last_released(db, study.id)
        predecessor = Predecessor.from_json(released.as_predecessor) if released else None
        notice = not_analysed_notice(source, study.uid, due.reasons, self._settings.kinds, predecessor)
        objects = result_files.store_datasets(self._spool, study.uid, notice.objects)
        with self._ledger.write() as db:
            if studies.find(db, study.id) == study:
                identity_id = identities.of_source_header(db, study.id).id
                releases.hold(
                    db,
                    study.id,
                    due.job_id,
                    notice.findings,
                    objects,
                    identity_id=identity_id,
                    complete=due.complete,
                )
                return
        result_files.discard(self._spool, objects)


def _ensure_notice(db: Transaction, study: Study, reasons: tuple[str, ...], long_ends: float) -> NextStep:
    """See that a study with nothing to analyse gets a notice, once no more images are expected."""
    reasons = reasons or ("The series that an administrator chose cannot be analysed.",)
    held = results.held(db, study.id)
    if held and held.reasons != reasons:
        stopping.discard_held_result(db, study.id, "More images have come.")
    return long_ends if db.now < long_ends else _unless_redundant(db, study, NoticeDue(reasons))


def _exclude(db: Transaction, study: Study, reason: str) -> NextStep:
    analysis_requests.close(db, study.id)
    stopping.stop_analysis(db, study.id, reason, JobState.CANCELLED)
    follow_progress(db, study.id)
    if not results.standing_answer(db, study.id):
        move_study(db, study.id, StudyEvent.EXCLUDE, reason)
        events.add_once(db, study.id, "ignored", reason)
    return None


def _exclude_remainder(db: Transaction, study: Study) -> NextStep:
    text = "These images are the rest of a study that was deleted here, so nothing is sent."
    if study.state is not StudyState.IGNORED:
        raise_alarm(db, Alarm.STUDY_DELETED, text, study_id=study.id)
    return _exclude(db, study, text)


def _report_removed_images(db: Transaction, study: Study, long_ends: float) -> NextStep:
    stopping.retire_job(db, study.id, "More images have come.")
    if db.now >= long_ends:
        text = "Some images of the best series have been removed by retention. Send the whole study again."
        events.add_once(db, study.id, "images-missing", text)
        raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study.id)
    return _ensure_notice(db, study, ("Only a part of the series was at hand.",), long_ends)


def _unless_redundant(db: Transaction, study: Study, notice: NoticeDue) -> NoticeDue | None:
    """Return the notice, unless it would repeat the last one or take the place of real findings."""
    if results.held(db, study.id):
        return None
    released = results.standing_answer(db, study.id)
    if not released:
        return notice
    if released.status is not AnalysisStatus.NOT_ANALYSED:
        return None
    return notice if analysis_requests.is_open(db, study.id) or released.reasons != notice.reasons else None
