"""One destination's queue of objects. It retries by itself, and no study or destination holds up another."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pydicom.misc import is_dicom

from dicom_node.config.settings import MESSAGE_TYPES, DestinationSettings, Settings
from dicom_node.deliver.reports.fhir_client import FhirRemote
from dicom_node.deliver.reports.mllp_client import MllpRemote
from dicom_node.deliver.reports.report import Report, ReportRemote, report_of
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
from dicom_node.schedule.stopping import drop_deliveries
from dicom_node.spool.files import Spool

log = logging.getLogger(__name__)

MAX_BACK_OFF_SECONDS = 30
DOWN_ALARM_SECONDS = 60
PROBE_SECONDS = 60  # a destination that has not been tried for so long is probed
STUDY_MISSING_ALARM_SECONDS = 3600

# An object that fails is tried often for some eight minutes, then seldom, and is given up after a day.
QUICK_RETRIES = 20
SLOW_RETRY_SECONDS = 900
FAILURES_BEFORE_REFUSAL = QUICK_RETRIES + 96


def connect(destination: DestinationSettings, settings: Settings) -> Remote:
    """Return the client for a DICOM destination: DICOMweb if it has a URL, else DIMSE."""
    return WebRemote(destination) if destination.url else DimseRemote(destination, settings.dicom.ae_title)


def connect_any(destination: DestinationSettings, settings: Settings) -> Remote | ReportRemote:
    """Return the client that delivers to a destination of any protocol."""
    if destination.protocol == "hl7":
        return MllpRemote(destination)
    return FhirRemote(destination) if destination.protocol == "fhir" else connect(destination, settings)


def back_off_seconds(failures: int, limit_seconds: float = MAX_BACK_OFF_SECONDS) -> float:
    """Return the wait after this many failures in a row: it doubles from one second, up to a limit."""
    return min(2.0 ** min(failures - 1, 10), limit_seconds)


class Outbox:
    """Sends what is pending for one destination, and probes it while there is nothing to send."""

    def __init__(
        self, destination: DestinationSettings, remote: Remote | ReportRemote, ledger: Ledger, spool: Spool
    ) -> None:
        self.name = destination.name
        self.remote = remote
        self._protocol = destination.protocol
        self._wait_for_study = destination.wait_for_study
        self._ledger = ledger
        self._spool = spool
        self._tried_at = -float("inf")  # on the monotonic clock
        with ledger.write() as db:
            destinations.add(db, self.name)

    def step(self) -> bool:
        """Offer what is due of one study, or else probe the destination if that is due. False if neither."""
        with self._ledger.read() as db:
            destination = destinations.get(db, self.name)
            if destination.next_at > db.now:
                return False
            first = deliveries.next_due(db, self.name)
            study = studies.get(db, first.study_id) if first else None
            # A connection shows too little of an HL7 listener to end the wait of a message that it failed.
            if not study and isinstance(self.remote, MllpRemote) and deliveries.any_sendable(db, self.name):
                return False
        if not study:
            idle_seconds = self._ledger.clock.monotonic() - self._tried_at
            if idle_seconds < (
                back_off_seconds(destination.failures) if destination.failures else PROBE_SECONDS
            ):
                return False
            with suppress(Unreachable):
                self._probe(retry_now=bool(destination.failures))
            return True
        try:
            if self._wait_for_study and not self._has_images(study):
                self._wait_for_images(study)
            else:
                self._send(study)
        except Unreachable as error:
            with self._ledger.write() as db:
                self._record_down(db, str(error), hold_all=True)
        self._tried_at = self._ledger.clock.monotonic()
        return True

    def echo(self) -> str:
        """Test the destination for an administrator. If it answers, what waits for it is due at once.

        Raises `Unreachable`, and then the destination shows as down.
        """
        return self._probe(retry_now=True)

    def _probe(self, retry_now: bool) -> str:
        try:
            answer = self.remote.echo()
        except Unreachable as error:
            with self._ledger.write() as db:
                self._record_down(db, str(error), hold_all=False)
            raise
        finally:
            self._tried_at = self._ledger.clock.monotonic()
        with self._ledger.write() as db:
            if retry_now and deliveries.make_all_due(db, self.name):  # only storing shows that it is well
                destinations.end_back_off(db, self.name)
            else:
                self._record_up(db)
        return answer

    def _send(self, study: Study) -> None:
        with self._ledger.write() as db:
            clear_alarm(db, Alarm.STUDY_MISSING, f"{study.id} {self.name}")
            due = deliveries.due_for_study(db, self.name, study.id)
            ready = {each.id: content for each in due if (content := self._content(db, each))}
        with closing(self._receipts(list(ready.values()))) as receipts:
            for delivery_id in ready:
                if not self._try(delivery_id, receipts):
                    break

    def _has_images(self, study: Study) -> bool:
        return isinstance(self.remote, ReportRemote) or self.remote.has_study(study.uid)

    def _content(self, db: Transaction, delivery: Delivery) -> Path | Report | None:
        """Return the file or the report that a delivery carries. If it cannot be sent, refuse it."""
        if delivery.kind != self._protocol and {delivery.kind, self._protocol} & set(MESSAGE_TYPES):
            drop_deliveries(db, [delivery], "The destination now has another protocol.")
            return None
        content: Path | Report
        if isinstance(self.remote, ReportRemote):
            content = report_of(db, delivery)
            fault = self.remote.objection(content)
        else:
            content = self._spool.path(delivery.file or "")
            fault = None if content.is_file() and is_dicom(content) else "its file in the spool is lost"
        if fault:
            self._refuse(db, delivery, fault, unsupported=False)
        return None if fault else content

    def _receipts(self, contents: list[Any]) -> Generator[Receipt, None, None]:
        """Send one more object for each receipt that is asked for."""
        try:
            yield from self.remote.store(contents)
        except Unreachable:
            raise
        except Exception as error:
            log.exception("sending to %s failed", self.name)
            yield Receipt(Answer.UNANSWERED, f"it could not be sent ({type(error).__name__})")

    def _try(self, delivery_id: int, receipts: Iterator[Receipt]) -> bool:
        """Send one object, unless it was stopped while those before it were sent. False ends the batch."""
        with self._ledger.write() as db:
            if not (before := deliveries.begin_try(db, delivery_id)):
                return False
        receipt = None
        try:
            receipt = next(receipts, None)
        finally:
            with self._ledger.write() as db:
                if delivery := deliveries.find(db, delivery_id):
                    self._record(db, delivery, receipt, arrived_earlier=before.may_have_arrived)
        return receipt is not None

    def _record(
        self, db: Transaction, delivery: Delivery, receipt: Receipt | None, arrived_earlier: bool
    ) -> None:
        """Record what became of one try. `receipt` is None if the object never left."""
        if not arrived_earlier and not (receipt and receipt.answer in (Answer.STORED, Answer.UNANSWERED)):
            deliveries.record_not_arrived(db, delivery.id)
            if delivery.note_id:  # it was taken back while this try was under way
                drop_deliveries(db, [deliveries.get(db, delivery.note_id)], "What it names never arrived.")
        if not receipt:
            return
        if receipt.answer in (Answer.BUSY, Answer.UNANSWERED):
            # It may be this object that the destination chokes on, so other studies still get their turn.
            self._record_down(db, receipt.detail, hold_all=False)
            destinations.record_store_error(db, self.name, receipt.detail)
        else:
            self._record_up(db)
        if receipt.answer is Answer.STORED:
            deliveries.record_sent(db, delivery.id)
            destinations.record_stored(db, self.name)
            move_delivery(
                db, delivery.id, DeliveryState.SENT, f"{delivery.kind.upper()} stored by {self.name}."
            )
            clear_alarm(db, Alarm.RESULT_REFUSED, f"{self.name} {delivery.kind}")
        elif delivery.state is DeliveryState.PENDING:
            self._record_failure(db, delivery, receipt)
        _record_turnaround(db, delivery.study_id)

    def _record_failure(self, db: Transaction, delivery: Delivery, receipt: Receipt) -> None:
        failures = delivery.failures + (1 if receipt.answer is Answer.FAILED else 0)
        error = receipt.detail or "it was not stored"
        if receipt.answer in (Answer.UNWANTED, Answer.REFUSED) or failures >= FAILURES_BEFORE_REFUSAL:
            self._refuse(db, delivery, error, unsupported=receipt.answer is Answer.UNWANTED)
            return
        wait_seconds = SLOW_RETRY_SECONDS if failures > QUICK_RETRIES else back_off_seconds(delivery.tries)
        if receipt.answer is Answer.UNANSWERED and self._protocol == "hl7":
            # A listener that takes messages and acknowledges none may be filing every copy.
            wait_seconds = back_off_seconds(delivery.tries, SLOW_RETRY_SECONDS)
        deliveries.postpone(db, delivery.id, db.now + wait_seconds, error, failures)

    def _refuse(self, db: Transaction, delivery: Delivery, error: str, unsupported: bool) -> None:
        text = f"{self.name} did not take the {delivery.kind.upper()}: {error}."
        # A destination that cannot be told of a withdrawal goes on showing the result, whatever the cause.
        deliveries.record_refusal(db, delivery.id, error, unsupported and not delivery.takes_back)
        move_delivery(db, delivery.id, DeliveryState.REFUSED, text)
        if unsupported:
            raise_alarm(db, Alarm.RESULT_REFUSED, text, f"{self.name} {delivery.kind}")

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

    def _record_up(self, db: Transaction) -> None:
        destinations.record_reached(db, self.name)
        clear_alarm(db, Alarm.DESTINATION_DOWN, self.name)

    def _record_down(self, db: Transaction, error: str, hold_all: bool) -> None:
        before = destinations.get(db, self.name)
        next_at = db.now + back_off_seconds(before.failures + 1) if hold_all else before.next_at
        destinations.record_failure(db, self.name, error, next_at)
        if not before.failures:
            log.warning("destination %s: %s; will keep trying", self.name, error)
        if db.now - (before.down_since or db.now) >= DOWN_ALARM_SECONDS:
            raise_alarm(db, Alarm.DESTINATION_DOWN, f"Results cannot go to {self.name}: {error}.", self.name)


def _record_turnaround(db: Transaction, study_id: int) -> None:
    study = studies.get(db, study_id)
    if study.state in (StudyState.DONE, StudyState.UNSIGNED) and study.delivered_at is None:
        result = results.last_released(db, study_id)
        if result and result.last_image_at:
            studies.set_turnaround(db, study_id, db.now - result.last_image_at)
