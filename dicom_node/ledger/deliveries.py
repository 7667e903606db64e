"""The outboxes: a delivery is one object on its way to one destination."""

from dataclasses import dataclass

from dicom_node.config.settings import MESSAGE_TYPES
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import DeliveryState
from worker.protocol.identity import InstanceReference

_FROM = """FROM deliveries JOIN objects ON objects.id = object_id JOIN results ON results.id = result_id
           JOIN identities ON identities.id = identity_id JOIN studies ON studies.id = results.study_id"""
_SELECT = f"""SELECT deliveries.*, kind, objects.uid, series_uid, sop_class, file, takes_back, result_id,
                     results.study_id, outdated {_FROM}"""

# The one gate between the ledger and a destination. Whoever queued an object, it leaves only through this.
_IDENTITY_HOLDS = "NOT identity_in_doubt AND NOT outdated AND studies.state != 'conflict'"
_SENDABLE = f"deliveries.state = 'pending' AND {_IDENTITY_HOLDS}"
# The last message to arrive is the one that is shown, so those of a study leave strictly in turn.
_IN_TURN = f"""(kind NOT IN {MESSAGE_TYPES} OR NOT EXISTS (
    SELECT 1 FROM results AS r CROSS JOIN objects AS o ON o.result_id = r.id
    CROSS JOIN deliveries AS d INDEXED BY deliveries_by_object ON d.object_id = o.id
    WHERE r.study_id = studies.id AND d.destination = deliveries.destination AND o.kind = objects.kind
      AND d.state = 'pending' AND d.id < deliveries.id))"""
_DUE = f"{_SELECT} WHERE destination = ? AND {_SENDABLE} AND next_at <= ? AND {_IN_TURN}"
_HAS_FAILED = "(tries > 0 AND error != '')"


@dataclass(frozen=True)
class Delivery:
    """One object for one destination, with what the outbox must know of the object."""

    id: int
    object_id: int
    result_id: int
    study_id: int
    kind: str
    uid: str
    series_uid: str
    sop_class: str
    file: str | None
    takes_back: bool  # the object is a rejection note, or a notice of withdrawal
    outdated: bool  # the object carries patient details that have since been corrected
    destination: str
    state: DeliveryState
    tries: int
    failures: int  # answers that said that this object had failed
    error: str
    may_have_arrived: bool
    unsupported: bool  # it was refused because the destination takes no object of its type
    note_id: int | None  # the delivery of the rejection note that names it
    created_at: float  # when it was last queued
    sent_at: float | None

    @property
    def instance(self) -> InstanceReference:
        """The object, as another one refers to it."""
        return InstanceReference(self.series_uid, self.sop_class, self.uid)

    @property
    def is_owed(self) -> bool:
        """Whether the destination should have the object, and has not taken it."""
        return self.state in (DeliveryState.PENDING, DeliveryState.REFUSED) and not self.unsupported


def add(db: Transaction, object_id: int, destination: str) -> int:
    """Put an object in a destination's outbox, and return the delivery's number."""
    return db.insert(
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
    return db.records(Delivery, f"{_SELECT} WHERE results.study_id = ? ORDER BY deliveries.id", study_id)


def next_due(db: Transaction, destination: str) -> Delivery | None:
    """Return the delivery to try next. One that has failed goes after all that have not."""
    sql = f"{_DUE} ORDER BY {_HAS_FAILED}, priority DESC, next_at, deliveries.id LIMIT 1"
    return db.record(Delivery, sql, destination, db.now)


def due_for_study(db: Transaction, destination: str, study_id: int) -> list[Delivery]:
    """Return what is due of one study for one destination, in the order of sending."""
    sql = f"{_DUE} AND results.study_id = ? ORDER BY deliveries.id"
    return db.records(Delivery, sql, destination, db.now, study_id)


def any_sendable(db: Transaction, destination: str) -> bool:
    """Tell whether anything may go to a destination, now or when its wait is over."""
    return bool(db.one(f"SELECT 1 {_FROM} WHERE destination = ? AND {_SENDABLE} LIMIT 1", destination))


def count_pending(db: Transaction, destination: str) -> int:
    """Count the objects in a destination's outbox."""
    sql = "SELECT count(*) FROM deliveries WHERE destination = ? AND state = 'pending'"
    return db.value(sql, destination)


def count_failing(db: Transaction, destination: str, queued_before: float) -> int:
    """Count the objects in a destination's outbox that it has been offered and has failed to store."""
    sql = f"""SELECT count(*) FROM deliveries
              WHERE destination = ? AND state = 'pending' AND {_HAS_FAILED} AND created_at <= ?"""
    return db.value(sql, destination, queued_before)


def studies_with_refusals(db: Transaction) -> set[int]:
    """Return the studies that a destination lacks, and will lack until an administrator acts."""
    sql = """SELECT id FROM studies WHERE state = 'undelivered' UNION
             SELECT study_id FROM deliveries INDEXED BY deliveries_refused
             JOIN objects ON objects.id = object_id JOIN results ON results.id = result_id
             WHERE deliveries.state = 'refused' AND NOT unsupported"""
    return {study_id for (study_id,) in db.run(sql)}


def begin_try(db: Transaction, delivery_id: int) -> Delivery | None:
    """Record that an object is about to be sent, and return its delivery as it was. None if it may not go."""
    delivery = db.record(Delivery, f"{_SELECT} WHERE deliveries.id = ? AND {_SENDABLE}", delivery_id)
    if delivery:
        db.update("deliveries", delivery_id, tries=delivery.tries + 1, may_have_arrived=True)
    return delivery


def record_not_arrived(db: Transaction, delivery_id: int) -> None:
    """Record that no try has stored the object."""
    db.update("deliveries", delivery_id, may_have_arrived=False, note_id=None)


def record_sent(db: Transaction, delivery_id: int) -> None:
    """Record the time at which the destination stored the object."""
    db.update("deliveries", delivery_id, sent_at=db.now, error="")


def record_refusal(db: Transaction, delivery_id: int, error: str, unsupported: bool) -> None:
    """Record why the destination will not take the object."""
    db.update("deliveries", delivery_id, error=error, unsupported=unsupported)


def record_note(db: Transaction, delivery_id: int, note_id: int) -> None:
    """Record which delivery carries the rejection note for this one."""
    db.update("deliveries", delivery_id, note_id=note_id)


def postpone(db: Transaction, delivery_id: int, next_at: float, error: str, failures: int) -> None:
    """Record why an object has not been stored, and when to try it next."""
    db.update("deliveries", delivery_id, next_at=next_at, error=error, failures=failures)


def start_afresh(db: Transaction, delivery_id: int) -> None:
    """Make a delivery due at once, and forget its failures."""
    db.update(
        "deliveries", delivery_id, created_at=db.now, next_at=db.now, failures=0, error="", unsupported=False
    )


def make_all_due(db: Transaction, destination: str) -> bool:
    """End the wait of everything that may go to a destination. False if there is nothing."""
    sql = f"""UPDATE deliveries SET next_at = ?
              WHERE id IN (SELECT deliveries.id {_FROM} WHERE destination = ? AND {_SENDABLE})"""
    return bool(db.run(sql, db.now, destination).rowcount)
