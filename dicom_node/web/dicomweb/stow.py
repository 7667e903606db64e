"""STOW-RS: receiving over HTTP."""

from typing import Annotated

from anyio import CancelScope
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from dicom_node.dicom.batch import Batch, MultipartBody, Outcome
from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.refusal import StoreStatus
from dicom_node.node import Node
from dicom_node.receive.upload import Upload
from dicom_node.spool.files import MB
from dicom_node.web import bodies
from dicom_node.web.auth.access import Principal, Right, TheNode, address_of, needs
from dicom_node.web.dicomweb.dicom_json import DicomJsonResponse, attributes
from worker.protocol.multipart import BadMultipart

router = APIRouter(prefix="/dicom-web", include_in_schema=False)
SINGLE_FILE_TYPES = ("application/dicom", "application/zip")
TheSender = Annotated[Principal, needs(Right.SEND)]


@router.post("/studies")
async def store(request: Request, node: TheNode, who: TheSender) -> Response:
    """Store the instances of a multipart request."""
    return await _store(request, node, who, "")


@router.post("/studies/{study_uid}")
async def store_in_study(request: Request, node: TheNode, who: TheSender, study_uid: str) -> Response:
    """Store the instances of a multipart request, which must all belong to this study."""
    return await _store(request, node, who, study_uid)


async def _store(request: Request, node: Node, who: Principal, study_uid: str) -> Response:
    await run_in_threadpool(node.reception.callers.accepted_on_the_web, who.name, address_of(request))
    content_type = request.headers.get("Content-Type", "")
    batch = Batch(node.reception, Sender(who.name), study_uid)
    upload = Upload(batch, node.settings.limits)
    if content_type.partition(";")[0].strip().lower() in SINGLE_FILE_TYPES:
        await receive_file(request, node, batch, upload)
    else:
        await _receive_parts(request, node, content_type, batch, upload)
    if not batch.outcomes:
        raise HTTPException(400, "the request holds no object")
    return _answer(batch.outcomes, f"{request.base_url}dicom-web")


async def _receive_parts(
    request: Request, node: Node, content_type: str, batch: Batch, upload: Upload
) -> None:
    try:
        body = MultipartBody(content_type, batch, upload.add)
    except BadMultipart as error:
        raise HTTPException(415, str(error)) from error
    async with bodies.large_body(request, batch.sender.name, node.settings.limits.request_mb * MB) as blocks:
        try:
            async for block in blocks:
                await run_in_threadpool(body.feed, block)
            body.finish()
        except BadMultipart as error:
            raise HTTPException(400, str(error)) from error
        finally:
            with CancelScope(shield=True):
                await run_in_threadpool(body.close)


async def receive_file(request: Request, node: Node, batch: Batch, upload: Upload) -> None:
    """Store a request whose whole body is one DICOM file or ZIP archive."""
    async with bodies.large_body(request, batch.sender.name, node.settings.limits.object_mb * MB) as blocks:
        file = node.reception.incoming()
        try:
            async for block in blocks:
                await run_in_threadpool(file.write, block)
            await run_in_threadpool(upload.add, file)
        finally:
            file.close()
            with CancelScope(shield=True):
                await run_in_threadpool(batch.commit)


def _answer(outcomes: list[Outcome], base_url: str) -> Response:
    """Build the response of PS3.18 10.5.3."""
    stored, failed = [], []
    for each in outcomes:
        reference = {"ReferencedSOPClassUID": each.sop_class, "ReferencedSOPInstanceUID": each.sop_uid}
        if each.status:
            failed.append(attributes(**reference, FailureReason=int(each.status)))
        else:
            url = f"{base_url}/studies/{each.study_uid}/series/{each.series_uid}/instances/{each.sop_uid}"
            stored.append(attributes(**reference, RetrieveURL=url))
    studies = {each.study_uid for each in outcomes if not each.status}
    answer = attributes(RetrieveURL=f"{base_url}/studies/{studies.pop()}" if len(studies) == 1 else "")
    answer |= attributes(FailedSOPSequence=failed) if failed else {}
    answer |= attributes(ReferencedSOPSequence=stored) if stored else {}
    # Many senders take 202 for success, so a refusal that sending again would cure is an error outright.
    if any(each.status == StoreStatus.OUT_OF_RESOURCES for each in outcomes):
        return DicomJsonResponse(answer, 503, {"Retry-After": "60"})
    return DicomJsonResponse(answer, 200 if not failed else 202 if stored else 409)
