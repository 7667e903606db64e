"""Users, API tokens and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from dicom_node.admin import accounts
from dicom_node.admin.accounts import Role, Token, User
from dicom_node.admin.record import Record
from dicom_node.admin.studies import Id
from dicom_node.web import audit
from dicom_node.web.api.body import Body, Name
from dicom_node.web.auth.access import Administrator, TheNode, row_or_404

router = APIRouter(tags=["access"])


class Grant(Body):
    role: Role


class Holder(Grant):
    name: Name


class Link(Record):
    id: int
    link: str


class NewToken(Record):
    id: int
    token: str


@router.get("/users")
def list_users(node: TheNode, who: Administrator) -> list[User]:
    with node.ledger.read() as db:
        return accounts.users(db)


@router.post("/users", status_code=201)
def add_user(request: Request, node: TheNode, who: Administrator, user: Holder) -> Link:
    """The user sets a password by following the link."""
    with audit.acting(request, who, "add-user", detail=f"{user.name}, {user.role}") as db:
        user_id = accounts.add_user(db, user.name, user.role)
        return Link(id=user_id, link=node.settings.web.link(accounts.invite(db, user_id)))


@router.post("/users/{user_id}/invitation")
def invite_user(request: Request, node: TheNode, who: Administrator, user_id: Id) -> Link:
    """A link that sets a new password."""
    with node.ledger.write() as db:
        audit.record(db, request, who.name, "invite-user", detail=row_or_404(db, "users", user_id)["name"])
        return Link(id=user_id, link=node.settings.web.link(accounts.invite(db, user_id)))


@router.patch("/users/{user_id}", status_code=204)
def change_role(request: Request, node: TheNode, who: Administrator, user_id: Id, grant: Grant) -> None:
    with node.ledger.write() as db:
        detail = f"{row_or_404(db, 'users', user_id)['name']}, {grant.role}"
        audit.record(db, request, who.name, "change-role", detail=detail)
        accounts.change_role(db, user_id, grant.role)


@router.delete("/users/{user_id}", status_code=204)
def remove_user(request: Request, node: TheNode, who: Administrator, user_id: Id) -> None:
    with node.ledger.write() as db:
        audit.record(db, request, who.name, "remove-user", detail=row_or_404(db, "users", user_id)["name"])
        accounts.remove_user(db, user_id)


@router.get("/tokens")
def list_tokens(node: TheNode, who: Administrator) -> list[Token]:
    with node.ledger.read() as db:
        return accounts.tokens(db)


@router.post("/tokens", status_code=201)
def add_token(request: Request, who: Administrator, token: Holder) -> NewToken:
    """The token is in this answer, and nowhere else."""
    with audit.acting(request, who, "add-token", detail=f"{token.name}, {token.role}") as db:
        token_id, secret = accounts.add_token(db, token.name, token.role)
    return NewToken(id=token_id, token=secret)


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(request: Request, node: TheNode, who: Administrator, token_id: Id) -> None:
    with node.ledger.write() as db:
        audit.record(db, request, who.name, "revoke-token", detail=row_or_404(db, "tokens", token_id)["name"])
        db.run("DELETE FROM tokens WHERE id = ?", token_id)


@router.get("/audit")
def read_audit(
    request: Request, node: TheNode, who: Administrator, filters: Annotated[audit.Filters, Query()]
) -> audit.Trail:
    """Newest first."""
    audit.record_look(node.ledger, request, who, "view-audit")
    with node.ledger.read() as db:
        return audit.trail(db, filters)
