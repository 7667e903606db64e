"""Request bodies: small unless a route has said otherwise, and read as a stream when large."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dicom_node.spool.files import MB

DEFAULT_LIMIT_BYTES = 1 * MB
SILENCE_SECONDS = 120  # in a large body, from a known caller
SMALL_BODY_SECONDS = 20  # for the whole of any other
_LIMIT = "pulmonode.body_limit"


class BodyLimit:
    """ASGI middleware that refuses a body that is too large or has stalled.

    FastAPI reads a JSON or form body before it asks who is calling, so the limit must lie below it.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on, counting and timing its body as it is read."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit = scope[_LIMIT] = [DEFAULT_LIMIT_BYTES]
        declared, seen, more = int(Headers(scope=scope).get("Content-Length", 0)), 0, True

        small_body_deadline: float | None = None

        async def limited() -> Message:
            nonlocal seen, more, small_body_deadline
            if not more:  # a long response is watching for a disconnect
                return await receive()
            if declared <= limit[0]:
                now = asyncio.get_running_loop().time()
                small_body_deadline = small_body_deadline or now + SMALL_BODY_SECONDS
                is_small = limit[0] == DEFAULT_LIMIT_BYTES
                try:
                    async with asyncio.timeout_at(small_body_deadline if is_small else now + SILENCE_SECONDS):
                        message = await receive()
                except TimeoutError:
                    raise HTTPException(408, "The request stalled.", {"Connection": "close"}) from None
                seen, more = seen + len(message.get("body", b"")), message.get("more_body", False)
                if seen <= limit[0]:
                    return message
            raise HTTPException(
                413, f"The request is over the limit of {limit[0] // MB} MB.", {"Connection": "close"}
            )

        return await self._app(scope, limited, send)


def allow(request: Request, limit_bytes: int) -> None:
    """Raise the limit on this request's body. Call it once the caller is known, and before reading."""
    request.scope[_LIMIT][0] = limit_bytes


@asynccontextmanager
async def large_body(request: Request, caller: str, limit_bytes: int) -> AsyncIterator[AsyncIterator[bytes]]:
    """Take one of the places for uploads, or answer 503, and give the blocks of the body.

    They are shared out as associations are, so that one caller cannot take them all.
    """
    limits, underway = request.app.state.node.settings.limits, request.app.state.uploads
    if len(underway) >= limits.associations or underway.count(caller) >= limits.per_caller:
        raise HTTPException(503, "Too many uploads at once.", {"Retry-After": "5"})
    allow(request, limit_bytes)
    underway.append(caller)
    try:
        yield blocks(request)
    finally:
        underway.remove(caller)


async def blocks(request: Request) -> AsyncIterator[bytes]:
    """Yield the body in pieces that are worth the trip to another thread."""
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size >= MB // 2:
            yield b"".join(chunks)
            chunks, size = [], 0
    yield b"".join(chunks)
