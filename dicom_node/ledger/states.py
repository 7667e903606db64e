"""Every state that the ledger knows, and the legal moves between them."""

import json
from collections.abc import Collection
from enum import StrEnum

from dicom_node.config.settings import OUTCOME_OBJECT_TYPES
from dicom_node.ledger.database import Row, Transaction
from worker.protocol.identity import ResultType


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    SUPERSEDED = "superseded"
    CANCELLED = "cancelled"


class ResultState(StrEnum):
    HELD = "held"
    CURRENT = "current"
    DISCARDED = "discarded"
    REPLACED = "replaced"
    WITHDRAWN = "withdrawn"


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    REFUSED = "refused"
    DROPPED = "dropped"


MOVES: dict[str, dict[str, set[str]]] = {
    "jobs": {
        JobState.QUEUED: {JobState.RUNNING, JobState.SUPERSEDED, JobState.CANCELLED},
        JobState.RUNNING: {
            JobState.DONE,
            JobState.QUEUED,
            JobState.FAILED,
            JobState.SUPERSEDED,
            JobState.CANCELLED,
        },
        JobState.DONE: {JobState.SUPERSEDED, JobState.CANCELLED},
        JobState.FAILED: {JobState.SUPERSEDED, JobState.CANCELLED},
    },
    "results": {
        ResultState.HELD: {ResultState.CURRENT, ResultState.DISCARDED},
        ResultState.CURRENT: {ResultState.REPLACED, ResultState.WITHDRAWN},
    },
    "deliveries": {
        DeliveryState.PENDING: {DeliveryState.SENT, DeliveryState.REFUSED, DeliveryState.DROPPED},
        DeliveryState.REFUSED: {DeliveryState.PENDING, DeliveryState.DROPPED},
        DeliveryState.SENT: {DeliveryState.PENDING},
        DeliveryState.DROPPED: {
            DeliveryState.PENDING,
            DeliveryState.SENT,
        },  # it was on the wire when it was dropped
    },
}


class StudyState(StrEnum):
    """Where a study stands. It follows from the study's jobs, results and deliveries."""

    RECEIVING = "receiving"
    QUEUED = "queued"
    ANALYSING = "analysing"
    HOLDING = "holding"
    DELIVERING = "delivering"
    DONE = "done"
    UNDELIVERED = "undelivered"
    IGNORED = "ignored"
    CONFLICT = "conflict"
    CANCELLED = "cancelled"
    WITHDRAWN = "withdrawn"


# Nothing more is owed for these, so retention may remove their files.
SETTLED = (StudyState.DONE, StudyState.IGNORED, StudyState.CANCELLED, StudyState.WITHDRAWN)

# A subquery on `studies`. A rejection note may still be on its way for a study that is settled.
PENDING_FOR_STUDY = """SELECT 1 FROM results JOIN objects ON result_id = results.id
    JOIN deliveries ON object_id = objects.id WHERE study_id = studies.id AND deliveries.state = 'pending'"""


def move(db: Transaction, table: str, row_id: int, state: str, study_id: int, text: str) -> None:
    """The only way a job, result or delivery changes state. `text` goes into the study's timeline."""
    before = db.get(table, row_id)["state"]
    if state not in MOVES[table].get(before, ()):
        raise ValueError(f"number {row_id} of {table} cannot go from {before} to {state}")
    db.update(table, row_id, state=state)
    noun = {"jobs": "job", "results": "result", "deliveries": "delivery"}[table]
    db.note(study_id, f"{noun}-{state}", text)
    restate(db, study_id)


def latest_job(db: Transaction, study_id: int) -> Row | None:
    return db.one("SELECT * FROM jobs WHERE study_id = ? ORDER BY id DESC LIMIT 1", study_id)


def result_in(db: Transaction, study_id: int, state: ResultState) -> Row | None:
    """A study has at most one held result and one current one."""
    return db.one("SELECT * FROM results WHERE study_id = ? AND state = ? ORDER BY id DESC", study_id, state)


def last_released(db: Transaction, study_id: int) -> Row | None:
    """The result that a new one follows: the current one, or one that was withdrawn."""
    return db.one(
        "SELECT * FROM results WHERE study_id = ? AND released_at IS NOT NULL ORDER BY id DESC", study_id
    )


def reasons_of(result: Row) -> tuple[str, ...]:
    return tuple(json.loads(result["findings"])["reasons"])


def deliveries_of(db: Transaction, result_id: int) -> list[Row]:
    return db.all(
        """SELECT deliveries.*, kind, uid FROM objects JOIN deliveries ON object_id = objects.id
           WHERE result_id = ? ORDER BY deliveries.id""",
        result_id,
    )


def restate(db: Transaction, study_id: int) -> None:
    """Bring `studies.state` up to date."""
    study = db.get("studies", study_id)
    state = _state_of(db, study)
    if state != study["state"]:
        db.update("studies", study_id, state=state)


def _state_of(db: Transaction, study: Row) -> StudyState:
    job = latest_job(db, study["id"])
    job_state = job["state"] if job else None
    if study["verdict"] in (StudyState.CONFLICT, StudyState.CANCELLED):
        return StudyState(study["verdict"])
    if job_state == JobState.QUEUED:
        return StudyState.QUEUED
    if job_state == JobState.RUNNING:
        return StudyState.ANALYSING
    if result_in(db, study["id"], ResultState.HELD):
        return StudyState.HOLDING
    if released := last_released(db, study["id"]):
        if released["state"] == ResultState.WITHDRAWN:
            return StudyState.WITHDRAWN
        return _delivery_state(deliveries_of(db, released["id"]))
    if study["verdict"]:
        return StudyState(study["verdict"])
    return StudyState.HOLDING if job_state == JobState.FAILED else StudyState.RECEIVING


def _delivery_state(deliveries: list[Row]) -> StudyState:
    def destinations(state: DeliveryState, kinds: Collection[str] = tuple(ResultType)) -> set[str]:
        return {
            each["destination"] for each in deliveries if each["state"] == state and each["kind"] in kinds
        }

    if destinations(DeliveryState.PENDING):
        return StudyState.DELIVERING
    # A PACS that refuses some objects has the result all the same, if it took one that states the outcome.
    untold = destinations(DeliveryState.REFUSED) - destinations(DeliveryState.SENT, OUTCOME_OBJECT_TYPES)
    return StudyState.UNDELIVERED if untold else StudyState.DONE
