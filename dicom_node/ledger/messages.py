"""HL7 and FHIR messages. Each is one version of a report, made for one destination."""

import secrets
from dataclasses import dataclass
from enum import StrEnum

from dicom_node.ledger import deliveries
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import DeliveryState

_ID_BYTES = 10  # as 20 hexadecimal digits, which is all that HL7 2.5.1 allows a control ID


class ReportStatus(StrEnum):
    """What a message says of its report."""

    PRELIMINARY = "preliminary"  # no reader has signed it
    FINAL = "final"
    CORRECTED = "corrected"  # signed again, after a signed version may have arrived
    WITHDRAWN = "withdrawn"
    MISIDENTIFIED = "misidentified"  # it was sent under patient details that have since been corrected

    @property
    def is_verified(self) -> bool:
        """Whether a reader has signed this version."""
        return self in (ReportStatus.FINAL, ReportStatus.CORRECTED)

    @property
    def takes_back(self) -> bool:
        """Whether the report ends with this message."""
        return self in (ReportStatus.WITHDRAWN, ReportStatus.MISIDENTIFIED)


@dataclass(frozen=True)
class Message:
    """One message, with what has become of its delivery."""

    delivery_id: int
    control_id: str  # the same at every try
    report: str  # the number under which the destination files it, and every update of it
    status: ReportStatus
    issued_at: float
    result_id: int
    identity_id: int
    outdated: bool  # it carries patient details that have since been corrected
    state: DeliveryState
    may_have_arrived: bool


def new_number() -> str:
    """Make a report's number or a message's control ID, unique among all nodes."""
    return secrets.token_hex(_ID_BYTES)


def add(
    db: Transaction,
    destination: str,
    kind: str,
    *,
    result_id: int,
    identity_id: int,
    report: str,
    status: ReportStatus,
) -> int:
    """Put a new message in a destination's outbox, and return the delivery's number."""
    object_id = db.insert(
        "objects",
        result_id=result_id,
        kind=kind,
        uid=new_number(),
        series_uid="",
        sop_class="",
        identity_id=identity_id,
        takes_back=status.takes_back,
    )
    db.insert("messages", object_id=object_id, report=report, status=status, issued_at=db.now)
    return deliveries.add(db, object_id, destination)


def of_study(db: Transaction, study_id: int, destination: str, kind: str) -> list[Message]:
    """Return a study's messages for one destination, oldest first."""
    sql = """SELECT deliveries.id AS delivery_id, objects.uid AS control_id, report, messages.status,
                    issued_at, result_id, identity_id, outdated, deliveries.state, may_have_arrived
             FROM results JOIN objects ON result_id = results.id
             JOIN messages ON messages.object_id = objects.id
             JOIN deliveries ON deliveries.object_id = objects.id
             JOIN identities ON identities.id = identity_id
             WHERE results.study_id = ? AND destination = ? AND kind = ? ORDER BY deliveries.id"""
    return db.records(Message, sql, study_id, destination, kind)


def identity_of_result(db: Transaction, result_id: int) -> int:
    """Return the number of the identity under which a result was made."""
    return db.value("SELECT identity_id FROM objects WHERE result_id = ? ORDER BY id LIMIT 1", result_id)
