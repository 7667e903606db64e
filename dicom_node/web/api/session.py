"""Logging in and out, and setting one's own password."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from dicom_node.admin import accounts, lockout
from dicom_node.admin.record import Record
from dicom_node.admin.words import counted
from dicom_node.ledger.accounts import Role, User, set_password
from dicom_node.ledger.database import Transaction
from dicom_node.node import Node
from dicom_node.web import audit
from dicom_node.web.api.body import Body, Name, Secret, Text
from dicom_node.web.auth import credentials
from dicom_node.web.auth.access import UNKNOWN, Monitor, TheNode, address_of, record_refusal

log = logging.getLogger(__name__)

MAX_WAIT_SECONDS = 5
LOGGED_OUT_SECONDS = 90 * 86400  # longer than a provider remembers a login


async def _one_at_a_time(request: Request) -> AsyncIterator[None]:
    """Check one password at a time, so that guesses cannot race the limit or use up the node's memory."""
    # A form on another site can send no JSON, so it cannot log a browser in as someone else.
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "The content type must be application/json.")
    turn: asyncio.Lock = request.app.state.passwords
    try:
        await asyncio.wait_for(turn.acquire(), MAX_WAIT_SECONDS)
    except TimeoutError:
        raise HTTPException(429, "Too many logins at once.", {"Retry-After": str(MAX_WAIT_SECONDS)}) from None
    try:
        yield
    finally:
        turn.release()


router = APIRouter(tags=["session"])
OneAtATime = Annotated[None, Depends(_one_at_a_time)]


class Login(Body):
    """A user's name and password."""

    name: Text
    password: Secret


class Invitation(Body):
    """The secret of a one-time link."""

    secret: Secret


class Acceptance(Invitation):
    """The password to set by a link. `name` counts only for the first administrator."""

    name: Name
    password: Secret


class PasswordChange(Body):
    """The present password and the new one."""

    password: Secret
    new_password: Secret


class Session(Record):
    """Who is logged in, and the token that each of their changes must carry."""

    name: str
    role: Role
    csrf_token: str


class Invited(Record):
    """Whose password a link sets."""

    name: str | None


@router.post("/session")
def log_in(request: Request, response: Response, node: TheNode, login: Login, _: OneAtATime) -> Session:
    """Log in, and set the session's cookie."""
    user = _verify(request, node, login.name, login.password, "The name or the password is wrong.")
    with node.ledger.write() as db:
        return open_session(db, request, response, user, "log-in")


@router.delete("/session", status_code=204)
def log_out(request: Request, response: Response, node: TheNode, who: Monitor) -> None:
    """End this session."""
    with audit.acting(request, who, "log-out") as db:
        accounts.close_session(db, credentials.session_secret(request))
    credentials.set_cookie(response, node, None)
    if node.settings.sign_on:
        credentials.set_cookie(response, node, "1", credentials.LOGGED_OUT, LOGGED_OUT_SECONDS)


@router.post("/session/password")
def change_password(
    request: Request, response: Response, node: TheNode, who: Monitor, change: PasswordChange, _: OneAtATime
) -> Session:
    """Change one's own password, and end one's other sessions."""
    if who.user_id is None:
        raise HTTPException(403, "A token has no password.")
    user = _verify(request, node, who.name, change.password, "The present password is wrong.")
    password_hash = accounts.hash_password(change.new_password)
    with node.ledger.write() as db:
        set_password(db, user.id, password_hash)
        return open_session(db, request, response, user, "change-password")


@router.post("/invitation")
def read_invitation(node: TheNode, invitation: Invitation) -> Invited:
    """Say whose password a link sets. The name is null if the link makes the first administrator."""
    with node.ledger.read() as db:
        user = accounts.invited_user(db, invitation.secret)
    return Invited(name=user.name if user else None)


@router.post("/invitation/accept")
def accept_invitation(
    request: Request, response: Response, node: TheNode, form: Acceptance, _: OneAtATime
) -> Session:
    """Set a password by a link, and log in."""
    read_invitation(node, form)  # before the cost of a hash
    password_hash = accounts.hash_password(form.password)
    with node.ledger.write() as db:
        user = accounts.accept(db, form.secret, form.name, password_hash)
        return open_session(db, request, response, user, "accept-invitation")


def _verify(request: Request, node: Node, name: str, password: str, if_wrong: str) -> User:
    address = address_of(request)
    with node.ledger.read() as db:
        wait, user = lockout.wait_seconds(db, name, address), accounts.user_named(db, name)
    actor = user.name if user else UNKNOWN
    if wait:
        record_refusal(request, actor, "blocked-login")
        text = f"Too many failed logins. Try again in {counted(math.ceil(wait / 60), 'minute')}."
        raise HTTPException(429, text, {"Retry-After": str(math.ceil(wait))})
    if accounts.is_password(user.password_hash if user else None, password) and user:
        return user
    with node.ledger.write() as db:
        lockout.count_failure(db, name, address)
        audit.record(db, request, actor, "failed-login")
    log.warning("failed login from %s", address, extra={"event": "failed-login"})
    raise HTTPException(403, if_wrong)


def open_session(
    db: Transaction, request: Request, response: Response, user: User, action: str, detail: str = ""
) -> Session:
    """Log a user in, in place of whoever was logged in on this browser."""
    accounts.close_session(db, credentials.session_secret(request))
    secret = accounts.open_session(db, user.id)
    lockout.reset(db, user.name, address_of(request))
    audit.record(db, request, user.name, action, detail=detail)
    credentials.set_cookie(response, request.app.state.node, secret)
    return Session.of(user, csrf_token=credentials.csrf_token(secret))
