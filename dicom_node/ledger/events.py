"""Each study's timeline."""

import logging
from dataclasses import dataclass

from dicom_node.ledger.database import Transaction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    """One entry in a study's timeline."""

    at: float
    kind: str
    text: str


def add(db: Transaction, study_id: int, kind: str, text: str) -> None:
    """Add an entry to a study's timeline. The text may quote headers, so the log gets only the kind."""
    db.insert("events", study_id=study_id, at=db.now, kind=kind, text=text)
    log.info("study %d: %s", study_id, kind.replace("-", " "), extra={"study": study_id, "event": kind})


def add_once(db: Transaction, study_id: int, kind: str, text: str) -> None:
    """Add an entry to a study's timeline, unless it already has the same."""
    if not db.one("SELECT 1 FROM events WHERE study_id = ? AND kind = ? AND text = ?", study_id, kind, text):
        add(db, study_id, kind, text)


def of_study(db: Transaction, study_id: int, limit: int) -> list[Event]:
    """Return the latest entries of a study's timeline, oldest first."""
    sql = "SELECT * FROM events WHERE study_id = ? ORDER BY id DESC LIMIT ?"
    return db.records(Event, sql, study_id, limit)[::-1]
