"""The trail of who saw and did what."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from fastapi import Request
from pydantic import Field

from dicom_node.admin.record import Record
from dicom_node.admin.studies import Paging
from dicom_node.ledger import audit
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.web.auth.access import Principal, Signer, address_of

# A viewer asks for each slice by itself, and an open page asks for itself again and again.
SAME_LOOK_SECONDS = 300


class Filters(Paging):
    """Which entries of the audit trail to show."""

    actor: str = Field("", max_length=100)
    study_uid: str = Field("", max_length=64)


class Entry(Record):
    """One thing that someone saw or did."""

    id: int
    at: datetime
    actor: str
    address: str
    action: str
    study_uid: str | None
    study_id: int | None = Field(description="Null once the study has been deleted.")
    detail: str


class Trail(Record):
    """One page of the audit trail."""

    entries: list[Entry]
    next_before: int | None


def record(
    db: Transaction, request: Request, actor: str, action: str, study_uid: str | None = None, detail: str = ""
) -> None:
    """Add an entry for an action, in the transaction that carries it out."""
    audit.add(db, audit.Access(actor, address_of(request), action, study_uid, detail))


@contextmanager
def acting(
    request: Request, who: Principal | Signer, action: str, study_uid: str | None = None, detail: str = ""
) -> Iterator[Transaction]:
    """Open a transaction for an action, so that the action and its entry are committed together."""
    with request.app.state.node.ledger.write() as db:
        yield db
        record(db, request, who.name, action, study_uid, detail)


def record_look(
    ledger: Ledger,
    request: Request,
    who: Principal,
    action: str,
    study_uid: str | None = None,
    detail: str = "",
) -> None:
    """Add an entry for reading patient data, unless the same was entered a moment ago.

    A worker's reading is left out: the study's attempts record it.
    """
    if who.study_uids:
        return
    access = audit.Access(who.name, address_of(request), action, study_uid, detail)
    with ledger.read() as db:
        if audit.is_recorded_since(db, access, db.now - SAME_LOOK_SECONDS):
            return
    with ledger.write() as db:
        if not audit.is_recorded_since(db, access, db.now - SAME_LOOK_SECONDS):
            audit.add(db, access)


def trail(db: Transaction, filters: Filters) -> Trail:
    """Return one page of the entries that match, newest first."""
    entries, next_before = audit.page(db, filters.limit, filters.before, filters.actor, filters.study_uid)
    return Trail(entries=Entry.each(entries), next_before=next_before)
