"""The systems that have called the node: when each was last let in, and when and why it was last not."""

from dataclasses import astuple, dataclass
from enum import StrEnum

from dicom_node.ledger.database import Transaction

MAX_CALLERS = 200  # of those that have been let in, and as many again of those that never were

_LAST_CALL = "max(coalesce(accepted_at, 0), coalesce(rejected_at, 0))"
_ONE = "(protocol, name, address) = (?, ?, ?)"


class Protocol(StrEnum):
    """How a caller sends its images."""

    DICOM = "DICOM"
    DICOMWEB = "DICOMweb"


class Rejection(StrEnum):
    """Why a caller got no association that it could use."""

    NOT_LISTED = "not-listed"
    WRONG_CALLED_TITLE = "wrong-called-title"
    AT_LIMIT = "at-limit"
    NO_COMMON_CONTEXT = "no-common-context"
    WITHOUT_TLS = "without-tls"
    WITH_TLS = "with-tls"
    TLS_FAILED = "tls-failed"


@dataclass(frozen=True)
class CallerKey:
    """What tells one caller from another. Behind NAT, several have the same address."""

    protocol: Protocol
    name: str  # an AE title or a credential's name; empty if it did not get as far as giving one
    address: str

    def __str__(self) -> str:
        return f"{self.name} at {self.address}" if self.name else self.address


@dataclass(frozen=True)
class Caller(CallerKey):
    """What was last seen of one caller."""

    accepted_at: float | None
    rejected_at: float | None
    rejection: Rejection | None
    detail: str

    @property
    def is_turned_away(self) -> bool:
        """Whether its last call was rejected."""
        return (self.rejected_at or 0) > (self.accepted_at or 0)


def every_caller(db: Transaction) -> list[Caller]:
    """Return the callers, by name."""
    return db.records(Caller, "SELECT * FROM callers ORDER BY name, address")


def record_accepted(db: Transaction, caller: CallerKey) -> None:
    """Record that a caller has been let in. That ends the record of nameless calls from its address."""
    db.run(f"DELETE FROM callers WHERE {_ONE}", caller.protocol, "", caller.address)
    _add(db, caller)
    sql = f"UPDATE callers SET accepted_at = max(?, coalesce(rejected_at, 0)) WHERE {_ONE}"
    db.run(sql, db.now, *astuple(caller))


def record_rejected(db: Transaction, caller: CallerKey, rejection: Rejection, detail: str) -> None:
    """Record that a caller has been turned away. That is its last call, even if the clock was set back."""
    _add(db, caller)
    sql = f"""UPDATE callers SET rejected_at = max(?, coalesce(accepted_at, 0) + 0.001),
              rejection = ?, detail = ? WHERE {_ONE}"""
    db.run(sql, db.now, rejection, detail, *astuple(caller))


def _add(db: Transaction, caller: CallerKey) -> None:
    """Enter a caller if it is new, and make room. Strangers cannot push out those that have been let in."""
    if db.one(f"SELECT 1 FROM callers WHERE {_ONE}", *astuple(caller)):
        return
    for group in "accepted_at IS NULL", "accepted_at NOT NULL":
        db.run(
            f"""DELETE FROM callers WHERE (protocol, name, address) IN (
                    SELECT protocol, name, address FROM callers WHERE {group}
                    ORDER BY {_LAST_CALL} DESC LIMIT -1 OFFSET ?)""",
            MAX_CALLERS - 1,
        )
    db.run("INSERT INTO callers (protocol, name, address) VALUES (?, ?, ?)", *astuple(caller))
