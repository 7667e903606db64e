"""What an error looks like: one sentence in JSON, or on the console a page."""

import logging
from collections.abc import Callable, Mapping
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi import HTTPException as RouteError
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dicom_node.ledger.database import LedgerUnavailable
from dicom_node.schedule.actions import NotPossible
from dicom_node.schedule.leases import LeaseGone
from dicom_node.web.console.render import render

log = logging.getLogger(__name__)

_FOR_PROGRAMS = ("/api/", "/dicom-web/", "/work/", "/metrics", "/static/")


def handle_errors(app: FastAPI) -> None:
    """Install the handlers that turn each kind of exception into an answer."""

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        from_router = not isinstance(error, RouteError)  # it knows no such path or method
        text = "There is no such page." if from_router and not _is_for_program(request) else error.detail
        return _answer(request, error.status_code, text, error.headers)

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
        (LedgerUnavailable, 503, "The node cannot use its ledger just now."),
    ):
        app.add_exception_handler(kind, _answer_with(status, text))


def _answer_with(status: int, text: str) -> Callable[[Request, Exception], Response]:
    def answer(request: Request, error: Exception) -> Response:
        if status >= 500:
            log.error("%s %s", text, error)
        return _answer(request, status, text)

    return answer


def _is_for_program(request: Request) -> bool:
    return f"{request.url.path}/".startswith(_FOR_PROGRAMS)


def _answer(request: Request, status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    path, query = request.url.path, request.url.query
    if _is_for_program(request):
        return JSONResponse({"detail": text}, status, headers)
    if status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{path}?{query}" if query else path
        return RedirectResponse("/login" if wanted == "/" else f"/login?{urlencode({'next': wanted})}", 303)
    heading = HTTPStatus(status).phrase
    return render(request, "error", status_code=status, heading=heading.capitalize(), text=text)
