"""Handing in a study without a DICOM client."""

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool

from dicom_node.admin.record import Record
from dicom_node.admin.words import sentence
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.ledger import studies
from dicom_node.node import Node
from dicom_node.receive.files import take_file
from dicom_node.schedule.arrivals import Sender
from dicom_node.spool.files import MB, Incoming
from dicom_node.web import audit, bodies
from dicom_node.web.auth.access import Administrator, Principal, TheNode

router = APIRouter(tags=["studies"])

_FILE = {"schema": {"type": "string", "format": "binary"}}
_BODY = {"requestBody": {"required": True, "content": {"application/dicom": _FILE, "application/zip": _FILE}}}


class NotTaken(Record):
    """A file of an archive that was not stored, and why."""

    name: str
    reason: str


class Uploaded(Record):
    """What became of an upload."""

    study_ids: list[int]
    taken: int
    not_taken: list[NotTaken]


@router.post("/studies", openapi_extra=_BODY)
async def upload(request: Request, node: TheNode, who: Administrator) -> Uploaded:
    """Store one DICOM file, or a ZIP archive of them, sent as the body."""
    if request.headers.get("Content-Type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body. Multipart goes to /dicom-web/studies.")
    if request.app.state.uploads.locked():
        raise HTTPException(503, "Too many uploads at once.", {"Retry-After": "5"})
    bodies.allow(request, node.settings.limits.object_mb * MB)
    async with request.app.state.uploads:
        file = node.reception.incoming()
        try:
            async for block in bodies.blocks(request):
                await run_in_threadpool(file.write, block)
            return await run_in_threadpool(_take, request, node, who, file)
        except Refusal as refusal:
            status = 503 if refusal.status == StoreStatus.OUT_OF_RESOURCES else 422
            raise HTTPException(status, sentence(refusal.reason)) from refusal
        finally:
            file.close()


def _take(request: Request, node: Node, who: Principal, file: Incoming) -> Uploaded:
    study_uids, taken, not_taken = [], 0, []
    limit_bytes = node.settings.limits.request_mb * MB
    for name, offer in take_file(node.reception, file, Sender(who.name), limit_bytes):
        if offer.refusal and (not name or offer.refusal.status == StoreStatus.OUT_OF_RESOURCES):
            raise offer.refusal
        if offer.refusal or not offer.file or not offer.read:
            reason = offer.refusal.reason if offer.refusal else "it is one of our own results"
            not_taken.append(NotTaken(name=name, reason=sentence(reason)))
            continue
        taken += 1
        if (study_uid := offer.read.header.study_uid) not in study_uids:
            study_uids.append(study_uid)
            audit.record_look(node.ledger, request, who, "upload", study_uid)
    with node.ledger.read() as db:
        numbers = [study.id for uid in study_uids if (study := studies.with_uid(db, uid))]
    return Uploaded(study_ids=numbers, taken=taken, not_taken=not_taken)
