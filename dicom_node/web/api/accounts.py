"""Users, API tokens and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request

from dicom_node.admin import accounts
from dicom_node.admin.accounts import Token, User
from dicom_node.admin.record import Record
from dicom_node.admin.studies import Id
from dicom_node.ledger import accounts as stored
from dicom_node.ledger.accounts import Role
from dicom_node.ledger.database import Transaction
from dicom_node.web import audit
from dicom_node.web.api.body import Body, Name
from dicom_node.web.auth.access import Administrator, TheNode

router = APIRouter(tags=["access"])


class Grant(Body):
    """The role to give."""

    role: Role


class Holder(Grant):
    """The name and role of a new user or token."""

    name: Name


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
def add_user(request: Request, node: TheNode, who: Administrator, user: Holder) -> Link:
    """Add a user, who sets a password by following the link."""
    with audit.acting(request, who, "add-user", detail=f"{user.name}, {user.role}") as db:
        user_id = accounts.add_user(db, user.name, user.role)
        return Link(id=user_id, link=node.settings.web.link(accounts.invite(db, user_id)))


@router.post("/users/{user_id}/invitation")
def invite_user(request: Request, node: TheNode, who: Administrator, user_id: Id) -> Link:
    """Make a link that sets a new password."""
    with node.ledger.write() as db:
        audit.record(db, request, who.name, "invite-user", detail=_user_name(db, user_id))
        return Link(id=user_id, link=node.settings.web.link(accounts.invite(db, user_id)))


@router.patch("/users/{user_id}", status_code=204)
def change_role(request: Request, node: TheNode, who: Administrator, user_id: Id, grant: Grant) -> None:
    """Give a user another role."""
    with node.ledger.write() as db:
        detail = f"{_user_name(db, user_id)}, {grant.role}"
        audit.record(db, request, who.name, "change-role", detail=detail)
        accounts.change_role(db, user_id, grant.role)


@router.delete("/users/{user_id}", status_code=204)
def remove_user(request: Request, node: TheNode, who: Administrator, user_id: Id) -> None:
    """Remove a user, and end their sessions."""
    with node.ledger.write() as db:
        audit.record(db, request, who.name, "remove-user", detail=_user_name(db, user_id))
        accounts.remove_user(db, user_id)


@router.get("/tokens")
def list_tokens(node: TheNode, who: Administrator) -> list[Token]:
    """List the API tokens, without their secrets."""
    with node.ledger.read() as db:
        return accounts.tokens(db)


@router.post("/tokens", status_code=201)
def add_token(request: Request, who: Administrator, token: Holder) -> NewToken:
    """Make an API token. Its secret is in this answer, and nowhere else."""
    with audit.acting(request, who, "add-token", detail=f"{token.name}, {token.role}") as db:
        token_id, secret = accounts.add_token(db, token.name, token.role)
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
    request: Request, node: TheNode, who: Administrator, filters: Annotated[audit.Filters, Query()]
) -> audit.Trail:
    """List the audit trail, newest first."""
    audit.record_look(node.ledger, request, who, "view-audit")
    with node.ledger.read() as db:
        return audit.trail(db, filters)


def _user_name(db: Transaction, user_id: int) -> str:
    if not (user := stored.find_user(db, user_id)):
        raise HTTPException(404, f"There is no number {user_id} among the users.")
    return user.name
