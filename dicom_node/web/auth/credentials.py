"""The credentials of people and of their scripts: session cookies, API tokens, and the command line's own."""

import hmac
import secrets
from contextlib import suppress

from fastapi import HTTPException, Request, Response

from dicom_node.admin.accounts import TOKEN_PREFIX, digest
from dicom_node.ledger import accounts
from dicom_node.ledger.accounts import Role
from dicom_node.ledger.database import LedgerUnavailable
from dicom_node.node import Node
from dicom_node.web.auth.access import Authenticator, Principal, Right, secret_of

CSRF_HEADER = "X-CSRF-Token"
SIGN_ON_PATH = "/sign-on"  # every cookie but the session's is for these routes alone
LOGGED_OUT = "logged-out"  # a cookie that makes the provider ask who the next person is
TOKEN_USE_SECONDS = 60  # how exactly a token's last use is recorded

_TO_VIEW = frozenset({Right.MONITOR, Right.VIEW, Right.READ})
_TO_ADMINISTER = _TO_VIEW | {Right.SEND, Right.ADMINISTER}
RIGHTS = {
    Role.MONITOR: frozenset({Right.MONITOR}),
    Role.READ_ONLY: _TO_VIEW,
    Role.READER: _TO_VIEW | {Right.REVIEW},
    Role.ADMINISTRATOR: _TO_ADMINISTER,  # running the node qualifies nobody to sign a report
    Role.READER_AND_ADMINISTRATOR: _TO_ADMINISTER | {Right.REVIEW},
}


def cookie(request: Request, purpose: str = "") -> str:
    """Return the value of one of our cookies, or an empty string. The session's has no `purpose`."""
    return request.cookies.get(_cookie_name(request.app.state.node, purpose), "")


def session_secret(request: Request) -> str:
    """Return the secret in the request's session cookie, or an empty string."""
    return cookie(request)


def csrf_token(secret: str) -> str:
    """Derive the token that a page must send with each change, to show that it is our own page."""
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()


def set_cookie(
    response: Response, node: Node, value: str | None, purpose: str = "", seconds: int | None = None
) -> None:
    """Set a cookie, by default the session's, which ends with the browser; or, without a value, delete it."""
    web = node.settings.web
    response.set_cookie(
        _cookie_name(node, purpose),
        value or "",
        max_age=seconds if value else 0,
        path=SIGN_ON_PATH if purpose else "/",
        secure=bool(web.tls) or web.link("/").startswith("https:"),
        httponly=True,
        samesite="lax",
    )


def _cookie_name(node: Node, purpose: str) -> str:
    """Name a cookie after the port, since a browser shares cookies between the ports of a machine."""
    return f"pulmonode-{node.settings.web.port}-{purpose}".rstrip("-")


def by_session(node: Node) -> Authenticator:
    """Make the authenticator for session cookies. It demands the CSRF token for all but GET."""

    def authenticate(request: Request) -> Principal | None:
        if not (secret := session_secret(request)):
            return None
        with node.ledger.read() as db:
            user = accounts.user_of_session(db, digest(secret))
        if not user:
            return None
        given = request.headers.get(CSRF_HEADER, "").encode()
        if request.method != "GET" and not hmac.compare_digest(given, csrf_token(secret).encode()):
            raise HTTPException(403, f"The {CSRF_HEADER} header is missing or out of date. Reload the page.")
        return Principal(
            user.name, RIGHTS[user.role], user_id=user.id, full_name=user.full_name, owner_id=user.id
        )

    return authenticate


def by_token(node: Node) -> Authenticator:
    """Make the authenticator for API tokens."""

    def authenticate(request: Request) -> Principal | None:
        if not (secret := secret_of(request)).startswith(TOKEN_PREFIX):
            return None
        with node.ledger.read() as db:
            token = accounts.token_with_secret(db, digest(secret))
        if not token or (token.expires_at and token.expires_at <= db.now):
            return None
        if db.now - (token.used_at or 0) >= TOKEN_USE_SECONDS:
            # A full disk must not silence the metrics that would tell of it.
            with suppress(LedgerUnavailable), node.ledger.write() as db:
                accounts.record_token_use(db, token.id)
        return Principal(f"token:{token.name}", RIGHTS[token.role], owner_id=token.owner_id)

    return authenticate


def by_command_line(node: Node) -> Authenticator:
    """Make the authenticator for commands such as `pulmonode status`, and write its token.

    Whoever can read the data folder holds everything already. Each start makes a new token.
    """
    token = secrets.token_urlsafe(32)
    node.data_directory.command_token.touch(mode=0o600)
    node.data_directory.command_token.write_text(token)
    owner = Principal("(command line)", RIGHTS[Role.ADMINISTRATOR])
    return lambda request: owner if hmac.compare_digest(secret_of(request).encode(), token.encode()) else None
