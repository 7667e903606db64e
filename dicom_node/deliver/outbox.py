"""One destination's queue of objects. It retries by itself and never holds up another."""

import logging
from collections.abc import Iterator

from dicom_node.config.settings import DestinationSettings, Settings
from dicom_node.dicom.dicomweb_client import WebRemote
from dicom_node.dicom.dimse_client import DimseRemote
from dicom_node.dicom.remote import Answer, Receipt, Remote, Unreachable
from dicom_node.ledger import deliveries, destinations, results, studies
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.states import DeliveryState, StudyState
from dicom_node.ledger.studies import Study
from dicom_node.ledger.transitions import move_delivery
from dicom_node.spool.files import Spool

log = logging.getLogger(__name__)

MAX_BACK_OFF_SECONDS = 30
DOWN_ALARM_SECONDS = 60
FAILURES_BEFORE_REFUSAL = 5
STUDY_MISSING_ALARM_SECONDS = 3600


def connect(destination: DestinationSettings, settings: Settings) -> Remote:
    """Return the client for a destination: DICOMweb if it has a URL, else DIMSE."""
    return WebRemote(destination) if destination.url else DimseRemote(destination, settings.dicom.ae_title)


def back_off_seconds(failures: int) -> float:
    """Return the wait after this many failures in a row: it doubles from one second, up to a limit."""
    return min(2.0 ** min(failures - 1, 10), MAX_BACK_OFF_SECONDS)


def check_removed_destinations(ledger: Ledger, settings: Settings) -> None:
    """Forget each destination that has left the configuration, or raise an alarm if results wait for it."""
    configured = {destination.name for destination in settings.destinations}
    with ledger.write() as db:
        for name in {each.name for each in destinations.every_destination(db)} - configured:
            clear_alarm(db, Alarm.DESTINATION_DOWN, name)
            if deliveries.count_pending(db, name):
                text = f"Results wait for {name}, which is no longer in the configuration."
                raise_alarm(db, Alarm.DESTINATION_DOWN, text, name)
            else:
                destinations.delete(db, name)


class Outbox:
    """Sends what is pending for one destination."""

    def __init__(
        self, destination: DestinationSettings, remote: Remote, ledger: Ledger, spool: Spool
    ) -> None:
        self.name = destination.name
        self.remote = remote
        self._wait_for_study = destination.wait_for_study
        self._ledger = ledger
        self._spool = spool
        with ledger.write() as db:
            destinations.add(db, self.name)

    def step(self) -> bool:
        """Offer what is due of one study. False if nothing was due."""
        with self._ledger.read() as db:
            if destinations.get(db, self.name).next_at > db.now:
                return False
            if not (first := deliveries.next_due(db, self.name)):
                return False
            study = studies.get(db, first.study_id)
        try:
            if self._wait_for_study and not self.remote.has_study(study.uid):
                self._wait_for_images(study)
            else:
                self._send(study)
        except Unreachable as error:
            with self._ledger.write() as db:
                self._record_down(db, str(error))
        return True

    def echo(self) -> str:
        """Test the destination for an administrator. If it answers, what waits for it is due at once.

        Raises `Unreachable`.
        """
        answer = self.remote.echo()
        with self._ledger.write() as db:
            if deliveries.make_all_due(db, self.name):  # only storing them shows that it is well
                destinations.end_back_off(db, self.name)
            else:
                self._record_up(db)
        return answer

    def _send(self, study: Study) -> None:
        with self._ledger.write() as db:
            clear_alarm(db, Alarm.STUDY_MISSING, f"{study.id} {self.name}")
            for delivery in deliveries.due_for_study(db, self.name, study.id):
                if delivery.file and self._spool.path(delivery.file).exists():
                    deliveries.count_try(db, delivery.id)
                else:
                    self._record(db, delivery, Receipt(Answer.UNWANTED, "its file in the spool is lost"))
            due = deliveries.due_for_study(db, self.name, study.id)
        for receipt, delivery in zip(self._receipts(due), due, strict=False):
            with self._ledger.write() as db:
                self._record(db, delivery, receipt)

    def _receipts(self, due: list[Delivery]) -> Iterator[Receipt]:
        """An object that cannot even be offered must not block those behind it."""
        try:
            yield from self.remote.store([self._spool.path(each.file or "") for each in due]) if due else ()
        except Unreachable:
            raise
        except Exception as error:
            log.exception("sending to %s failed", self.name)
            yield Receipt(Answer.FAILED, f"it could not be sent ({type(error).__name__})")

    def _wait_for_images(self, study: Study) -> None:
        with self._ledger.write() as db:
            self._record_up(db)
            for delivery in deliveries.due_for_study(db, self.name, study.id):
                waited = db.now - delivery.created_at
                next_at = db.now + min(1 + waited / 4, MAX_BACK_OFF_SECONDS)
                deliveries.postpone(
                    db, delivery.id, next_at, "waiting for the study to arrive", delivery.failures
                )
                if waited >= STUDY_MISSING_ALARM_SECONDS:
                    text = f"The result is held because {self.name} still does not have the study."
                    raise_alarm(db, Alarm.STUDY_MISSING, text, f"{study.id} {self.name}", study.id)

    def _record(self, db: Transaction, delivery: Delivery, receipt: Receipt) -> None:
        latest, what = deliveries.find(db, delivery.id), delivery.kind.upper()
        state = latest.state if latest else None
        if receipt.answer is Answer.BUSY:
            self._record_down(db, receipt.detail)
        else:
            self._record_up(db)
        if receipt.answer is Answer.STORED and state in (DeliveryState.PENDING, DeliveryState.DROPPED):
            deliveries.record_sent(db, delivery.id)
            move_delivery(db, delivery.id, DeliveryState.SENT, f"{what} stored by {self.name}.")
            _record_turnaround(db, delivery.study_id)
        elif state is DeliveryState.PENDING:
            failures = delivery.failures + (receipt.answer is Answer.FAILED)
            # Later than the destination's own back-off, so that other objects get their turn first.
            next_at = db.now + back_off_seconds(delivery.tries) + 1
            deliveries.postpone(db, delivery.id, next_at, receipt.detail, failures)
            if receipt.answer in (Answer.UNWANTED, Answer.REFUSED) or failures >= FAILURES_BEFORE_REFUSAL:
                text = f"{self.name} did not take the {what}: {receipt.detail}."
                move_delivery(db, delivery.id, DeliveryState.REFUSED, text)
                raise_alarm(db, Alarm.RESULT_REFUSED, text, f"{self.name} {delivery.kind}")
                _record_turnaround(db, delivery.study_id)
        if receipt.answer is Answer.STORED:
            clear_alarm(db, Alarm.RESULT_REFUSED, f"{self.name} {delivery.kind}")

    def _record_up(self, db: Transaction) -> None:
        destinations.record_reached(db, self.name)
        clear_alarm(db, Alarm.DESTINATION_DOWN, self.name)

    def _record_down(self, db: Transaction, error: str) -> None:
        before = destinations.get(db, self.name)
        destinations.record_failure(db, self.name, error, db.now + back_off_seconds(before.failures + 1))
        if not before.failures:
            log.warning("destination %s: %s; will keep trying", self.name, error)
        if db.now - (before.down_since or db.now) >= DOWN_ALARM_SECONDS:
            raise_alarm(db, Alarm.DESTINATION_DOWN, f"Results cannot go to {self.name}: {error}.", self.name)


def _record_turnaround(db: Transaction, study_id: int) -> None:
    study, result = studies.get(db, study_id), results.last_released(db, study_id)
    if result and result.last_image_at and study.state is StudyState.DONE and study.delivered_at is None:
        studies.set_turnaround(db, study_id, db.now - result.last_image_at)
