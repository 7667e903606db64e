"""The tables of users, invitations, sessions, API tokens and failed logins. Secrets come here as hashes."""

from dataclasses import dataclass
from enum import StrEnum

from dicom_node.ledger.database import Transaction


class Role(StrEnum):
    """What a user or an API token may do."""

    ADMINISTRATOR = "administrator"
    READER = "reader"  # a radiologist, who reviews and signs
    READER_AND_ADMINISTRATOR = "reader-and-administrator"
    READ_ONLY = "read-only"
    MONITOR = "monitor"  # sees no patient data


ADMINISTERING_ROLES = (Role.ADMINISTRATOR, Role.READER_AND_ADMINISTRATOR)
TOKEN_ROLES = (Role.ADMINISTRATOR, Role.READ_ONLY, Role.MONITOR)  # a script signs no report


@dataclass(frozen=True)
class User:
    """A person who logs in through the provider `issuer` or, once an invitation has set one, by password."""

    id: int
    name: str
    full_name: str  # empty if `name` serves
    issuer: str | None
    role: Role
    password_hash: str | None
    created_at: float
    logged_in_at: float | None


@dataclass(frozen=True)
class Invitation:
    """A one-time link that sets a user's password or, without a user, makes the first administrator."""

    user_id: int | None


@dataclass(frozen=True)
class Token:
    """An API token, without its secret. One that the command line made has no owner."""

    id: int
    name: str
    role: Role
    created_at: float
    used_at: float | None
    owner_id: int | None
    owner: str | None
    expires_at: float | None  # each login of an owner from the provider moves it on


# The provider does not tell us when someone leaves, so their tokens last only while they keep logging in.
UNSEEN_OWNER_SECONDS = 30 * 86400

_TOKENS = f"""SELECT tokens.*, users.name AS owner,
                     CASE WHEN issuer NOT NULL THEN logged_in_at + {UNSEEN_OWNER_SECONDS} END AS expires_at
              FROM tokens LEFT JOIN users ON users.id = owner_id"""


def users(db: Transaction) -> list[User]:
    """Return all users, by name."""
    return db.records(User, "SELECT * FROM users ORDER BY name")


def find_user(db: Transaction, user_id: int) -> User | None:
    """Return the user with this number, if there is one."""
    return db.record(User, "SELECT * FROM users WHERE id = ?", user_id)


def user_of_provider(db: Transaction, issuer: str, subject: str) -> User | None:
    """Return the user whom an OpenID provider knows as `subject`, if they have been here."""
    return db.record(User, "SELECT * FROM users WHERE issuer = ? AND subject = ?", issuer, subject)


def has_administrator(db: Transaction) -> bool:
    """Tell whether any administrator can log in by password, and so without the provider."""
    sql = "SELECT 1 FROM users WHERE role IN (?, ?) AND password_hash NOT NULL"
    return bool(db.one(sql, *ADMINISTERING_ROLES))


def add_user(db: Transaction, name: str, role: Role, full_name: str = "") -> int:
    """Add a user without a password, and return their number."""
    return db.insert("users", name=name, full_name=full_name, role=role, created_at=db.now)


def link_to_provider(db: Transaction, user_id: int, issuer: str, subject: str) -> None:
    """Record who a new user is at an OpenID provider."""
    db.update("users", user_id, issuer=issuer, subject=subject)


def set_role(db: Transaction, user_id: int, role: Role) -> None:
    """Give a user another role."""
    db.update("users", user_id, role=role)


def set_full_name(db: Transaction, user_id: int, full_name: str) -> None:
    """Set the name under which a user signs."""
    db.update("users", user_id, full_name=full_name)


def set_password(db: Transaction, user_id: int, password_hash: str) -> None:
    """Set a user's password, and shut out whoever got in by the old one or could by a link."""
    db.update("users", user_id, password_hash=password_hash)
    db.run("DELETE FROM sessions WHERE user_id = ?", user_id)
    db.run("DELETE FROM invitations WHERE user_id = ?", user_id)


def delete_user(db: Transaction, user_id: int) -> None:
    """Delete a user, with their sessions, invitations and tokens."""
    db.run("DELETE FROM users WHERE id = ?", user_id)


def replace_invitation(db: Transaction, user_id: int | None, secret_hash: str, expires_at: float) -> None:
    """Add an invitation in place of any earlier one for the same user. Expired ones go too."""
    db.run("DELETE FROM invitations WHERE user_id IS ? OR expires_at <= ?", user_id, db.now)
    db.insert("invitations", secret_hash=secret_hash, user_id=user_id, expires_at=expires_at)


def find_invitation(db: Transaction, secret_hash: str) -> Invitation | None:
    """Return the invitation with this secret, unless it has expired."""
    sql = "SELECT user_id FROM invitations WHERE secret_hash = ? AND expires_at > ?"
    return db.record(Invitation, sql, secret_hash, db.now)


def delete_invitation(db: Transaction, secret_hash: str) -> None:
    """Delete an invitation that has been used."""
    db.run("DELETE FROM invitations WHERE secret_hash = ?", secret_hash)


def add_session(db: Transaction, user_id: int, secret_hash: str, expires_at: float) -> None:
    """Record a login. Expired sessions go."""
    db.run("DELETE FROM sessions WHERE expires_at <= ?", db.now)
    db.insert("sessions", secret_hash=secret_hash, user_id=user_id, expires_at=expires_at)
    db.update("users", user_id, logged_in_at=db.now)


def delete_session(db: Transaction, secret_hash: str) -> None:
    """Delete the session with this secret, if there is one."""
    db.run("DELETE FROM sessions WHERE secret_hash = ?", secret_hash)


def user_of_session(db: Transaction, secret_hash: str) -> User | None:
    """Return the user of the session with this secret, unless it has expired."""
    sql = "SELECT users.* FROM sessions JOIN users ON id = user_id WHERE secret_hash = ? AND expires_at > ?"
    return db.record(User, sql, secret_hash, db.now)


def tokens(db: Transaction) -> list[Token]:
    """Return all API tokens, by name."""
    return db.records(Token, f"{_TOKENS} ORDER BY tokens.name")


def find_token(db: Transaction, token_id: int) -> Token | None:
    """Return the token with this number, if there is one."""
    return db.record(Token, f"{_TOKENS} WHERE tokens.id = ?", token_id)


def token_with_secret(db: Transaction, secret_hash: str) -> Token | None:
    """Return the token with this secret, if there is one."""
    return db.record(Token, f"{_TOKENS} WHERE secret_hash = ?", secret_hash)


def add_token(db: Transaction, name: str, role: Role, secret_hash: str, owner_id: int | None) -> int:
    """Add a token, and return its number."""
    return db.insert(
        "tokens", name=name, role=role, secret_hash=secret_hash, owner_id=owner_id, created_at=db.now
    )


def record_token_use(db: Transaction, token_id: int) -> None:
    """Record that a token has just been used."""
    db.update("tokens", token_id, used_at=db.now)


def delete_token(db: Transaction, token_id: int) -> None:
    """Delete a token, which stops working at once."""
    db.run("DELETE FROM tokens WHERE id = ?", token_id)


def nth_latest_failed_login(
    db: Transaction, count: int, name_hash: str | None, address: str | None
) -> float | None:
    """Return the time of the `count`th latest failed login by this name and address. None matches any."""
    return db.value(
        """SELECT at FROM failed_logins WHERE (?1 IS NULL OR name_hash = ?1) AND (?2 IS NULL OR address = ?2)
           ORDER BY at DESC LIMIT 1 OFFSET ?3""",
        *(name_hash, address, count - 1),
    )


def add_failed_login(db: Transaction, name_hash: str, address: str, forget_before: float) -> None:
    """Record a failed login, and delete those that no longer count."""
    db.run("DELETE FROM failed_logins WHERE at < ?", forget_before)
    db.insert("failed_logins", name_hash=name_hash, address=address, at=db.now)


def delete_failed_logins(db: Transaction, name_hash: str, address: str) -> None:
    """Delete the failed logins of one name from one address."""
    db.run("DELETE FROM failed_logins WHERE name_hash = ? AND address = ?", name_hash, address)
