"""The routes that workers use."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydicom.errors import InvalidDicomError
from starlette.concurrency import run_in_threadpool

from dicom_node.review.lane import POLL_SECONDS, ClickWithPixels, Lane
from dicom_node.spool.files import MB, Incoming
from dicom_node.web import bodies
from dicom_node.web.auth.access import Right, TheNode, needs, secret_of
from worker import __version__
from worker.protocol.job import Failure, JobResult, Presence, Progress
from worker.protocol.multipart import Splitter, join
from worker.protocol.review import ClickAnswer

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
    _require_same_release(presence)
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


@router.post("/clicks", dependencies=_worker)
async def next_click(request: Request, node: TheNode, presence: Presence) -> Response:
    """Wait for a reader's click, and return its task and then its regions' pixels. 204 if none comes."""
    _require_same_release(presence)
    if not (click := await _await_click(node.desk.lane, request)):
        return Response(status_code=503 if node.desk.lane.closed else 204)
    task = "application/json", [click.task.model_dump_json().encode()]
    regions = [("application/octet-stream", each) for each in click.regions]
    content_type, body = join([task, *regions], "application/json")
    return StreamingResponse(body, media_type=content_type)


@router.post("/clicks/answer", dependencies=_worker, status_code=204)
def answer_click(node: TheNode, answer: ClickAnswer, x_click_ticket: Annotated[str, Header()]) -> None:
    """Pass what a click has found on to its reader."""
    if not node.desk.lane.answer(x_click_ticket, answer):
        raise HTTPException(410, "Nobody waits for this answer any more.")


async def _await_click(lane: Lane, request: Request) -> ClickWithPixels | None:
    """Wait without holding a thread. A worker that has hung up takes no click, so that another can."""
    hung_up = asyncio.ensure_future(request.receive())
    try:
        async with asyncio.timeout(POLL_SECONDS):
            while not lane.closed:
                with lane.listening() as woken:
                    either: list[asyncio.Future[Any]] = [asyncio.wrap_future(woken), hung_up]
                    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if hung_up.done():
                    break
                if click := lane.take():
                    return click
    except TimeoutError:
        pass
    finally:
        hung_up.cancel()
    return None


def _require_same_release(presence: Presence) -> None:
    if presence.version != __version__:
        raise HTTPException(409, f"The node is release {__version__}; its workers must be the same.")
