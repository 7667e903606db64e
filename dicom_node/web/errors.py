"""What an error looks like: one sentence in JSON, or on the console a page."""

import logging
import sqlite3
from collections.abc import Callable, Mapping
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dicom_node.schedule.actions import NotPossible
from dicom_node.schedule.leases import LeaseGone
from dicom_node.web.console.render import render

log = logging.getLogger(__name__)

_FOR_PROGRAMS = ("/api/", "/dicom-web/", "/work/", "/metrics", "/static/")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return _answer(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(NotPossible)
    def not_possible(request: Request, error: NotPossible) -> Response:
        return _answer(request, 409, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        """Never quotes the value, which may be a password."""
        faults = []
        for each in error.errors()[:5]:
            place = [part for part in each["loc"] if isinstance(part, str)][-1]
            faults.append(f"{place}: {each['msg'].removeprefix('Value error, ')}")
        return _answer(request, 422, "; ".join(faults).encode(errors="replace").decode())

    for kind, status, text in (
        (LeaseGone, 410, "The lease has ended."),
        (ClientDisconnect, 400, "The request broke off."),
        (OSError, 503, "The node cannot use its disk just now."),
        (sqlite3.OperationalError, 503, "The node cannot use its ledger just now."),
    ):
        app.add_exception_handler(kind, _answer_with(status, text))


def _answer_with(status: int, text: str) -> Callable[[Request, Exception], Response]:
    def answer(request: Request, error: Exception) -> Response:
        if status >= 500:
            log.error("%s %s", text, error)
        return _answer(request, status, text)

    return answer


def _answer(request: Request, status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    path, query = request.url.path, request.url.query
    if f"{path}/".startswith(_FOR_PROGRAMS):
        return JSONResponse({"detail": text}, status, headers)
    if status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{path}?{query}" if query else path
        return RedirectResponse("/login" if wanted == "/" else f"/login?{urlencode({'next': wanted})}", 303)
    heading = HTTPStatus(status).phrase
    text = "There is no such page." if text == heading else text
    return render(request, "error", status_code=status, heading=heading.capitalize(), text=text)
