"""Writing the trail of who saw and did what."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import Request

from dicom_node.ledger import audit
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.web.auth.access import Principal, Signer, address_of

REFRESH_HEADER = "X-Refresh"  # an open page is renewing itself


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
    """Add an entry for reading patient data, unless it repeats one. Call it once the reading cannot fail.

    A worker's reading is left out: the study's attempts record it.
    """
    if not who.study_uids:
        access = audit.Access(who.name, address_of(request), action, study_uid, detail)
        request.app.state.looks.record(ledger, access, is_refresh=REFRESH_HEADER in request.headers)


@contextmanager
def looking(
    request: Request, who: Principal, action: str, study_uid: str, detail: str = ""
) -> Iterator[None]:
    """Add an entry for the reading that the block prepares, which says so if that fails."""
    ledger = request.app.state.node.ledger
    try:
        yield
    except Exception:
        record_look(ledger, request, who, f"failed-{action}", study_uid, detail)
        raise
    record_look(ledger, request, who, action, study_uid, detail)
