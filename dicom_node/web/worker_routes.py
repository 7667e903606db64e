"""The routes that workers use."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydicom.errors import InvalidDicomError
from starlette.concurrency import run_in_threadpool

from dicom_node.spool.files import MB, Incoming
from dicom_node.web import bodies
from dicom_node.web.auth.access import Right, TheNode, needs, secret_of
from worker import __version__
from worker.protocol.job import Failure, JobResult, Presence, Progress
from worker.protocol.multipart import Splitter

router = APIRouter(prefix="/work", include_in_schema=False)

MAX_RESULT_BYTES = 2048 * MB
Lease = Annotated[str, Depends(secret_of)]
_worker, _holder = [needs(Right.WORK)], [needs(Right.LEASE)]


@router.post("/presence", dependencies=_worker, status_code=204)
def presence(node: TheNode, presence: Presence) -> None:
    """Record that a worker is alive."""
    node.leases.announce(presence)


@router.post("/claim", dependencies=_worker)
def claim(node: TheNode, presence: Presence) -> Response:
    """Lease the next job to a worker of the same release, or answer 204 if there is none."""
    if presence.version != __version__:
        raise HTTPException(409, f"The node is release {__version__}; its workers must be the same.")
    if assignment := node.leases.claim(presence):
        return Response(assignment.model_dump_json(), media_type="application/json")
    return Response(status_code=204)


@router.post("/lease", dependencies=_holder, status_code=204)
def renew(node: TheNode, lease: Lease, progress: Progress) -> None:
    """Extend a lease, and record the stage that the analysis has reached."""
    node.leases.renew(lease, progress.stage)


@router.post("/failure", dependencies=_holder, status_code=204)
def failure(node: TheNode, lease: Lease, failure: Failure) -> None:
    """Record that an attempt has failed."""
    node.leases.fail(lease, failure.error)


@router.post("/result", dependencies=_holder, status_code=204)
async def result(request: Request, node: TheNode, lease: Lease) -> None:
    """Take a multipart result: a `JobResult`, then the DICOM objects."""
    bodies.allow(request, MAX_RESULT_BYTES)
    parts: list[Incoming] = []

    def new_part() -> Incoming:
        parts.append(node.spool.incoming())
        return parts[-1]

    def finish() -> None:
        report, *objects = parts
        report.file.seek(0)
        node.leases.finish(lease, JobResult.model_validate_json(report.file.read()), objects)

    try:
        splitter = Splitter(request.headers.get("Content-Type", ""), new_part)
        async for block in bodies.blocks(request):
            await run_in_threadpool(splitter.feed, block)
        splitter.finish()
        await run_in_threadpool(finish)
    except (ValueError, LookupError, AttributeError, InvalidDicomError) as error:
        raise HTTPException(400, f"The result is malformed ({type(error).__name__}).") from error
    finally:
        for part in parts:
            part.close()
