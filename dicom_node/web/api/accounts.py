"""Users, API tokens and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from dicom_node.admin import accounts, audit_trail
from dicom_node.admin.accounts import Token, User
from dicom_node.admin.record import Record
from dicom_node.admin.studies import Id
from dicom_node.ledger import accounts as stored
from dicom_node.ledger.accounts import Role
from dicom_node.ledger.database import Transaction
from dicom_node.web import audit
from dicom_node.web.api.body import Body, Name, OptionalName
from dicom_node.web.auth import grants
from dicom_node.web.auth.access import Administrator, TheNode

router = APIRouter(tags=["access"])

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Holder(Body):
    """The name and role of a new token."""

    name: Name
    role: Role


class NewUser(Holder):
    """A new user. `full_name` is what a signed report prints, if not `name`."""

    full_name: OptionalName = ""


class UserChange(Body):
    """What to change about a user. What is left out stays."""

    role: Role | None = None
    full_name: OptionalName | None = None


class Link(Record):
    """A user's number, and the one-time link that sets their password."""

    id: int
    link: str


class NewToken(Record):
    """A new token's number and its secret."""

    id: int
    token: str


@router.get("/users")
def list_users(node: TheNode, who: Administrator) -> list[User]:
    """List the users."""
    with node.ledger.read() as db:
        return accounts.users(db)


@router.post("/users", status_code=201)
def add_user(request: Request, node: TheNode, who: Administrator, user: NewUser) -> Link:
    """Add a user, who sets a password by following the link."""
    signing_as = f", signing as {user.full_name}" if user.full_name else ""
    with audit.acting(request, who, "add-user", detail=f"{user.name}, {user.role}{signing_as}") as db:
        user_id = accounts.add_user(db, user.name, user.role, user.full_name)
        return Link(id=user_id, link=node.settings.web.link(accounts.invite(db, user_id)))


@router.post("/users/{user_id}/invitation")
def invite_user(request: Request, node: TheNode, who: Administrator, user_id: Id) -> Link:
    """Make a link that sets a new password."""
    with node.ledger.write() as db:
        audit.record(db, request, who.name, "invite-user", detail=_local_user(db, user_id).name)
        return Link(id=user_id, link=node.settings.web.link(accounts.invite(db, user_id)))


@router.patch("/users/{user_id}", status_code=204)
def change_user(request: Request, node: TheNode, who: Administrator, user_id: Id, change: UserChange) -> None:
    """Change a user's role or full name. Their tokens that could do more than the new role are revoked."""
    with node.ledger.write() as db:
        user = _local_user(db, user_id)
        if change.role:
            grants.change_role(db, request, who.name, user, change.role)
        if change.full_name is not None:
            grants.change_full_name(db, request, who.name, user, change.full_name)


@router.delete("/users/{user_id}", status_code=204)
def remove_user(request: Request, node: TheNode, who: Administrator, user_id: Id) -> None:
    """Remove a user, end their sessions, and revoke their tokens."""
    with node.ledger.write() as db:
        grants.remove_user(db, request, who.name, user_or_404(db, user_id))


@router.get("/tokens")
def list_tokens(node: TheNode, who: Administrator) -> list[Token]:
    """List the API tokens, without their secrets."""
    with node.ledger.read() as db:
        return accounts.tokens(db)


@router.post("/tokens", status_code=201)
def add_token(request: Request, who: Administrator, token: Holder) -> NewToken:
    """Make an API token, which belongs to the caller. Its secret is in this answer, and nowhere else."""
    with audit.acting(request, who, "add-token", detail=f"{token.name}, {token.role}") as db:
        token_id, secret = accounts.add_token(db, token.name, token.role, who.owner_id)
    return NewToken(id=token_id, token=secret)


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(request: Request, node: TheNode, who: Administrator, token_id: Id) -> None:
    """Revoke an API token."""
    with node.ledger.write() as db:
        if not (token := stored.find_token(db, token_id)):
            raise HTTPException(404, f"There is no number {token_id} among the tokens.")
        audit.record(db, request, who.name, "revoke-token", detail=token.name)
        stored.delete_token(db, token_id)


@router.get("/audit")
def read_audit(
    request: Request, node: TheNode, who: Administrator, filters: Annotated[audit_trail.Filters, Query()]
) -> audit_trail.Trail:
    """List the audit trail, newest first."""
    with node.ledger.read() as db:
        trail = audit_trail.find(db, filters)
    audit.record_look(node.ledger, request, who, "view-audit", detail=filters.summary)
    return trail


@router.get("/audit.xlsx", response_class=Response)
def export_audit(
    request: Request, node: TheNode, who: Administrator, filters: Annotated[audit_trail.Filters, Query()]
) -> Response:
    """Download all the entries that match, as a spreadsheet."""
    with node.ledger.read() as db:
        entries = audit_trail.find_all(db, filters)
    workbook = audit_trail.spreadsheet(entries, filters)
    with audit.acting(request, who, "export-audit", detail=filters.summary):
        headers = {"Content-Disposition": 'attachment; filename="audit-trail.xlsx"'}
        return Response(workbook, media_type=XLSX, headers=headers)


def user_or_404(db: Transaction, user_id: int) -> stored.User:
    """Return the user that a URL names."""
    if not (user := stored.find_user(db, user_id)):
        raise HTTPException(404, f"There is no number {user_id} among the users.")
    return user


def _local_user(db: Transaction, user_id: int) -> stored.User:
    if (user := user_or_404(db, user_id)).issuer:
        raise HTTPException(409, f"{user.name} logs in through the provider, and is managed there.")
    return user
