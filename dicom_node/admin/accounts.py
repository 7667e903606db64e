"""Users, their sessions, API tokens, and the one-time links by which a password is set.

The ledger holds none of these secrets, only their hashes.
"""

import hashlib
import secrets
import unicodedata
from datetime import datetime
from enum import StrEnum

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from dicom_node.admin.record import Record
from dicom_node.config.settings import Settings
from dicom_node.ledger.database import Ledger, Row, Transaction
from dicom_node.schedule.actions import NotPossible

MIN_PASSWORD_LENGTH = 12
SESSION_SECONDS = 12 * 3600  # a shift
INVITATION_SECONDS = 24 * 3600
TOKEN_PREFIX = "pnt_"  # so that a scanner for leaked secrets can know one

_hasher = PasswordHasher(time_cost=3, memory_cost=19 * 1024, parallelism=1)  # Argon2id, with 19 MiB


class Role(StrEnum):
    ADMINISTRATOR = "administrator"
    READ_ONLY = "read-only"
    MONITOR = "monitor"  # sees no patient data


class User(Record):
    id: int
    name: str
    role: Role
    has_password: bool
    created_at: datetime
    logged_in_at: datetime | None


class Token(Record):
    id: int
    name: str
    role: Role
    created_at: datetime
    used_at: datetime | None


def digest(secret: str) -> str:
    """Enough for a secret that we made at random; a password needs `hash_password`."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def hash_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise NotPossible(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
    return _hasher.hash(_typed(password))


def is_password(password_hash: str | None, password: str) -> bool:
    """Takes as long without a hash, so that the time does not tell which names exist."""
    if password_hash is None:
        _hasher.hash(_typed(password))
        return False
    try:
        return _hasher.verify(password_hash, _typed(password))
    except VerificationError:
        return False


def _typed(password: str) -> str:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password)


def users(db: Transaction) -> list[User]:
    return User.each(db.all("SELECT *, password_hash IS NOT NULL AS has_password FROM users ORDER BY name"))


def user_named(db: Transaction, name: str) -> Row | None:
    return db.one("SELECT * FROM users WHERE name = ?", name)


def add_user(db: Transaction, name: str, role: Role) -> int:
    """The user cannot log in before an invitation has set a password."""
    if user_named(db, name):
        raise NotPossible(f"There is already a user named {name}.")
    return db.insert("users", name=name, role=role, created_at=db.now)


def change_role(db: Transaction, user_id: int, role: Role) -> None:
    had_administrator = _has_administrator(db)
    db.update("users", user_id, role=role)
    _keep_an_administrator(db, had_administrator)


def remove_user(db: Transaction, user_id: int) -> None:
    had_administrator = _has_administrator(db)
    db.run("DELETE FROM users WHERE id = ?", user_id)
    _keep_an_administrator(db, had_administrator)


def _has_administrator(db: Transaction) -> bool:
    return bool(db.one("SELECT 1 FROM users WHERE role = ? AND password_hash NOT NULL", Role.ADMINISTRATOR))


def _keep_an_administrator(db: Transaction, had_one: bool) -> None:
    if had_one and not _has_administrator(db):
        raise NotPossible("This is the only administrator who can log in. Add another first.")


def set_password(db: Transaction, user_id: int, password_hash: str) -> None:
    """Whoever got in by the old password, or could by a link, is shut out."""
    db.update("users", user_id, password_hash=password_hash)
    db.run("DELETE FROM sessions WHERE user_id = ?", user_id)
    db.run("DELETE FROM invitations WHERE user_id = ?", user_id)


def invite(db: Transaction, user_id: int | None) -> str:
    """The path of a link that sets this user's password; without a user, it makes the first administrator.

    The secret is the fragment, which a browser sends to no proxy and no log.
    """
    secret = secrets.token_urlsafe(32)
    db.run("DELETE FROM invitations WHERE user_id IS ? OR expires_at <= ?", user_id, db.now)
    expires_at = db.now + INVITATION_SECONDS
    db.insert("invitations", secret_hash=digest(secret), user_id=user_id, expires_at=expires_at)
    return f"/welcome#{secret}"


def first_run_link(ledger: Ledger, settings: Settings) -> str | None:
    with ledger.write() as db:
        return None if _has_administrator(db) else settings.web.link(invite(db, None))


def invited_user(db: Transaction, secret: str) -> Row | None:
    """None if the link makes the first administrator."""
    sql = "SELECT user_id FROM invitations WHERE secret_hash = ? AND expires_at > ?"
    invitation = db.one(sql, digest(secret), db.now)
    if not invitation or (invitation["user_id"] is None and _has_administrator(db)):
        raise NotPossible("This link has been used, or has expired. An administrator can make a new one.")
    return db.get("users", invitation["user_id"]) if invitation["user_id"] else None


def accept(db: Transaction, secret: str, name: str, password_hash: str) -> Row:
    """`name` counts only for the first administrator."""
    invited = invited_user(db, secret)
    user_id = invited["id"] if invited else add_user(db, name, Role.ADMINISTRATOR)
    db.run("DELETE FROM invitations WHERE secret_hash = ?", digest(secret))
    set_password(db, user_id, password_hash)
    return db.get("users", user_id)


def open_session(db: Transaction, user_id: int) -> str:
    secret = secrets.token_urlsafe(32)
    db.run("DELETE FROM sessions WHERE expires_at <= ?", db.now)
    db.insert("sessions", secret_hash=digest(secret), user_id=user_id, expires_at=db.now + SESSION_SECONDS)
    db.update("users", user_id, logged_in_at=db.now)
    return secret


def close_session(db: Transaction, secret: str) -> None:
    db.run("DELETE FROM sessions WHERE secret_hash = ?", digest(secret))


def user_of_session(db: Transaction, secret: str) -> Row | None:
    return db.one(
        "SELECT users.* FROM sessions JOIN users ON id = user_id WHERE secret_hash = ? AND expires_at > ?",
        digest(secret),
        db.now,
    )


def tokens(db: Transaction) -> list[Token]:
    return Token.each(db.all("SELECT * FROM tokens ORDER BY name"))


def add_token(db: Transaction, name: str, role: Role) -> tuple[int, str]:
    if db.one("SELECT 1 FROM tokens WHERE name = ?", name):
        raise NotPossible(f"There is already a token named {name}.")
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    return db.insert("tokens", name=name, role=role, secret_hash=digest(secret), created_at=db.now), secret


def token_of(db: Transaction, secret: str) -> Row | None:
    return db.one("SELECT * FROM tokens WHERE secret_hash = ?", digest(secret))
