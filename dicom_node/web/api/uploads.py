"""Handing in a study without a DICOM client."""

from fastapi import APIRouter, HTTPException, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from dicom_node.admin import forecast
from dicom_node.admin.record import Record
from dicom_node.admin.words import sentence
from dicom_node.dicom.batch import Batch, Outcome
from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.refusal import StoreStatus
from dicom_node.ledger import studies
from dicom_node.node import Node
from dicom_node.receive.upload import Upload
from dicom_node.web import audit
from dicom_node.web.auth.access import Administrator, Principal, TheNode
from dicom_node.web.dicomweb.stow import receive_file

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
    notes: dict[int, str] = Field(description="By study, why it may get no new result; else empty.")


@router.post("/studies", openapi_extra=_BODY)
async def upload(request: Request, node: TheNode, who: Administrator) -> Uploaded:
    """Store one DICOM file, or a ZIP archive of them, sent as the body."""
    if request.headers.get("Content-Type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body. Multipart goes to /dicom-web/studies.")
    batch = Batch(node.reception, Sender(who.name))
    files = Upload(batch, node.settings.limits)
    await receive_file(request, node, batch, files)
    return await run_in_threadpool(_report, request, node, who, batch.outcomes, files.skipped)


def _report(
    request: Request, node: Node, who: Principal, outcomes: list[Outcome], skipped: list[str]
) -> Uploaded:
    taken = [each for each in outcomes if not each.status and not each.is_own_result]
    study_uids = list(dict.fromkeys(each.study_uid for each in taken))
    for study_uid in study_uids:
        audit.record_look(node.ledger, request, who, "upload", study_uid)
    for each in outcomes:
        if each.status == StoreStatus.OUT_OF_RESOURCES:
            raise HTTPException(503, sentence(each.reason))
        if each.status and not each.name:
            raise HTTPException(422, sentence(each.reason))
    # An archive, whose members have names, is all that there is. More single files may follow.
    node.reception.end_transfer({each.study_uid for each in taken if each.name})
    reasons = [(each.name, each.reason) for each in outcomes if each.status]
    reasons += [(each.name, "it is one of our own results") for each in outcomes if each.is_own_result]
    reasons += [(name, "it is not DICOM, or it is damaged") for name in skipped]
    with node.ledger.read() as db:
        known = filter(None, (studies.with_uid(db, uid) for uid in study_uids))
        notes = {study.id: forecast.of_upload(db, study) for study in known}
    not_taken = [NotTaken(name=name, reason=sentence(reason)) for name, reason in reasons]
    return Uploaded(study_ids=list(notes), taken=len(taken), not_taken=not_taken, notes=notes)
