"""One destination's queue of objects. It retries by itself and never holds up another."""

import logging
from collections.abc import Iterator

from dicom_node.config.settings import DestinationSettings, Settings
from dicom_node.dicom.dicomweb_client import WebRemote
from dicom_node.dicom.dimse_client import DimseRemote
from dicom_node.dicom.remote import Answer, Receipt, Remote, Unreachable
from dicom_node.ledger import states
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Ledger, Row, Transaction
from dicom_node.ledger.states import DeliveryState, StudyState, move
from dicom_node.spool.files import Spool

log = logging.getLogger(__name__)

MAX_BACK_OFF_SECONDS = 30
DOWN_ALARM_SECONDS = 60
FAILURES_BEFORE_REFUSAL = 5
STUDY_MISSING_ALARM_SECONDS = 3600

_DUE = """SELECT deliveries.*, kind, file, result_id, study_id FROM deliveries
          JOIN objects ON objects.id = object_id JOIN results ON results.id = result_id
          WHERE destination = ? AND deliveries.state = 'pending' AND next_at <= ?"""


def connect(destination: DestinationSettings, settings: Settings) -> Remote:
    return WebRemote(destination) if destination.url else DimseRemote(destination, settings.dicom.ae_title)


def back_off_seconds(failures: int) -> float:
    return min(2.0 ** min(failures - 1, 10), MAX_BACK_OFF_SECONDS)


def notice_orphans(ledger: Ledger, settings: Settings) -> None:
    """Results may still be waiting for a destination that has left the configuration."""
    configured = {destination.name for destination in settings.destinations}
    with ledger.write() as db:
        for name in {row["name"] for row in db.all("SELECT name FROM destinations")} - configured:
            clear_alarm(db, Alarm.DESTINATION_DOWN, name)
            if db.one("SELECT 1 FROM deliveries WHERE destination = ? AND state = 'pending'", name):
                text = f"Results wait for {name}, which is no longer in the configuration."
                raise_alarm(db, Alarm.DESTINATION_DOWN, text, name)
            else:
                db.run("DELETE FROM destinations WHERE name = ?", name)


class Outbox:
    def __init__(
        self, destination: DestinationSettings, remote: Remote, ledger: Ledger, spool: Spool
    ) -> None:
        self.name = destination.name
        self.remote = remote
        self._wait_for_study = destination.wait_for_study
        self._ledger = ledger
        self._spool = spool
        with ledger.write() as db:
            db.run("INSERT OR IGNORE INTO destinations (name) VALUES (?)", self.name)

    def step(self) -> bool:
        """Offer what is due of one study. False if nothing was due."""
        with self._ledger.read() as db:
            if self._health(db)["next_at"] > db.now:
                return False
            by_urgency = "(SELECT priority FROM studies WHERE studies.id = study_id) DESC, next_at"
            first = db.one(f"{_DUE} ORDER BY {by_urgency} LIMIT 1", self.name, db.now)
            if not first:
                return False
            study = db.get("studies", first["study_id"])
        try:
            if self._wait_for_study and not self.remote.has_study(study["uid"]):
                self._wait(study)
            else:
                self._send(study)
        except Unreachable as error:
            with self._ledger.write() as db:
                self._trouble(db, str(error))
        return True

    def echo(self) -> str:
        """An administrator's test. Raises `Unreachable`. If it answers, what waits need not wait longer."""
        answer = self.remote.echo()
        with self._ledger.write() as db:
            sql = "UPDATE deliveries SET next_at = ? WHERE destination = ? AND state = 'pending'"
            if db.run(sql, db.now, self.name).rowcount:  # only storing them shows that it is well
                db.run("UPDATE destinations SET next_at = 0 WHERE name = ?", self.name)
            else:
                self._reached(db)
        return answer

    def _due(self, db: Transaction, study: Row) -> list[Row]:
        return db.all(f"{_DUE} AND study_id = ? ORDER BY deliveries.id", self.name, db.now, study["id"])

    def _send(self, study: Row) -> None:
        with self._ledger.write() as db:
            clear_alarm(db, Alarm.STUDY_MISSING, f"{study['id']} {self.name}")
            for delivery in self._due(db, study):
                if self._spool.path(delivery["file"]).exists():
                    db.update("deliveries", delivery["id"], tries=delivery["tries"] + 1)
                else:
                    self._record(db, delivery, Receipt(Answer.UNWANTED, "its file in the spool is lost"))
            due = self._due(db, study)
        for receipt, delivery in zip(self._receipts(due), due, strict=False):
            with self._ledger.write() as db:
                self._record(db, delivery, receipt)

    def _receipts(self, due: list[Row]) -> Iterator[Receipt]:
        """An object that cannot even be offered must not block those behind it."""
        try:
            yield from self.remote.store([self._spool.path(each["file"]) for each in due]) if due else ()
        except Unreachable:
            raise
        except Exception as error:
            log.exception("sending to %s failed", self.name)
            yield Receipt(Answer.FAILED, f"it could not be sent ({type(error).__name__})")

    def _wait(self, study: Row) -> None:
        with self._ledger.write() as db:
            self._reached(db)
            for delivery in self._due(db, study):
                waited = db.now - delivery["created_at"]
                next_at = db.now + min(1 + waited / 4, MAX_BACK_OFF_SECONDS)
                db.update(
                    "deliveries", delivery["id"], next_at=next_at, error="waiting for the study to arrive"
                )
                if waited >= STUDY_MISSING_ALARM_SECONDS:
                    text = f"The result is held because {self.name} still does not have the study."
                    raise_alarm(db, Alarm.STUDY_MISSING, text, f"{study['id']} {self.name}", study["id"])

    def _record(self, db: Transaction, delivery: Row, receipt: Receipt) -> None:
        number, study_id, what = delivery["id"], delivery["study_id"], delivery["kind"].upper()
        state = db.value("SELECT state FROM deliveries WHERE id = ?", number)
        if receipt.answer is Answer.BUSY:
            self._trouble(db, receipt.detail)
        else:
            self._reached(db)
        if receipt.answer is Answer.STORED and state in (DeliveryState.PENDING, DeliveryState.DROPPED):
            db.update("deliveries", number, sent_at=db.now, error="")
            move(db, "deliveries", number, DeliveryState.SENT, study_id, f"{what} stored by {self.name}.")
            _note_arrival(db, study_id)
        elif state == DeliveryState.PENDING:
            failures = delivery["failures"] + (receipt.answer is Answer.FAILED)
            # Later than the destination's own back-off, so that other objects get their turn first.
            next_at = db.now + back_off_seconds(delivery["tries"]) + 1
            db.update("deliveries", number, failures=failures, error=receipt.detail, next_at=next_at)
            if receipt.answer in (Answer.UNWANTED, Answer.REFUSED) or failures >= FAILURES_BEFORE_REFUSAL:
                text = f"{self.name} did not take the {what}: {receipt.detail}."
                move(db, "deliveries", number, DeliveryState.REFUSED, study_id, text)
                raise_alarm(db, Alarm.RESULT_REFUSED, text, f"{self.name} {delivery['kind']}")
                _note_arrival(db, study_id)
        if receipt.answer is Answer.STORED:
            clear_alarm(db, Alarm.RESULT_REFUSED, f"{self.name} {delivery['kind']}")

    def _health(self, db: Transaction) -> Row:
        return db.all("SELECT * FROM destinations WHERE name = ?", self.name)[0]

    def _reached(self, db: Transaction) -> None:
        db.run(
            """UPDATE destinations SET failures = 0, error = '', down_since = NULL, next_at = 0,
               reached_at = ? WHERE name = ?""",
            db.now,
            self.name,
        )
        clear_alarm(db, Alarm.DESTINATION_DOWN, self.name)

    def _trouble(self, db: Transaction, error: str) -> None:
        health = self._health(db)
        failures, down_since = health["failures"] + 1, health["down_since"] or db.now
        db.run(
            "UPDATE destinations SET failures = ?, error = ?, down_since = ?, next_at = ? WHERE name = ?",
            *(failures, error, down_since, db.now + back_off_seconds(failures), self.name),
        )
        if failures == 1:
            log.warning("destination %s: %s; will keep trying", self.name, error)
        if db.now - down_since >= DOWN_ALARM_SECONDS:
            raise_alarm(db, Alarm.DESTINATION_DOWN, f"Results cannot go to {self.name}: {error}.", self.name)


def _note_arrival(db: Transaction, study_id: int) -> None:
    study = db.get("studies", study_id)
    result = states.last_released(db, study_id)
    if (
        result
        and result["last_image_at"]
        and study["state"] == StudyState.DONE
        and study["delivered_at"] is None
    ):
        waited = db.now - result["last_image_at"]
        db.update("studies", study_id, delivered_at=db.now, delivery_seconds=waited)
