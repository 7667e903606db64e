"""A result's life: held, released to the outboxes, then perhaps replaced or withdrawn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dicom_node.config.settings import Settings
from dicom_node.ledger import analysis_requests, deliveries, events, results, studies
from dicom_node.ledger.alarms import Alarm, clear_alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.results import Result
from dicom_node.ledger.states import DeliveryState, ResultState
from dicom_node.ledger.studies import Study
from dicom_node.ledger.transitions import follow_progress, move_delivery, move_result
from dicom_node.schedule.stopping import drop_deliveries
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
    complete: bool,
) -> None:
    """Enter a new result. It waits until a review finds that the sender has finished."""
    as_predecessor = Predecessor.of(each.header for each in objects)
    result_id = results.add(db, study_id, job_id, findings, as_predecessor, complete)
    for each in objects:
        kind = ResultType.of(each.header.SOPClassUID)
        results.add_object(db, result_id, kind, InstanceReference.to(each.header), each.file)
    studies.review_at(db, study_id, db.now)
    events.add(db, study_id, "result-held", "A result is ready, and waits until the sender has finished.")
    follow_progress(db, study_id)


class Releases:
    """Puts objects in the outboxes of the configured destinations."""

    def __init__(self, settings: Settings, spool: Spool) -> None:
        self._destinations = settings.destinations
        self._spool = spool

    def release(self, db: Transaction, study: Study, result: Result) -> None:
        """Make a held result the current one, in place of any other, and queue it for every destination."""
        if replaced := results.current(db, study.id):
            drop_deliveries(db, deliveries.of_result(db, replaced.id), "A newer result replaces it.")
            move_result(db, replaced.id, ResultState.REPLACED, "The earlier result is replaced.")
        requested = analysis_requests.is_open(db, study.id)
        analysis_requests.close(db, study.id)
        results.record_release(db, result.id, None if requested else study.last_image_at)
        if not requested:
            studies.set_turnaround(db, study.id, None)
        self.queue(db, result)
        if replaced:
            self._queue_rejection_notes(db, study, replaced, withdrawn=False)
        analysed = result.status is not AnalysisStatus.NOT_ANALYSED
        nodule_count = len(result.findings["nodules"]) if analysed else None
        studies.set_outcome(db, study.id, result.status, nodule_count, " ".join(result.reasons))
        if analysed:
            clear_alarm(db, Alarm.STUDY_FAILED, study.id)
        headline = Predecessor.from_json(result.as_predecessor).headline
        move_result(db, result.id, ResultState.CURRENT, f"Result released: {headline}")

    def queue(self, db: Transaction, result: Result, only: str | None = None) -> None:
        """Put a result in each outbox, or in one, whether or not it has been there before."""
        earlier = {(each.object_id, each.destination): each for each in deliveries.of_result(db, result.id)}
        for each in results.objects_of(db, result.id):
            for destination in self._destinations:
                if each.kind not in destination.objects or only not in (None, destination.name):
                    continue
                if not (delivery := earlier.get((each.id, destination.name))):
                    deliveries.add(db, each.id, destination.name)
                    continue
                deliveries.start_afresh(db, delivery.id)
                if delivery.state is not DeliveryState.PENDING:
                    text = f"{each.kind.upper()} will be sent to {destination.name} again."
                    move_delivery(db, delivery.id, DeliveryState.PENDING, text)

    def withdraw(self, db: Transaction, study: Study, result: Result, why: str) -> None:
        """Take the current result back, with nothing in its place."""
        drop_deliveries(db, deliveries.of_result(db, result.id), "The result is withdrawn.")
        self._queue_rejection_notes(db, study, result, withdrawn=True)
        studies.set_outcome(db, study.id, None, None, why)
        move_result(db, result.id, ResultState.WITHDRAWN, why)

    def _queue_rejection_notes(self, db: Transaction, study: Study, result: Result, withdrawn: bool) -> None:
        """A note to each destination that understands one, naming what it may have got."""
        whole = Predecessor.from_json(result.as_predecessor)
        sent = deliveries.of_result(db, result.id)
        for name in (each.name for each in self._destinations if each.rejection_notes):
            tried = {each.uid for each in sent if each.destination == name and each.tries}
            if named := tuple(each for each in whole.objects if each.sop_instance_uid in tried):
                from worker.results.notice import rejection_note

                source = source_header(db, self._spool, study)
                note = rejection_note(source, replace(whole, objects=named), withdrawn)
                (stored,) = result_files.store_datasets(self._spool, study.uid, [note])
                reference = InstanceReference.to(note)
                deliveries.add(
                    db, results.add_object(db, result.id, results.REJECTION, reference, stored.file), name
                )
