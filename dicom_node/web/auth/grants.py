"""Changes to what a user may do. Each is audited, and takes with it the tokens that it no longer covers."""

from fastapi import Request

from dicom_node.admin import accounts
from dicom_node.ledger import accounts as stored
from dicom_node.ledger.accounts import Role, User
from dicom_node.ledger.database import Transaction
from dicom_node.web import audit
from dicom_node.web.auth.access import Right
from dicom_node.web.auth.credentials import RIGHTS


def change_role(db: Transaction, request: Request, actor: str, user: User, role: Role) -> None:
    """Give a user a role, if it is not theirs already."""
    if role is not user.role:
        accounts.change_role(db, user.id, role)
        audit.record(db, request, actor, "change-role", detail=f"{user.name}, {role}")
        _revoke_tokens_beyond(db, request, actor, user, RIGHTS[role])


def change_full_name(db: Transaction, request: Request, actor: str, user: User, full_name: str) -> None:
    """Set the name under which a user signs, if it is not that already."""
    if full_name != user.full_name:
        stored.set_full_name(db, user.id, full_name)
        detail = f"{user.name}, signing as {full_name or user.name}"
        audit.record(db, request, actor, "change-name", detail=detail)


def remove_user(db: Transaction, request: Request, actor: str, user: User) -> None:
    """Remove a user, with their sessions and their tokens."""
    audit.record(db, request, actor, "remove-user", detail=user.name)
    _revoke_tokens_beyond(db, request, actor, user, frozenset())
    accounts.remove_user(db, user.id)


def _revoke_tokens_beyond(
    db: Transaction, request: Request, actor: str, owner: User, rights: frozenset[Right]
) -> None:
    for token in stored.tokens(db):
        if token.owner_id == owner.id and not RIGHTS[token.role] <= rights:
            detail = f"{token.name}, with the rights of {owner.name}"
            audit.record(db, request, actor, "revoke-token", detail=detail)
            stored.delete_token(db, token.id)
