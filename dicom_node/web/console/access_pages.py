"""The pages for logging in, for users and tokens, and for the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from dicom_node.admin import audit_trail
from dicom_node.admin.studies import Id
from dicom_node.web.api import accounts
from dicom_node.web.auth.access import Administrator, Monitor, TheNode
from dicom_node.web.auth.sign_on import HOME, own_page
from dicom_node.web.console.render import render

router = APIRouter(include_in_schema=False)


@router.get("/login")
def login(request: Request, page: Annotated[str, Query(alias="next")] = HOME) -> Response:
    """Show the ways to log in, which lead on to the page that was asked for."""
    return render(request, "login", wanted=own_page(page), failure=None)


@router.get("/welcome")
def welcome(request: Request) -> Response:
    """Show the form that accepts an invitation."""
    return render(request, "welcome")


@router.get("/access")
def access(request: Request, node: TheNode, who: Administrator) -> Response:
    """Show the users and the API tokens."""
    users, tokens = accounts.list_users(node, who), accounts.list_tokens(node, who)
    return render(request, "access", who, users=users, tokens=tokens)


@router.get("/access/{user_id}")
def user(request: Request, node: TheNode, who: Administrator, user_id: Id) -> Response:
    """Show the form that changes a user's role and full name."""
    with node.ledger.read() as db:
        found = accounts.user_or_404(db, user_id)
    tokens = [token for token in accounts.list_tokens(node, who) if token.owner_id == user_id]
    return render(request, "user", who, user=found, tokens=tokens)


@router.get("/audit")
def audit(
    request: Request, node: TheNode, who: Administrator, filters: Annotated[audit_trail.Filters, Query()]
) -> Response:
    """Show who saw and did what."""
    trail = accounts.read_audit(request, node, who, filters)
    return render(request, "audit", who, filters=filters, trail=trail)


# The API's own route, at an address where a refusal is a page.
router.add_api_route("/audit.xlsx", accounts.export_audit)


@router.get("/account")
def account(request: Request, node: TheNode, who: Monitor) -> Response:
    """Show one's own account, and the form that changes its password."""
    with node.ledger.read() as db:
        found = accounts.user_or_404(db, who.user_id) if who.user_id else None
    return render(request, "account", who, user=found)
