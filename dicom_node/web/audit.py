"""The trail of who saw and did what."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from fastapi import Request
from pydantic import Field

from dicom_node.admin.record import Record, newest_first
from dicom_node.admin.studies import Paging
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.web.auth.access import Principal, address_of

# A viewer asks for each slice by itself, and an open page asks for itself again and again.
SAME_LOOK_SECONDS = 300
RECENT_ENTRIES = 20


class Filters(Paging):
    actor: str = Field("", max_length=100)
    study_uid: str = Field("", max_length=64)


class Entry(Record):
    id: int
    at: datetime
    actor: str
    address: str
    action: str
    study_uid: str | None
    study_id: int | None = Field(description="Null once the study has been deleted.")
    detail: str


class Trail(Record):
    entries: list[Entry]
    next_before: int | None


def record(
    db: Transaction, request: Request, actor: str, action: str, study_uid: str | None = None, detail: str = ""
) -> None:
    what = {"action": action, "study_uid": study_uid, "detail": detail}
    db.insert("audit", at=db.now, actor=actor, address=address_of(request), **what)


@contextmanager
def acting(request: Request, who: Principal, action: str, detail: str = "") -> Iterator[Transaction]:
    """The action and its entry are committed together, or neither is."""
    with request.app.state.node.ledger.write() as db:
        yield db
        record(db, request, who.name, action, detail=detail)


def record_look(
    ledger: Ledger,
    request: Request,
    who: Principal,
    action: str,
    study_uid: str | None = None,
    detail: str = "",
) -> None:
    """A worker's look is left out: the study's attempts record it."""
    if who.study_uids:
        return
    look = address_of(request), action, study_uid, detail

    def is_new(db: Transaction) -> bool:
        return not db.one(
            """SELECT 1 FROM (SELECT * FROM audit WHERE actor = ? ORDER BY id DESC LIMIT ?)
               WHERE at > ? AND (address, action, study_uid, detail) IS (?, ?, ?, ?)""",
            *(who.name, RECENT_ENTRIES, db.now - SAME_LOOK_SECONDS, *look),
        )

    with ledger.read() as db:
        if not is_new(db):
            return
    with ledger.write() as db:
        if is_new(db):
            record(db, request, who.name, action, study_uid, detail)


def trail(db: Transaction, filters: Filters) -> Trail:
    # A study has few entries and an actor many, which SQLite cannot know.
    index = "INDEXED BY audit_by_study" if filters.study_uid else ""
    select = f"SELECT *, (SELECT id FROM studies WHERE uid = study_uid) AS study_id FROM audit {index}"
    conditions = [
        ("id < ?", filters.before),
        ("actor = ?", filters.actor),
        ("study_uid = ?", filters.study_uid),
    ]
    rows, next_before = newest_first(db.all, select, conditions, filters.limit)
    return Trail(entries=Entry.each(rows), next_before=next_before)
