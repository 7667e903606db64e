"""The web application."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from dicom_node.node import Node
from dicom_node.schedule.leases import LeaseGone
from dicom_node.web import access, bodies, qido, stow, wado, work
from worker import __version__

log = logging.getLogger(__name__)


def create_app(node: Node) -> FastAPI:
    app = FastAPI(title="Pulmonode", version=__version__, docs_url=None, redoc_url=None, openapi_url=None)
    app.state.node = node
    app.state.authenticators = [access.by_settings(node), access.by_lease(node)]
    app.state.uploads = asyncio.Semaphore(node.settings.limits.associations)
    app.add_middleware(bodies.BodyLimit)
    for routes in (stow, qido, wado, work):
        app.include_router(routes.router)
    app.add_api_route("/healthz", _alive, include_in_schema=False)

    for error, status, text in (
        (LeaseGone, 410, "The lease has ended."),
        (ClientDisconnect, 400, "The request broke off."),
        (OSError, 503, "The node cannot use its disk just now."),
        (sqlite3.OperationalError, 503, "The node cannot use its ledger just now."),
    ):
        app.add_exception_handler(error, _answer_with(status, text))
    return app


async def _alive() -> dict[str, str]:
    return {"status": "ok"}


def _answer_with(status: int, text: str) -> Callable[[Request, Exception], Response]:
    def answer(request: Request, error: Exception) -> Response:
        if status >= 500:
            log.error("%s %s", text, error)
        return JSONResponse({"detail": text}, status)

    return answer
