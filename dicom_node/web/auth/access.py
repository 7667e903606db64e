"""Who is calling, and what they may do."""

import base64
import hmac
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from dicom_node.ledger import studies
from dicom_node.ledger.audit import Access
from dicom_node.ledger.database import LedgerUnavailable
from dicom_node.node import Node

UNKNOWN = "(unknown)"  # in the audit trail, a caller who has not shown who they are


class Right(Enum):
    """One thing that a caller may do."""

    SEND = auto()  # STOW-RS
    READ = auto()  # QIDO-RS and WADO-RS
    WORK = auto()  # claim jobs
    LEASE = auto()  # read one study and its priors, and answer for its job
    MONITOR = auto()  # the status and the metrics, which hold no patient data
    VIEW = auto()  # studies, on the console and in the API
    REVIEW = auto()  # correct and sign results; only a person's session has it
    ADMINISTER = auto()


@dataclass(frozen=True)
class Principal:
    """An authenticated caller and their rights."""

    name: str
    rights: frozenset[Right]
    study_uids: frozenset[str] = frozenset()  # go with a lease
    user_id: int | None = None  # goes with a session
    full_name: str = ""  # goes with a session
    owner_id: int | None = None  # the user who answers for it: a session's own, or a token's owner


@dataclass(frozen=True)
class Signer:
    """A person who may review and sign."""

    user_id: int  # is never given to another person
    name: str  # of their account, as the audit trail has it
    full_name: str  # as a report prints it, such as "Rossi, Maria"


Authenticator = Callable[[Request], Principal | None]


async def _node(request: Request) -> Node:
    return request.app.state.node


TheNode = Annotated[Node, Depends(_node)]


def needs(*rights: Right) -> Any:
    """Make a FastAPI dependency that gives the caller, who must have one of these rights."""

    def caller(request: Request) -> Principal:
        authenticators: Sequence[Authenticator] = request.app.state.authenticators
        principal = next(filter(None, (authenticate(request) for authenticate in authenticators)), None)
        if principal is None:
            if secret_of(request) and not request.url.path.startswith("/work/"):
                record_refusal(request, UNKNOWN, "refused", "a token that is wrong or has ended")
            challenge = "Basic" if request.url.path.startswith("/dicom-web") else "Bearer"
            raise HTTPException(
                401, "Credentials are needed.", {"WWW-Authenticate": f'{challenge} realm="Pulmonode"'}
            )
        if principal.rights.isdisjoint(rights):
            record_refusal(request, principal.name, "refused", _route_of(request))
            raise HTTPException(403, "These credentials do not allow that.")
        return principal

    return Depends(caller)


Monitor = Annotated[Principal, needs(Right.MONITOR)]
Viewer = Annotated[Principal, needs(Right.VIEW)]
Administrator = Annotated[Principal, needs(Right.ADMINISTER)]


def _signer(who: Annotated[Principal, needs(Right.REVIEW)]) -> Signer:
    assert who.user_id is not None  # no token has the right
    return Signer(who.user_id, who.name, who.full_name or who.name)


Reader = Annotated[Signer, Depends(_signer)]


def address_of(request: Request) -> str:
    """Return the IP address that a request came from; it is empty on the unix socket."""
    return request.client.host if request.client else ""


def record_refusal(request: Request, actor: str, action: str, detail: str = "") -> None:
    """Enter in the audit trail that a request was turned away, with the study that it was about."""
    ledger, named = request.app.state.node.ledger, request.path_params
    study = None
    with suppress(LedgerUnavailable):  # the answer is a refusal all the same
        if actor != UNKNOWN:  # or a stranger could fill the trail with different entries
            with ledger.read() as db:
                if re.fullmatch(r"[0-9]{1,18}", named.get("study_id", "")):
                    study = studies.find(db, int(named["study_id"]))
                elif "study_uid" in named:
                    study = studies.with_uid(db, named["study_uid"])
        access = Access(actor, address_of(request), action, study.uid if study else None, detail)
        request.app.state.looks.record(ledger, access)


def _route_of(request: Request) -> str:
    """Name a request by its method and route. The values in its URL are the caller's own words."""
    return f"{request.method} {request.scope['route'].path}"


def secret_of(request: Request) -> str:
    """Return the request's bearer token, or the password of its basic credentials."""
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""
    return credentials.strip() if scheme.lower() == "bearer" else ""


def by_settings(node: Node) -> Authenticator:
    """Make the authenticator for the workers' token and for `web.clients`."""
    workers = Principal("worker", frozenset({Right.WORK}))
    known = [(node.data_directory.worker_token(), workers)]
    if node.settings.worker.token:
        known.append((node.settings.worker.token.get_secret_value(), workers))
    for client in node.settings.web.clients:
        rights = frozenset({Right.SEND, Right.READ} if client.read else {Right.SEND})
        known.append((client.token.get_secret_value(), Principal(client.name, rights)))

    def authenticate(request: Request) -> Principal | None:
        given = secret_of(request).encode()
        return next((who for token, who in known if hmac.compare_digest(token.encode(), given)), None)

    return authenticate


def by_lease(node: Node) -> Authenticator:
    """Make the authenticator for a worker's lease, which opens one study and its priors."""

    def authenticate(request: Request) -> Principal | None:
        uids = node.leases.studies_of(secret) if (secret := secret_of(request)) else None
        return Principal("worker", frozenset({Right.LEASE}), uids) if uids else None

    return authenticate
