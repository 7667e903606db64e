"""The `audit` table: who saw and did what. It outlives the users and the studies that it names."""

from dataclasses import asdict, dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.paging import newest_first

RECENT_ENTRIES = 20


@dataclass(frozen=True)
class Access:
    """One thing that someone saw or did, from one network address."""

    actor: str
    address: str
    action: str
    study_uid: str | None
    detail: str


@dataclass(frozen=True)
class Entry(Access):
    """An access as the trail holds it. `study_id` is None once the study has been deleted."""

    id: int
    at: float
    study_id: int | None


def add(db: Transaction, access: Access) -> None:
    """Add an entry to the trail."""
    db.insert("audit", at=db.now, **asdict(access))


def is_recorded_since(db: Transaction, access: Access, moment: float) -> bool:
    """Tell whether the same access is among its actor's latest entries, and later than `moment`."""
    return bool(
        db.one(
            """SELECT 1 FROM (SELECT * FROM audit WHERE actor = ? ORDER BY id DESC LIMIT ?)
               WHERE at > ? AND (address, action, study_uid, detail) IS (?, ?, ?, ?)""",
            *(access.actor, RECENT_ENTRIES, moment),
            *(access.address, access.action, access.study_uid, access.detail),
        )
    )


def page(
    db: Transaction, limit: int, before: int | None = None, actor: str = "", study_uid: str = ""
) -> tuple[list[Entry], int | None]:
    """Return the newest entries that match, and the number below which the next page starts."""
    # A study has few entries and an actor many, which SQLite cannot know.
    index = "INDEXED BY audit_by_study" if study_uid else ""
    select = f"SELECT *, (SELECT id FROM studies WHERE uid = study_uid) AS study_id FROM audit {index}"
    conditions = [("id < ?", before), ("actor = ?", actor), ("study_uid = ?", study_uid)]
    return newest_first(db, Entry, select, conditions, limit)


def delete_before(db: Transaction, moment: float) -> None:
    """Delete the entries made before `moment`. They are the lowest numbers, so no index on time is needed."""
    first_kept = db.value("SELECT id FROM audit WHERE at >= ? ORDER BY id LIMIT 1", moment)
    db.run("DELETE FROM audit WHERE id < coalesce(?, (SELECT max(id) + 1 FROM audit))", first_kept)
