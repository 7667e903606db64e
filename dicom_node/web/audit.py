"""The trail of who saw and did what."""

from fastapi import Request

from dicom_node.store.ledger import Ledger, Transaction
from dicom_node.web.access import Principal

SAME_LOOK_SECONDS = 60  # a viewer asks for each slice by itself


def record(
    db: Transaction, request: Request, actor: str, action: str, study_uid: str | None = None, detail: str = ""
) -> None:
    address = request.client.host if request.client else ""
    db.insert(
        "audit", at=db.now, actor=actor, address=address, action=action, study_uid=study_uid, detail=detail
    )


def record_look(
    ledger: Ledger, request: Request, who: Principal, action: str, study_uid: str | None = None
) -> None:
    """A worker's look is left out: the study's attempts record it."""
    if who.study_uid:
        return
    with ledger.read() as db:
        last = db.one("SELECT * FROM audit WHERE actor = ? ORDER BY id DESC LIMIT 1", who.name)
        if (
            last
            and (last["action"], last["study_uid"]) == (action, study_uid)
            and db.now - last["at"] < SAME_LOOK_SECONDS
        ):
            return
    with ledger.write() as db:
        record(db, request, who.name, action, study_uid)
