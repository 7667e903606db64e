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
from dicom_node.web.auth import credentials
from dicom_node.web.console.render import render

log = logging.getLogger(__name__)

_FOR_PROGRAMS = ("/api/", "/dicom-web/", "/work/", "/metrics", "/static/")
_NO_SUCH_PAGE = "There is no such page."
_HEADINGS = {403: "Not open to you", 404: "Not found", 422: "Something is wrong with this address"}


def handle_errors(app: FastAPI) -> None:
    """Install the handlers that turn each kind of exception into an answer."""

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        from_router = not isinstance(error, RouteError)  # it knows no such path or method
        text = _NO_SUCH_PAGE if from_router and not _is_for_program(request) else error.detail
        return _answer(request, error.status_code, text, error.headers)

    @app.exception_handler(NotPossible)
    def not_possible(request: Request, error: NotPossible) -> Response:
        return _answer(request, 409, str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        """Never quotes the value, which may be a password."""
        if not _is_for_program(request):
            return _bad_address(request, error)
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


def _bad_address(request: Request, error: RequestValidationError) -> Response:
    """Answer a mistyped address of the console in plain words."""
    first = error.errors()[0]
    part, name = first["loc"][0], str(first["loc"][-1])[:40]
    if part == "path":
        return _answer(request, 422, _NO_SUCH_PAGE)
    if first["type"] == "extra_forbidden":
        return _answer(request, 422, f"This page has no filter “{name}”.")
    expected = "a day such as 2027-01-31" if first["type"].startswith("date") else "one that this page knows"
    return _answer(request, 422, f"The value of “{name}” is not {expected}.")


def _is_for_program(request: Request) -> bool:
    return f"{request.url.path}/".startswith(_FOR_PROGRAMS)


def _answer(request: Request, status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    path, query = request.url.path, request.url.query
    if _is_for_program(request):
        return JSONResponse({"detail": text}, status, headers)
    if status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{path}?{query}" if query else path
        return RedirectResponse(f"/login?{urlencode({'next': '/home' if wanted == '/' else wanted})}", 303)
    may_ask = request.method == "GET" and status < HTTPStatus.INTERNAL_SERVER_ERROR
    who = credentials.by_session(request.app.state.node)(request) if may_ask else None
    if who and status == HTTPStatus.FORBIDDEN:
        text = "Your role does not open this page. An administrator can change it."
    heading = _HEADINGS.get(status, "This page cannot be shown")
    return render(request, "error", who, status, heading=heading, text=text)
