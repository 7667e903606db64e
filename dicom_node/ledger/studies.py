"""The `studies` table. `transitions` changes a study's state, and `study_lists` finds many at once."""

from dataclasses import asdict, astuple, dataclass
from typing import Any, Self

from dicom_node.ledger import alarms
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.search import search_text
from dicom_node.ledger.states import StudyState
from worker.protocol.findings import AnalysisStatus


@dataclass(frozen=True)
class StudyAttributes:
    """What a study's images say of it and of its patient."""

    uid: str
    patient_id: str
    patient_name: str
    accession: str
    description: str
    study_date: str  # YYYYMMDD, or empty
    study_time: str


@dataclass(frozen=True)
class Study(StudyAttributes):
    """One study, and how far it has come."""

    id: int
    caller: str  # who sent the first image
    priority: int  # the highest goes first
    state: StudyState
    identity_in_doubt: bool  # see `identities`
    reason: str  # for people only
    outcome: AnalysisStatus | None  # of the current result
    nodule_count: int | None  # None unless the current result comes from an analysis
    clear: bool  # the current result may be shown as reassuring
    image_count: int
    frame_count: int
    pace_seconds: float  # the recent time between two images
    transfer_ended: bool  # the sender has said that there is no more to come
    first_image_at: float
    last_image_at: float
    review_at: float | None  # when the scheduler looks at it next
    delivered_at: float | None  # when the current result had reached every destination
    delivery_seconds: float | None
    files_removed_at: float | None


@dataclass(frozen=True)
class Outcome:
    """The gist of a result, which lists of studies show and filter on."""

    status: AnalysisStatus
    nodule_count: int | None
    clear: bool

    @classmethod
    def of(cls, findings: dict[str, Any]) -> Self:
        """Read it from a `findings.json` of any release."""
        status, count = AnalysisStatus(findings["status"]), len(findings["nodules"])
        clear = findings.get(
            "clear", status is AnalysisStatus.ANALYSED and not count and not findings.get("opacities")
        )
        return cls(status, None if status is AnalysisStatus.NOT_ANALYSED else count, clear)


def add(db: Transaction, attributes: StudyAttributes, caller: str) -> int:
    """Enter a study whose first image has just come, and return its number."""
    return db.insert(
        "studies",
        **asdict(attributes),
        search_text=search_text(
            attributes.patient_name, attributes.patient_id, attributes.accession, attributes.description
        ),
        caller=caller,
        state=StudyState.RECEIVING,
        first_image_at=db.now,
        last_image_at=db.now,
    )


def find(db: Transaction, study_id: int) -> Study | None:
    """Return the study with this number, or None if it has been deleted."""
    return db.record(Study, "SELECT * FROM studies WHERE id = ?", study_id)


def get(db: Transaction, study_id: int) -> Study:
    """Return a study that is known to exist. Raises LookupError otherwise."""
    if study := find(db, study_id):
        return study
    raise LookupError(f"there is no study number {study_id}")


def with_uid(db: Transaction, study_uid: str) -> Study | None:
    """Return the study with this Study Instance UID, if the node knows it."""
    return db.record(Study, "SELECT * FROM studies WHERE uid = ?", study_uid)


def next_to_review(db: Transaction) -> Study | None:
    """Return the study whose review has been due longest."""
    return db.record(Study, "SELECT * FROM studies WHERE review_at <= ? ORDER BY review_at LIMIT 1", db.now)


def review_at(db: Transaction, study_id: int, moment: float | None) -> None:
    """Set when the scheduler looks at a study next. None means not until something happens to it."""
    db.update("studies", study_id, review_at=moment)


def record_arrival(db: Transaction, study_id: int, pace_seconds: float, pause_seconds: float) -> None:
    """Record that the sender has just sent an image, and ask for a review once it has paused."""
    db.update(
        "studies",
        study_id,
        last_image_at=db.now,
        pace_seconds=pace_seconds,
        transfer_ended=False,
        review_at=db.now + pause_seconds,
    )


def record_end_of_transfer(db: Transaction, study_id: int) -> None:
    """Record that the sender has said that no more images follow, so that nothing waits for any."""
    sql = "UPDATE studies SET transfer_ended = 1, review_at = min(review_at, ?) WHERE id = ?"
    db.run(sql, db.now, study_id)


def set_caller(db: Transaction, study_id: int, caller: str) -> None:
    """Name who sent the study."""
    db.update("studies", study_id, caller=caller)


def set_priority(db: Transaction, study_id: int, priority: int) -> None:
    """Set the study's place in the queue, in the outboxes and on the worklist."""
    db.update("studies", study_id, priority=priority)
    db.run("UPDATE reviews SET urgent = ? WHERE study_id = ?", priority > 0, study_id)


def set_outcome(db: Transaction, study_id: int, outcome: Outcome | None, reason: str) -> None:
    """Copy the gist of the current result to the study, or with None record that it has no result."""
    status, nodule_count, clear = astuple(outcome) if outcome else (None, None, False)
    db.update("studies", study_id, outcome=status, nodule_count=nodule_count, clear=clear, reason=reason)


def set_turnaround(db: Transaction, study_id: int, seconds: float | None) -> None:
    """Record that the result has just reached every destination, or with None that a new one has not."""
    db.update("studies", study_id, delivered_at=None if seconds is None else db.now, delivery_seconds=seconds)


def delete(db: Transaction, study: Study) -> None:
    """Delete a study, with its rows in every other table but the audit trail."""
    alarms.detach_from_study(db, study.id)
    db.run("DELETE FROM studies WHERE id = ?", study.id)
    db.run("DELETE FROM refusals WHERE study_uid = ?", study.uid)
    db.run("DELETE FROM readings WHERE study_uid = ?", study.uid)
