"""A result's life: held, released or proposed to a reader, then perhaps replaced or withdrawn."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydicom import Dataset

from dicom_node.config.settings import MESSAGE_TYPES, DestinationSettings, Settings
from dicom_node.ledger import analysis_requests, deliveries, events, identities, results, reviews, studies
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.results import REJECTION, Result
from dicom_node.ledger.states import DeliveryState, ResultState
from dicom_node.ledger.studies import Outcome, Study
from dicom_node.ledger.transitions import follow_progress, move_delivery, move_result
from dicom_node.schedule import reports
from dicom_node.schedule.stopping import close_review, discard_held_result, drop_deliveries
from dicom_node.spool import result_files
from dicom_node.spool.files import Spool
from dicom_node.spool.headers import source_header
from dicom_node.spool.result_files import StoredObject
from worker.protocol.findings import AnalysisStatus
from worker.protocol.identity import InstanceReference, Predecessor, ResultType


def hold(
    db: Transaction,
    study_id: int,
    job_id: int | None,
    findings: dict[str, Any],
    objects: Sequence[StoredObject],
    *,
    identity_id: int,
    complete: bool,
    record: str | None = None,
) -> None:
    """Enter a new result, made under this identity. It waits until the sender is found to have finished."""
    result_id = enter(db, study_id, job_id, findings, objects, identity_id=identity_id, complete=complete)
    if record:
        reviews.add_record(db, result_id, record)
    studies.review_at(db, study_id, db.now)
    events.add(db, study_id, "result-held", "A result is ready, and waits until the sender has finished.")
    follow_progress(db, study_id)


def enter(
    db: Transaction,
    study_id: int,
    job_id: int | None,
    findings: dict[str, Any],
    objects: Sequence[StoredObject],
    *,
    identity_id: int,
    complete: bool,
) -> int:
    """Enter a result and its objects as held, and return its number."""
    as_predecessor = Predecessor.of(each.header for each in objects)
    result_id = results.add(db, study_id, job_id, findings, as_predecessor, complete)
    for each in objects:
        kind, instance = ResultType.of(each.header.SOPClassUID), InstanceReference.to(each.header)
        results.add_object(db, result_id, kind, instance, each.file, identity_id)
    return result_id


class Releases:
    """Puts objects in the outboxes of the configured destinations."""

    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._destinations = settings.destinations
        self._spool = spool

    def release(self, db: Transaction, study: Study, result: Result) -> None:
        """Send the CAD's held result, and offer it for review. A signed result does not give way to it."""
        current = results.current(db, study.id)
        if current and (current.verified or analysis_requests.is_for_reader(db, study.id)):
            _propose(db, study, result, current)
            return
        requested = analysis_requests.is_open(db, study.id)
        analysis_requests.close(db, study.id)
        if not requested:
            studies.set_turnaround(db, study.id, None)
        self.make_current(db, study, result, None if requested else study.last_image_at)
        close_review(db, study.id, "There is a newer result.")
        _offer_for_review(db, study, result)

    def make_current(
        self, db: Transaction, study: Study, result: Result, last_image_at: float | None = None
    ) -> None:
        """Make a held result the current one, in place of any other, and queue it for its destinations.

        Given `last_image_at`, its turnaround counts from then.
        """
        left_out = self._left_out(result)  # a notice of withdrawal to one of these gets no successor
        unsent = (
            each
            for each in deliveries.of_study(db, study.id)
            if not (_outlives_its_result(each) or (each.takes_back and each.destination in left_out))
        )
        drop_deliveries(db, unsent, "A newer result replaces it.")
        if replaced := results.current(db, study.id):
            move_result(db, replaced.id, ResultState.REPLACED, "The earlier result is replaced.")
        results.record_release(db, result.id, last_image_at)
        self.queue(db, result)
        studies.set_outcome(db, study.id, Outcome.of(result.findings), " ".join(result.reasons))
        if result.status is not AnalysisStatus.NOT_ANALYSED:
            clear_alarm(db, Alarm.STUDY_FAILED, study.id)
        headline = Predecessor.from_json(result.as_predecessor).headline
        move_result(db, result.id, ResultState.CURRENT, f"Result released: {headline}")
        self.take_back(db, study)

    def queue(self, db: Transaction, result: Result, only: str | None = None) -> None:
        """Put a result in each outbox, or in one, with any rejection note that was refused there.

        A destination that takes verified results only gets no other, not even a notice.
        """
        earlier = deliveries.of_study(db, result.study_id)
        left_out = self._left_out(result)
        results.set_awaits_signature(db, result.id, bool(left_out) and reviews.has_record(db, result.id))
        for destination in (each for each in self._destinations if only in (None, each.name)):
            if destination.takes_messages:
                for again in () if destination.name in left_out else reports.queue(db, destination, result):
                    _queue_again(db, again)
                continue
            to_here = {each.object_id: each for each in earlier if each.destination == destination.name}
            for each in () if destination.name in left_out else results.objects_of(db, result.id):
                if each.kind in destination.objects and each.id in to_here:
                    _queue_again(db, to_here[each.id])
                elif each.kind in destination.objects:
                    deliveries.add(db, each.id, destination.name)
            for note in to_here.values():
                if note.takes_back and note.state is DeliveryState.REFUSED and note.file:
                    _queue_again(db, note)

    def withdraw(self, db: Transaction, study: Study, result: Result, why: str) -> None:
        """Take the current result back, with nothing in its place."""
        studies.set_outcome(db, study.id, None, why)
        move_result(db, result.id, ResultState.WITHDRAWN, why)
        close_review(db, study.id, why)
        drop_deliveries(db, deliveries.of_result(db, result.id), "The result is withdrawn.")
        self.take_back(db, study)

    def take_back(self, db: Transaction, study: Study) -> None:
        """Tell each destination of the results that it may hold and that no longer stand.

        It can be repeated, and does nothing while the patient is in doubt.
        """
        if study.identity_in_doubt:
            return
        for destination in self._destinations:
            if destination.takes_messages:
                reports.take_back(db, destination, study.id)
            elif destination.rejection_notes:
                self._queue_rejection_notes(db, study, destination.name)
        latest = results.last_released(db, study.id)
        if latest and latest.state is ResultState.WITHDRAWN:
            self._queue_withdrawal_notice(db, study, latest)
        follow_progress(db, study.id)

    def _left_out(self, result: Result) -> set[str]:
        """Return the destinations that do not take this result, since it is not verified."""
        return {each.name for each in self._destinations if each.verified_only and not result.verified}

    def _queue_rejection_notes(self, db: Transaction, study: Study, destination: str) -> None:
        """Queue notes for the objects that this destination may hold and that no longer stand.

        An archive refuses a note that names an object it lacks, so each doubtful one gets its own.
        """
        current = results.current(db, study.id)
        to_here = [each for each in deliveries.of_study(db, study.id) if each.destination == destination]
        live = {each.id for each in to_here if each.state is not DeliveryState.DROPPED}
        groups: defaultdict[tuple[int, int | None], list[Delivery]] = defaultdict(list)
        for each in to_here:
            stands = each.takes_back or (current and each.result_id == current.id)
            if each.may_have_arrived and not stands and each.note_id not in live:
                groups[each.result_id, None if each.sent_at else each.id].append(each)
        for (result_id, _), named in groups.items():
            from worker.results.notice import rejection_note  # on first use: most days need none

            result = results.get(db, result_id)
            rejected = replace(
                Predecessor.from_json(result.as_predecessor), objects=tuple(each.instance for each in named)
            )
            for_safety = result.state is not ResultState.REPLACED
            note = rejection_note(source_header(db, self._spool, study), rejected, for_safety)
            note_id = deliveries.add(db, self._add_object(db, study, result, REJECTION, note), destination)
            for each in named:
                deliveries.record_note(db, each.id, note_id)

    def _queue_withdrawal_notice(self, db: Transaction, study: Study, result: Result) -> None:
        """Send each destination that cannot hide a withdrawn result a notice that opens in front of it."""
        earlier = deliveries.of_study(db, study.id)

        def needs_notice(destination: DestinationSettings) -> bool:
            to_here = [each for each in earlier if each.destination == destination.name]
            notices = (each for each in to_here if each.takes_back and each.result_id == result.id)
            return (
                not (destination.rejection_notes or destination.takes_messages)
                and any(each.may_have_arrived and not each.takes_back for each in to_here)
                and all(each.state is DeliveryState.DROPPED for each in notices)
            )

        if not (recipients := list(filter(needs_notice, self._destinations))):
            return
        from worker.results.notice import withdrawal_notice  # on first use: most days need none

        kinds = {kind for each in recipients for kind in each.objects}
        source, withdrawn = (
            source_header(db, self._spool, study),
            Predecessor.from_json(result.as_predecessor),
        )
        notices = withdrawal_notice(source, withdrawn, kinds)
        results.set_as_predecessor(db, result.id, Predecessor.of(notices))
        for notice in notices:
            kind = ResultType.of(notice.SOPClassUID)
            object_id = self._add_object(db, study, result, kind, notice)
            for destination in (each for each in recipients if kind in each.objects):
                deliveries.add(db, object_id, destination.name)

    def _add_object(self, db: Transaction, study: Study, result: Result, kind: str, dataset: Dataset) -> int:
        (stored,) = result_files.store_datasets(self._spool, study.uid, [dataset])
        instance, identity_id = InstanceReference.to(dataset), identities.of_source_header(db, study.id).id
        return results.add_object(db, result.id, kind, instance, stored.file, identity_id, takes_back=True)


def _propose(db: Transaction, study: Study, result: Result, current: Result) -> None:
    """Keep a result from the destinations, and put it before the readers in place of the current one."""
    analysis_requests.close(db, study.id)
    if not reviews.has_record(db, result.id):
        text = " ".join(("The study could not be analysed anew, so its result stands.", *result.reasons))
        discard_held_result(db, study.id, text)
        raise_alarm(db, Alarm.STUDY_FAILED, text, study_id=study.id)
        return
    close_review(db, study.id, "There is a newer analysis.")
    clear_alarm(db, Alarm.STUDY_FAILED, study.id)
    move_result(db, result.id, ResultState.PROPOSED, "The new analysis is not sent, and waits for a reader.")
    _offer_for_review(db, study, result)
    if current.verified:
        text = f"It was analysed again after it was signed: {result.findings.get('headline')}"
        raise_alarm(db, Alarm.READER_NEEDED, text, study_id=study.id)


def _offer_for_review(db: Transaction, study: Study, result: Result) -> None:
    """Put a result on the worklist. Among equal advice, one with anything to look at goes first."""
    if reviews.has_record(db, result.id):
        findings = result.findings
        urgency = 2 * (findings.get("advice") or {}).get("urgency", 0) + int(not Outcome.of(findings).clear)
        reviews.add(db, study.id, result.id, urgent=study.priority > 0, urgency=urgency)


def _outlives_its_result(delivery: Delivery) -> bool:
    """Tell whether it takes something back that a newer result would not hide."""
    return delivery.kind == REJECTION or (delivery.takes_back and delivery.kind in MESSAGE_TYPES)


def _queue_again(db: Transaction, delivery: Delivery) -> None:
    deliveries.start_afresh(db, delivery.id)
    if delivery.state is not DeliveryState.PENDING:
        text = f"{delivery.kind.upper()} will be sent to {delivery.destination} again."
        move_delivery(db, delivery.id, DeliveryState.PENDING, text)
