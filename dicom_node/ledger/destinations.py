"""What was last seen of each destination."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction


@dataclass(frozen=True)
class Destination:
    """A destination that is configured, or was while results were queued for it."""

    name: str
    failures: int  # in a row, to use it at all
    error: str
    down_since: float | None
    next_at: float  # nothing is sent to it before then
    reached_at: float | None
    stored_at: float | None
    store_error: str  # why it did not store the last object, if the fault was not the object's


def add(db: Transaction, name: str) -> None:
    """Enter a destination at the node's start. An earlier answer no longer counts: its address may be new."""
    sql = """INSERT INTO destinations (name) VALUES (?)
             ON CONFLICT (name) DO UPDATE SET reached_at = NULL, stored_at = NULL, store_error = ''"""
    db.run(sql, name)


def delete(db: Transaction, name: str) -> None:
    """Forget a destination."""
    db.run("DELETE FROM destinations WHERE name = ?", name)


def get(db: Transaction, name: str) -> Destination:
    """Return a destination that is known to exist."""
    (destination,) = db.records(Destination, "SELECT * FROM destinations WHERE name = ?", name)
    return destination


def every_destination(db: Transaction) -> list[Destination]:
    """Return all the destinations, by name."""
    return db.records(Destination, "SELECT * FROM destinations ORDER BY name")


def record_reached(db: Transaction, name: str) -> None:
    """Record that a destination has just answered."""
    sql = """UPDATE destinations SET failures = 0, error = '', down_since = NULL, next_at = 0, reached_at = ?
             WHERE name = ?"""
    db.run(sql, db.now, name)


def record_failure(db: Transaction, name: str, error: str, next_at: float) -> None:
    """Record that a destination cannot be used, and when to send to it next."""
    sql = """UPDATE destinations SET failures = failures + 1, error = ?, down_since = coalesce(down_since, ?),
             next_at = ? WHERE name = ?"""
    db.run(sql, error, db.now, next_at, name)


def record_stored(db: Transaction, name: str) -> None:
    """Record that a destination has just stored an object."""
    db.run("UPDATE destinations SET stored_at = ?, store_error = '' WHERE name = ?", db.now, name)


def record_store_error(db: Transaction, name: str, error: str) -> None:
    """Record why a destination that takes associations or requests has not stored an object."""
    db.run("UPDATE destinations SET store_error = ? WHERE name = ?", error, name)


def latest_failure(db: Transaction, name: str) -> str:
    """Return a destination's answer to the latest object that it has failed to store and that still waits."""
    sql = """SELECT error FROM deliveries WHERE destination = ? AND state = 'pending' AND tries > 0
             AND error != '' ORDER BY id DESC LIMIT 1"""
    return db.value(sql, name) or ""


def end_back_off(db: Transaction, name: str | None = None) -> None:
    """Let one destination, or all, be tried again at once."""
    db.run("UPDATE destinations SET next_at = 0 WHERE name = coalesce(?, name)", name)
