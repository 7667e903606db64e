"""Users, their sessions, API tokens, and the one-time links by which a password is set.

The ledger holds none of these secrets, only their hashes.
"""

import hashlib
import secrets
import unicodedata
from datetime import datetime

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import Field

from dicom_node.admin import names
from dicom_node.admin.record import Record
from dicom_node.config.settings import Settings
from dicom_node.ledger import accounts as stored
from dicom_node.ledger.accounts import TOKEN_ROLES, Role
from dicom_node.ledger.database import Ledger, Transaction
from dicom_node.schedule.actions import NotPossible

MIN_PASSWORD_LENGTH = 12
SESSION_SECONDS = 12 * 3600  # a shift
INVITATION_SECONDS = 24 * 3600
TOKEN_PREFIX = "pnt_"  # so that a scanner for leaked secrets can know one

SIGNING_ROLES = (Role.READER, Role.READER_AND_ADMINISTRATOR)
ROLE_NAMES = {
    Role.ADMINISTRATOR: "Administrator",
    Role.READER: "Reader",
    Role.READER_AND_ADMINISTRATOR: "Reader and administrator",
    Role.READ_ONLY: "Read-only",
    Role.MONITOR: "Monitor",
}

_hasher = PasswordHasher(time_cost=3, memory_cost=19 * 1024, parallelism=1)  # Argon2id, with 19 MiB


class User(Record):
    """A person who uses the console."""

    id: int
    name: str
    full_name: str = Field(description="The name that a signed report prints, if it is not `name`.")
    role: Role
    has_password: bool
    issuer: str | None = Field(description="The OpenID provider; null for a local account.")
    created_at: datetime
    logged_in_at: datetime | None


class Token(Record):
    """An API token, without its secret."""

    id: int
    name: str
    role: Role
    created_at: datetime
    used_at: datetime | None
    owner_id: int | None
    owner: str | None = Field(description="The user with whose rights it ends.")
    expires_at: datetime | None = Field(description="Set if the owner comes from the provider.")


def digest(secret: str) -> str:
    """Hash a secret that we made at random. A password needs `hash_password`."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def hash_password(password: str) -> str:
    """Hash a new password. Raises `NotPossible` if it is too short."""
    if len(password) < MIN_PASSWORD_LENGTH:
        raise NotPossible(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
    return _hasher.hash(_normalised(password))


def is_password(password_hash: str | None, password: str) -> bool:
    """Check a password. It takes as long without a hash, so that the time does not tell which names exist."""
    if password_hash is None:
        _hasher.hash(_normalised(password))
        return False
    try:
        return _hasher.verify(password_hash, _normalised(password))
    except VerificationError:
        return False


def _normalised(password: str) -> str:
    """Normalise a password, since keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password)


def users(db: Transaction) -> list[User]:
    """List the users, by name."""
    return [User.of(user, has_password=user.password_hash is not None) for user in stored.users(db)]


def user_named(db: Transaction, name: str) -> stored.User | None:
    """Return the user with this name, in any case and from any keyboard. The very same spelling wins."""
    alike = [user for user in stored.users(db) if names.folded(user.name) == names.folded(name)]
    return min(alike, key=lambda user: user.name != name, default=None)


def add_user(db: Transaction, name: str, role: Role, full_name: str = "") -> int:
    """Add a user and return their number. They cannot log in before an invitation has set a password."""
    if user_named(db, name):
        raise NotPossible(f"There is already a user named {name}.")
    return stored.add_user(db, name, role, full_name)


def change_role(db: Transaction, user_id: int, role: Role) -> None:
    """Give a user another role, unless that would leave no administrator."""
    had_administrator = stored.has_administrator(db)
    stored.set_role(db, user_id, role)
    _keep_an_administrator(db, had_administrator)


def remove_user(db: Transaction, user_id: int) -> None:
    """Remove a user, unless that would leave no administrator."""
    had_administrator = stored.has_administrator(db)
    stored.delete_user(db, user_id)
    _keep_an_administrator(db, had_administrator)


def _keep_an_administrator(db: Transaction, had_one: bool) -> None:
    if had_one and not stored.has_administrator(db):
        raise NotPossible("This is the only administrator with a password. Add another first.")


def invite(db: Transaction, user_id: int | None) -> str:
    """Return the path of a new link that sets a user's password, or else makes the first administrator.

    The secret is the fragment, which a browser sends to no proxy and no log.
    """
    secret = secrets.token_urlsafe(32)
    stored.replace_invitation(db, user_id, digest(secret), db.now + INVITATION_SECONDS)
    return f"/welcome#{secret}"


def first_run_link(ledger: Ledger, settings: Settings) -> str | None:
    """Return a new link that makes the first administrator, or None if there is one already."""
    with ledger.write() as db:
        return None if stored.has_administrator(db) else settings.web.link(invite(db, None))


def invited_user(db: Transaction, secret: str) -> stored.User | None:
    """Return the user whose password a link sets, or None if it makes the first administrator."""
    invitation = stored.find_invitation(db, digest(secret))
    if not invitation and not stored.has_administrator(db):
        raise NotPossible(
            "This link does not work, and there is no administrator yet. Each start of the node logs a new "
            "link in place of the last. Take the newest, or run “pulmonode invite NAME” on the node."
        )
    if not invitation or (invitation.user_id is None and stored.has_administrator(db)):
        raise NotPossible(
            "This link has been used or replaced, has expired, or was not copied whole. "
            "Log in, or ask an administrator for a new one."
        )
    return stored.find_user(db, invitation.user_id) if invitation.user_id else None


def accept(db: Transaction, secret: str, name: str, password_hash: str) -> stored.User:
    """Use up a link to set a password, and return the user. `name` counts only for the first one."""
    invited = invited_user(db, secret)
    user_id = invited.id if invited else add_user(db, name, Role.ADMINISTRATOR)
    stored.delete_invitation(db, digest(secret))
    stored.set_password(db, user_id, password_hash)
    user = stored.find_user(db, user_id)
    assert user
    return user


def open_session(db: Transaction, user_id: int) -> str:
    """Log a user in, and return the secret for the session's cookie."""
    secret = secrets.token_urlsafe(32)
    stored.add_session(db, user_id, digest(secret), db.now + SESSION_SECONDS)
    return secret


def close_session(db: Transaction, secret: str) -> None:
    """End the session whose cookie holds this secret."""
    stored.delete_session(db, digest(secret))


def tokens(db: Transaction) -> list[Token]:
    """List the API tokens, by name."""
    return Token.each(stored.tokens(db))


def add_token(db: Transaction, name: str, role: Role, owner_id: int | None = None) -> tuple[int, str]:
    """Make an API token, and return its number and its secret."""
    if role not in TOKEN_ROLES:
        raise NotPossible("A token cannot be a reader: only a person can review and sign.")
    if any(names.folded(token.name) == names.folded(name) for token in stored.tokens(db)):
        raise NotPossible(f"There is already a token named {name}.")
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    return stored.add_token(db, name, role, digest(secret), owner_id), secret
