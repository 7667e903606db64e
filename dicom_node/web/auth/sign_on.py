"""Single sign-on: the route that sends a browser to the OpenID provider, and the one to which it returns."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from itertools import count
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from dicom_node.admin import accounts, names
from dicom_node.admin.provider import (
    RETURN_PATH,
    Attempt,
    Person,
    Provider,
    ProviderError,
    error_code,
    role_of,
)
from dicom_node.config.sign_on import SignOnSettings
from dicom_node.ledger import accounts as stored
from dicom_node.ledger.accounts import Role, User
from dicom_node.ledger.database import Transaction
from dicom_node.node import Node
from dicom_node.web.api.session import open_session
from dicom_node.web.auth import credentials, grants
from dicom_node.web.auth.access import UNKNOWN, TheNode, record_refusal
from dicom_node.web.auth.credentials import LOGGED_OUT, SIGN_ON_PATH
from dicom_node.web.console.render import render

log = logging.getLogger(__name__)

HOME = "/home"
ATTEMPT_SECONDS = 15 * 60
MAX_PAGE_LENGTH = 1500  # of the URL to return to, which must fit into a cookie
MAX_AT_ONCE = 4  # a provider that hangs must not take the threads that serve workers and senders
PROVIDER = "(provider)"  # in the audit trail, the author of what follows from a person's groups

router = APIRouter(include_in_schema=False)


async def _settings(request: Request, node: TheNode) -> AsyncIterator[SignOnSettings]:
    if not node.settings.sign_on:
        raise HTTPException(404, "Single sign-on is not set up on this node.")
    async with request.app.state.sign_ons:
        yield node.settings.sign_on


TheSettings = Annotated[SignOnSettings, Depends(_settings, scope="function")]


def places() -> asyncio.Semaphore:
    """Make the limit on exchanges with the provider, of which an application has one."""
    return asyncio.Semaphore(MAX_AT_ONCE)


@router.get(SIGN_ON_PATH)
def begin(
    request: Request, node: TheNode, settings: TheSettings, page: Annotated[str, Query(alias="next")] = HOME
) -> Response:
    """Send the browser to the provider. The page that was asked for may name a patient, and stays here."""
    page = own_page(page)
    try:
        url, attempt = Provider(settings, node.settings.web).begin(
            bool(credentials.cookie(request, LOGGED_OUT))
        )
    except ProviderError as error:
        return _failed(request, 502, page, str(error))
    response = RedirectResponse(url, 303)
    kept = urlencode({"nonce": attempt.nonce, "code_verifier": attempt.code_verifier, "page": page})
    # A cookie for each attempt, since a PACS may open several links at once.
    credentials.set_cookie(response, node, kept, attempt.state, ATTEMPT_SECONDS)
    return response


@router.get(RETURN_PATH)
def finish(
    request: Request, node: TheNode, settings: TheSettings, state: str = "", code: str = "", error: str = ""
) -> Response:
    """Log in the person for whom the provider vouches, and go on to the page that was asked for."""
    kept = dict(parse_qsl(credentials.cookie(request, state))) if state else {}
    if kept.keys() != {"nonce", "code_verifier", "page"}:
        return _failed(request, 400, HOME, "This login is over, or began in another browser. Try again.")
    page = own_page(kept["page"])
    if error or not code:
        response = _failed(
            request, 403, page, f"The login provider has not logged you in ({error_code(error)})."
        )
    else:
        try:
            person = Provider(settings, node.settings.web).finish(
                Attempt(state, kept["nonce"], kept["code_verifier"]), code
            )
            response = _admit(request, node, settings, person, page)
        except ProviderError as failure:
            record_refusal(request, UNKNOWN, "failed-login", "through the provider")
            response = _failed(request, 502, page, str(failure))
    credentials.set_cookie(response, node, None, state)
    return response


def own_page(page: str) -> str:
    """Return the path if it is one of this site, and else that of the person's first page."""
    is_own = re.fullmatch(r"/(?![/\\])[^\x00-\x1f]*", page) and len(urlencode({"": page})) <= MAX_PAGE_LENGTH
    return page if is_own else HOME


def _admit(request: Request, node: Node, settings: SignOnSettings, person: Person, page: str) -> Response:
    """Give a person the role that their groups give today, or take away the one that they had."""
    role = role_of(person.groups, settings.groups)
    with node.ledger.write() as db:
        user = stored.user_of_provider(db, settings.issuer, person.subject)
        if role:
            user = user or _add_user(db, settings, person, role)
            grants.change_role(db, request, PROVIDER, user, role)
            grants.change_full_name(db, request, PROVIDER, user, person.full_name)
            response = RedirectResponse(page, 303)
            open_session(db, request, response, user, "log-in", f"through the provider, as {role}")
            credentials.set_cookie(response, node, None, LOGGED_OUT)
            return response
        if user:
            grants.remove_user(db, request, PROVIDER, user)
        name = user.name if user else _free_name(db, person.name)
    record_refusal(request, name, "failed-login", "through the provider, in no group that is let in")
    if person.groups:
        cause = "none of your groups is let in here. Ask to be added to one"
    else:
        cause = f"the provider lists no group of yours in its claim “{settings.groups_claim}”"
    refusal = _failed(request, 403, page, f"You are known as {person.name}, but {cause}.")
    credentials.set_cookie(refusal, node, "1", LOGGED_OUT)  # so that they can try another account
    return refusal


def _add_user(db: Transaction, settings: SignOnSettings, person: Person, role: Role) -> User:
    user_id = accounts.add_user(db, _free_name(db, person.name), role, person.full_name)
    stored.link_to_provider(db, user_id, settings.issuer, person.subject)
    user = stored.find_user(db, user_id)
    assert user
    return user


def _free_name(db: Transaction, name: str) -> str:
    """Add a number to a name that is taken: the same name does not make the same person."""
    name = name[: names.MAX_NAME_LENGTH - len(" (99)")].rstrip() or "user"
    numbered = (f"{name} ({number})" if number > 1 else name for number in count(1))
    return next(each for each in numbered if not accounts.user_named(db, each))


def _failed(request: Request, status: int, page: str, text: str) -> Response:
    if status >= 500:
        log.warning("single sign-on failed: %s", text, extra={"event": "failed-login"})
    return render(request, "login", status_code=status, wanted=page, failure=text)
