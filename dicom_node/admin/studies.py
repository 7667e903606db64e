"""Lists of studies: the search, and the queue."""

import json
import re
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dicom_node.admin.record import Record, newest_first
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.search import searchable
from dicom_node.ledger.states import StudyState
from dicom_node.schedule.leases import is_paused
from worker.intake.header import is_uid
from worker.protocol.findings import AnalysisStatus

MAX_ID = 2**63 - 1
QUEUE_ROWS = 50  # of each kind

Id = Annotated[int, Field(ge=1, le=MAX_ID)]


class Paging(BaseModel):
    """A filter that is misspelt is an error: to ignore it would answer a wider question than was asked."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    before: Id | None = Field(None, description="The `next_before` of the page before.")
    limit: int = Field(50, ge=1, le=200)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A form sends the fields that were left empty too."""
        return {name: value for name, value in values.items() if value != ""}


class Filters(Paging):
    search: str = Field(
        "", max_length=200, description="Parts of a name, ID, accession or description; a UID; or #number."
    )
    state: StudyState | None = None
    outcome: AnalysisStatus | None = None
    since: date | None = Field(None, description="The first day of arrival, in the node's time zone.")
    until: date | None = Field(None, description="The last such day.")


class Summary(Record):
    id: int
    uid: str
    patient_name: str
    patient_id: str
    accession: str
    description: str
    study_date: Annotated[
        date | None, BeforeValidator(lambda text: date.fromisoformat(text) if text else None)
    ]
    caller: str
    state: StudyState
    reason: str
    outcome: AnalysisStatus | None
    nodule_count: int | None
    priority: int
    image_count: int
    first_image_at: datetime
    last_image_at: datetime
    delivered_at: datetime | None
    delivery_seconds: float | None
    files_removed_at: datetime | None


class Studies(Record):
    studies: list[Summary]
    next_before: int | None


class Running(Summary):
    worker: str
    stage: str
    started_at: datetime


class Queue(Record):
    paused: bool
    counts: dict[StudyState, int]
    stuck: list[Summary]
    analysing: list[Running]
    queued: list[Summary] = Field(description="In the order in which workers will take them.")
    receiving: list[Summary]
    leaving: list[Summary]


def find(db: Transaction, filters: Filters) -> Studies:
    """Newest first. One narrow index holds all that a filter reads, so the worst case is one pass over it."""
    conditions: list[tuple[str, Any]] = [
        ("id < ?", filters.before),
        ("state = ?", filters.state),
        ("outcome = ?", filters.outcome),
        ("first_image_at >= 0 + strftime('%s', ?, 'utc')", filters.since and str(filters.since)),
        ("first_image_at < 0 + strftime('%s', ?, '+1 day', 'utc')", filters.until and str(filters.until)),
        *_matching(db, filters.search),
    ]
    select = "SELECT id FROM studies INDEXED BY studies_to_search"
    found, next_before = newest_first(db.all, select, conditions, filters.limit)
    sql = "SELECT * FROM studies WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
    rows = db.all(sql, json.dumps([row["id"] for row in found]))
    return Studies(studies=Summary.each(rows), next_before=next_before)


def _matching(db: Transaction, search: str) -> list[tuple[str, Any]]:
    if re.fullmatch(r"#[0-9]{1,18}", search):
        return [("id = ?", int(search[1:]))]
    if is_uid(search) and (study_id := db.value("SELECT id FROM studies WHERE uid = ?", search)):
        return [("id = ?", study_id)]
    if not (words := set(searchable(search).replace("*", " ").split())):
        return []
    # The rarest word first, so that most studies are ruled out by one comparison.
    sample = db.value(
        "SELECT group_concat(search_text) FROM (SELECT * FROM studies ORDER BY id DESC LIMIT 200)"
    )
    return [("instr(search_text, ?)", word) for word in sorted(words, key=(sample or "").count)]


def queue(db: Transaction) -> Queue:
    def oldest(*states: StudyState) -> list[Summary]:
        sql = "SELECT * FROM studies WHERE state = ? ORDER BY last_image_at LIMIT ?"
        return Summary.each(row for state in states for row in db.all(sql, state, QUEUE_ROWS))

    running = """SELECT studies.*, worker, stage, started_at FROM attempts INDEXED BY attempts_open
                 JOIN jobs ON jobs.id = job_id JOIN studies ON studies.id = study_id
                 WHERE ended_at IS NULL ORDER BY started_at LIMIT ?"""
    queued = """SELECT studies.* FROM jobs JOIN studies ON studies.id = study_id
                WHERE jobs.state = 'queued' ORDER BY priority DESC, jobs.id LIMIT ?"""
    return Queue(
        paused=is_paused(db),
        counts={
            state: db.value("SELECT count(*) FROM studies WHERE state = ?", state) for state in StudyState
        },
        stuck=oldest(StudyState.CONFLICT, StudyState.UNDELIVERED),
        analysing=Running.each(db.all(running, QUEUE_ROWS)),
        queued=Summary.each(db.all(queued, QUEUE_ROWS)),
        receiving=oldest(StudyState.RECEIVING),
        leaving=oldest(StudyState.HOLDING, StudyState.DELIVERING),
    )
