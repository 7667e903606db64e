"""Every state that the ledger knows, and the legal moves between them."""

import json
from collections.abc import Collection
from enum import StrEnum

from dicom_node.settings import TELLING_KINDS
from dicom_node.store.ledger import Row, Transaction
from worker.results.identity import Kind


class Job(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    SUPERSEDED = "superseded"
    CANCELLED = "cancelled"


class Result(StrEnum):
    HELD = "held"
    CURRENT = "current"
    DISCARDED = "discarded"
    REPLACED = "replaced"
    WITHDRAWN = "withdrawn"


class Delivery(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    REFUSED = "refused"
    DROPPED = "dropped"


MOVES: dict[str, dict[str, set[str]]] = {
    "jobs": {
        Job.QUEUED: {Job.RUNNING, Job.SUPERSEDED, Job.CANCELLED},
        Job.RUNNING: {Job.DONE, Job.QUEUED, Job.FAILED, Job.SUPERSEDED, Job.CANCELLED},
        Job.DONE: {Job.SUPERSEDED, Job.CANCELLED},
        Job.FAILED: {Job.SUPERSEDED, Job.CANCELLED},
    },
    "results": {
        Result.HELD: {Result.CURRENT, Result.DISCARDED},
        Result.CURRENT: {Result.REPLACED, Result.WITHDRAWN},
    },
    "deliveries": {
        Delivery.PENDING: {Delivery.SENT, Delivery.REFUSED, Delivery.DROPPED},
        Delivery.REFUSED: {Delivery.PENDING, Delivery.DROPPED},
        Delivery.SENT: {Delivery.PENDING},
        Delivery.DROPPED: {Delivery.PENDING, Delivery.SENT},  # it was on the wire when it was dropped
    },
}


class Study(StrEnum):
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
SETTLED = (Study.DONE, Study.IGNORED, Study.CANCELLED, Study.WITHDRAWN)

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


def result_in(db: Transaction, study_id: int, state: Result) -> Row | None:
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


def _state_of(db: Transaction, study: Row) -> Study:
    job = latest_job(db, study["id"])
    job_state = job["state"] if job else None
    if study["verdict"] in (Study.CONFLICT, Study.CANCELLED):
        return Study(study["verdict"])
    if job_state == Job.QUEUED:
        return Study.QUEUED
    if job_state == Job.RUNNING:
        return Study.ANALYSING
    if result_in(db, study["id"], Result.HELD):
        return Study.HOLDING
    if released := last_released(db, study["id"]):
        if released["state"] == Result.WITHDRAWN:
            return Study.WITHDRAWN
        return _delivery_state(deliveries_of(db, released["id"]))
    if study["verdict"]:
        return Study(study["verdict"])
    return Study.HOLDING if job_state == Job.FAILED else Study.RECEIVING


def _delivery_state(deliveries: list[Row]) -> Study:
    def destinations(state: Delivery, kinds: Collection[str] = tuple(Kind)) -> set[str]:
        return {
            each["destination"] for each in deliveries if each["state"] == state and each["kind"] in kinds
        }

    if destinations(Delivery.PENDING):
        return Study.DELIVERING
    # A PACS that refuses some objects has the result all the same, if it took one that states the outcome.
    untold = destinations(Delivery.REFUSED) - destinations(Delivery.SENT, TELLING_KINDS)
    return Study.UNDELIVERED if untold else Study.DONE
