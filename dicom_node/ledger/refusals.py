"""What was sent and not taken. The same reason from the same caller is counted, not repeated."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction


@dataclass(frozen=True)
class RefusalCount:
    """How often one caller's images of one study were refused for one reason."""

    caller: str
    study_uid: str  # empty if it could not be read
    reason: str
    count: int
    first_at: float
    last_at: float


def add(db: Transaction, study_uid: str, caller: str, reason: str) -> float | None:
    """Count one refusal, and return the time of the last one like it."""
    key = study_uid, caller, reason
    last_at = db.value("SELECT last_at FROM refusals WHERE (study_uid, caller, reason) = (?, ?, ?)", *key)
    db.run(
        """INSERT INTO refusals (study_uid, caller, reason, first_at, last_at) VALUES (?, ?, ?, ?4, ?4)
           ON CONFLICT (study_uid, caller, reason) DO UPDATE SET count = count + 1, last_at = ?4""",
        *key,
        db.now,
    )
    return last_at


def latest(db: Transaction, limit: int, study_uid: str | None = None) -> list[RefusalCount]:
    """Return the latest refusals, of one study or of all, latest first."""
    where, values = ("WHERE study_uid = ?", [study_uid]) if study_uid else ("", [])
    sql = f"SELECT * FROM refusals {where} ORDER BY last_at DESC LIMIT ?"
    return db.records(RefusalCount, sql, *values, limit)


def latest_of(db: Transaction, caller: str) -> RefusalCount | None:
    """Return the latest refusal of what one caller sent."""
    return db.record(
        RefusalCount, "SELECT * FROM refusals WHERE caller = ? ORDER BY last_at DESC LIMIT 1", caller
    )
