"""What a reader does with a study: open it, see its draft and its images, add a nodule, and sign."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from importlib import import_module
from typing import TYPE_CHECKING

from dicom_node.ledger import analysis_requests, events, images, jobs, results, reviews, studies
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.reviews import StoredReview
from dicom_node.ledger.states import RequestState, ReviewState, StudyEvent
from dicom_node.ledger.studies import Study
from dicom_node.ledger.transitions import move_study
from dicom_node.review import rules
from dicom_node.review.lane import ClickWithPixels, Lane
from dicom_node.review.patients import doubt_about, doubt_about_prior
from dicom_node.review.refetch import Availability, Refetcher, WantedSeries
from dicom_node.review.slabs import NOT_AT_HAND, Slabs
from dicom_node.schedule import signing, stopping
from dicom_node.schedule.actions import NotPossible, move_to_front
from worker.intake.stack import Stack
from worker.protocol.review import Click, ClickAnswer, ClickTask, Review, ScanName, Signature
from worker.protocol.review_view import Draft, Geometry

if TYPE_CHECKING:
    from worker.review.record import Record

RECORDS_KEPT = 8  # in memory, as parsed
MAX_MEASURED = 1000  # clicks that gave a nodule, in one review


class InvalidWork(Exception):
    """A review does not fit the result that it is of. The message is a sentence."""


@dataclass(frozen=True)
class Standing:
    """Where a study's review stands. Each text is a sentence, or empty."""

    obstacle: str  # why it cannot be signed now
    waiting: str  # what the node is doing for it
    scan: Availability | None = None
    prior: Availability | None = None


class Desk:
    """Serves every reader. A method that cannot do its work raises `NotPossible`.

    `worker.review` is imported on first use, so a node whose results nobody reviews is spared its memory.
    """

    def __init__(self, ledger: Ledger, slabs: Slabs, refetcher: Refetcher) -> None:
        self.slabs, self.refetcher, self.lane = slabs, refetcher, Lane()
        self._ledger = ledger
        self.record: Callable[[int], Record] = lru_cache(RECORDS_KEPT)(self._read_record)

    @staticmethod
    @lru_cache(1)
    def warm_up() -> None:
        """Begin to import what the first draft needs, while the reader is still choosing a study."""
        threading.Thread(target=import_module, args=("worker.review.view",), daemon=True).start()

    def open(self, db: Transaction, study: Study, reader: str, take_over: bool = False) -> None:
        """Give a study to a reader unless another has it, and bring to hand what its review needs."""
        if review := reviews.live(db, study.id):
            rules.take(db, review, reader, take_over)
            for name, stack in self._stacks(review).items():
                if not _doubt(db, study, stack):
                    self.refetcher.ask(db, WantedSeries.of(study.id, stack), optional=name == "prior")
        elif not rules.obstacle(db, study) and (wanted := self.current_series(db, study)):
            analyse_later = partial(self._analyse_once_fetched, wanted, reader)
            if self.refetcher.ask(db, wanted, then=analyse_later):
                _analyse_for_reader(db, study, wanted, reader)

    def standing(self, db: Transaction, study: Study) -> Standing:
        """Say whether a study can be signed, what it waits for, and whether its images can be shown."""
        obstacle, review = rules.obstacle(db, study), reviews.live(db, study.id)
        if not review:
            return self._standing_without_record(db, study, obstacle)
        scans = {name: self._availability(db, study, stack) for name, stack in self._stacks(review).items()}
        if review.state is ReviewState.SIGNING:
            paused = " It waits, since an administrator has paused the queue." if jobs.is_paused(db) else ""
            waiting = f"The signed result is being written.{paused}"
        elif any(each.fetching for each in scans.values()):
            waiting = "The images are being fetched from the PACS."
        else:
            waiting = "The study is being looked at anew." if _is_in_hand(db, study) else ""
        return Standing(obstacle or scans["current"].problem, waiting, scans["current"], scans.get("prior"))

    def current_series(self, db: Transaction, study: Study) -> WantedSeries | None:
        """Return the images of a study's current result, if that comes from an analysis."""
        if not (current := results.current(db, study.id)):
            return None
        analysed = results.as_analysed(db, current)
        if reviews.has_record(db, analysed.id):
            return WantedSeries.of(study.id, self.record(analysed.id).stack)
        series_uid = analysed.findings.get("series_uid")
        return WantedSeries(study.id, study.uid, (series_uid,)) if series_uid else None

    def geometry(self, review: StoredReview) -> Geometry:
        """Describe the grids of a review's scans."""
        from worker.review.view import geometry

        return geometry(self.record(review.result_id))

    def draft(self, review: StoredReview, work: Review) -> Draft:
        """Apply a reader's work to the review's record. Raises `InvalidWork`."""
        from worker.review.draft import InvalidReview
        from worker.review.view import draft_view

        with self._ledger.read() as db:
            measured = reviews.measured(db, review.id, only=work.added)
        try:
            return draft_view(self.record(review.result_id), work, measured)
        except InvalidReview as error:
            raise InvalidWork(str(error)) from error

    def stack_to_show(self, db: Transaction, study: Study, review: StoredReview, scan: ScanName) -> Stack:
        """Return the stack of one of a review's scans, unless its images may be another patient's."""
        if not (stack := self._stacks(review).get(scan)):
            raise NotPossible("This study was compared with no prior.")
        if doubt := _doubt(db, study, stack):
            raise NotPossible(doubt)
        return stack

    def measure(self, study: Study, review: StoredReview, click: Click) -> tuple[ClickAnswer, str | None]:
        """Have a worker measure a click. If it finds a nodule, keep that and return its id too."""
        with self._ledger.read() as db:
            if reviews.count_measured(db, review.id) >= MAX_MEASURED:
                raise NotPossible(f"This review has reached the limit of {MAX_MEASURED:,} measurements.")
        answer = self.lane.measure(partial(self._with_pixels, study, review, click))
        if not answer.nodule:
            return answer, None
        with self._ledger.write() as db:
            rules.of_result(db, study, review.result_id)
            return answer, reviews.add_measured(db, review.id, answer.nodule)

    def require_finished(self, review: StoredReview) -> None:
        """Check that a review's saved work can be signed. It is slow, so it runs before `sign`."""
        if problems := self.draft(review, rules.work_of(review)).problems:
            raise NotPossible(" ".join(each.message for each in problems[:3]))

    def sign(self, db: Transaction, study: Study, review: StoredReview, account: str, name: str) -> None:
        """Sign a review's saved work in this person's name, and queue the job that writes its result."""
        standing = self.standing(db, study)
        if why_not := standing.obstacle or standing.waiting:
            raise NotPossible(why_not)
        signed_at = datetime.fromtimestamp(int(db.now)).astimezone()
        signature = Signature(reader=name, account=account, signed_at=signed_at)
        record = self.record(review.result_id)
        prior_uid = record.prior_stack.study_uid if record.prior_stack else None
        signing.start(db, review, rules.work_of(review), signature, record.candidate, prior_uid)

    def _read_record(self, result_id: int) -> "Record":
        from worker.review.record import Record

        with self._ledger.read() as db:
            if not (text := reviews.record_of(db, result_id)):
                raise NotPossible(rules.RESULT_CHANGED)
        try:
            return Record.from_json(text)
        except ValueError as error:
            raise NotPossible("This result cannot be opened. The study must be analysed again.") from error

    def _stacks(self, review: StoredReview) -> dict[ScanName, Stack]:
        record = self.record(review.result_id)
        stacks: dict[ScanName, Stack] = {"current": record.stack}
        if record.prior_stack:
            stacks["prior"] = record.prior_stack
        return stacks

    def _availability(self, db: Transaction, study: Study, stack: Stack) -> Availability:
        if doubt := _doubt(db, study, stack):
            return Availability(problem=doubt)
        return self.refetcher.availability(db, WantedSeries.of(study.id, stack))

    def _standing_without_record(self, db: Transaction, study: Study, obstacle: str) -> Standing:
        if _is_in_hand(db, study):
            return Standing(obstacle, "The study is being analysed.")
        if obstacle or not (wanted := self.current_series(db, study)):
            return Standing(obstacle, "")
        obstacle = "This result is older than the review. The study is analysed anew when a reader opens it."
        if self.refetcher.is_asked(wanted):
            return Standing(obstacle, "The images are being fetched from the PACS.")
        return Standing(self.refetcher.availability(db, wanted).problem or obstacle, "")

    def _analyse_once_fetched(self, wanted: WantedSeries, reader: str) -> None:
        with self._ledger.write() as db:
            study = studies.find(db, wanted.study_id)
            if study and not rules.obstacle(db, study) and not reviews.live(db, study.id):
                _analyse_for_reader(db, study, wanted, reader)

    def _with_pixels(self, study: Study, review: StoredReview, click: Click) -> ClickWithPixels:
        from worker.review.regions import regions_for

        with self._ledger.read() as db:
            stacks = self._stacks(review)
            ready = {name for name, stack in stacks.items() if self._availability(db, study, stack).ready}
            if "current" not in ready:
                raise NotPossible(doubt_about(db, study) or NOT_AT_HAND)
            record = reviews.record_of(db, review.result_id) or ""
            measured = reviews.measured(db, review.id, only=rules.work_of(review).added)
        regions = tuple(r for r in regions_for(self.record(review.result_id), click) if r.scan in ready)
        task = ClickTask(
            ticket=secrets.token_urlsafe(32), click=click, record=record, measured=measured, regions=regions
        )
        return ClickWithPixels(task, [self.slabs.region(stacks[each.scan], each) for each in regions])


def _doubt(db: Transaction, study: Study, stack: Stack) -> str:
    is_prior = stack.study_uid != study.uid
    return doubt_about(db, study) or (doubt_about_prior(db, study, stack.study_uid) if is_prior else "")


def _is_in_hand(db: Transaction, study: Study) -> bool:
    """Tell whether the node will come to a new word on a study by itself."""
    job = jobs.latest(db, study.id)
    return study.review_at is not None or (job is not None and job.state in ("queued", "running"))


def _analyse_for_reader(db: Transaction, study: Study, wanted: WantedSeries, reader: str) -> None:
    """Have a study whose result has no record analysed anew. No destination is sent that analysis."""
    text = f"{reader} opened the study, whose result is older than the review, so it is analysed anew."
    events.add(db, study.id, "analyse-for-reader", text)
    only_series = wanted.series_uids[0] if images.uids_without_file(db, study.id) else None
    analysis_requests.add(db, study.id, only_series, RequestState.FOR_READER)
    studies.review_at(db, study.id, db.now)
    stopping.retire_job(db, study.id, text)
    move_to_front(db, study, reader)
    move_study(db, study.id, StudyEvent.ANALYSE)
