"""The outboxes: a delivery is one object on its way to one destination."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import DeliveryState

_SELECT = """SELECT deliveries.*, kind, objects.uid, file, result_id, study_id FROM deliveries
             JOIN objects ON objects.id = object_id JOIN results ON results.id = result_id"""
_DUE = f"{_SELECT} WHERE destination = ? AND deliveries.state = 'pending' AND next_at <= ?"


@dataclass(frozen=True)
class Delivery:
    """One object for one destination, with what the outbox must know of the object."""

    id: int
    object_id: int
    result_id: int
    study_id: int
    kind: str
    uid: str
    file: str | None
    destination: str
    state: DeliveryState
    tries: int  # counted before sending
    failures: int
    error: str
    created_at: float
    sent_at: float | None


def add(db: Transaction, object_id: int, destination: str) -> None:
    """Put an object in a destination's outbox."""
    db.insert(
        "deliveries",
        object_id=object_id,
        destination=destination,
        state=DeliveryState.PENDING,
        created_at=db.now,
        next_at=db.now,
    )


def find(db: Transaction, delivery_id: int) -> Delivery | None:
    """Return the delivery with this number, or None if its study has been deleted."""
    return db.record(Delivery, f"{_SELECT} WHERE deliveries.id = ?", delivery_id)


def get(db: Transaction, delivery_id: int) -> Delivery:
    """Return a delivery that is known to exist."""
    (delivery,) = db.records(Delivery, f"{_SELECT} WHERE deliveries.id = ?", delivery_id)
    return delivery


def of_result(db: Transaction, result_id: int) -> list[Delivery]:
    """Return the deliveries of a result's objects, oldest first."""
    return db.records(Delivery, f"{_SELECT} WHERE result_id = ? ORDER BY deliveries.id", result_id)


def of_study(db: Transaction, study_id: int) -> list[Delivery]:
    """Return the deliveries of all a study's results, oldest first."""
    return db.records(Delivery, f"{_SELECT} WHERE study_id = ? ORDER BY deliveries.id", study_id)


def next_due(db: Transaction, destination: str) -> Delivery | None:
    """Return the delivery that a destination's outbox should try next."""
    by_urgency = "(SELECT priority FROM studies WHERE studies.id = study_id) DESC, next_at"
    return db.record(Delivery, f"{_DUE} ORDER BY {by_urgency} LIMIT 1", destination, db.now)


def due_for_study(db: Transaction, destination: str, study_id: int) -> list[Delivery]:
    """Return what is due of one study for one destination, in the order of sending."""
    return db.records(
        Delivery, f"{_DUE} AND study_id = ? ORDER BY deliveries.id", destination, db.now, study_id
    )


def count_pending(db: Transaction, destination: str) -> int:
    """Count the objects in a destination's outbox."""
    return db.value(
        "SELECT count(*) FROM deliveries WHERE destination = ? AND state = 'pending'", destination
    )


def count_try(db: Transaction, delivery_id: int) -> None:
    """Record that an object is about to be sent."""
    db.run("UPDATE deliveries SET tries = tries + 1 WHERE id = ?", delivery_id)


def record_sent(db: Transaction, delivery_id: int) -> None:
    """Record the time at which the destination stored the object."""
    db.update("deliveries", delivery_id, sent_at=db.now, error="")


def postpone(db: Transaction, delivery_id: int, next_at: float, error: str, failures: int) -> None:
    """Record why an object has not been stored, and when to try it next."""
    db.update("deliveries", delivery_id, next_at=next_at, error=error, failures=failures)


def start_afresh(db: Transaction, delivery_id: int) -> None:
    """Make a delivery due at once, and forget its failures."""
    db.update("deliveries", delivery_id, next_at=db.now, failures=0)


def make_all_due(db: Transaction, destination: str) -> bool:
    """End the wait of everything in a destination's outbox. False if it is empty."""
    sql = "UPDATE deliveries SET next_at = ? WHERE destination = ? AND state = 'pending'"
    return bool(db.run(sql, db.now, destination).rowcount)
