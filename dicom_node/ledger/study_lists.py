"""Many studies at once: the search, the queue, and the counts and times of the overview."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dicom_node.ledger import studies
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.paging import newest_first
from dicom_node.ledger.search import words_of
from dicom_node.ledger.states import StudyState
from dicom_node.ledger.studies import Study
from worker.protocol.findings import AnalysisStatus


@dataclass(frozen=True)
class StudyQuery:
    """What a study must match. Its first image came between `start` and `end`."""

    search: str = ""  # words, a Study Instance UID, or # and a number
    state: StudyState | None = None
    outcome: AnalysisStatus | None = None
    start: float | None = None
    end: float | None = None
    before: int | None = None  # only lower numbers


@dataclass(frozen=True)
class RunningStudy(Study):
    """A study that a worker is analysing."""

    worker: str
    stage: str
    started_at: float


@dataclass(frozen=True)
class _Number:
    id: int


def find(db: Transaction, query: StudyQuery, limit: int) -> tuple[list[Study], int | None]:
    """Return a page of the matching studies, newest first, and the `before` of the next page.

    One narrow index holds all that a query reads, so the worst case is one pass over it.
    """
    conditions: list[tuple[str, Any]] = [
        ("id < ?", query.before),
        ("state = ?", query.state),
        ("outcome = ?", query.outcome),
        ("first_image_at >= ?", query.start),
        ("first_image_at <= ?", query.end),
        *_search_conditions(db, query.search),
    ]
    select = "SELECT id FROM studies INDEXED BY studies_to_search"
    numbers, next_before = newest_first(db, _Number, select, conditions, limit)
    sql = "SELECT * FROM studies WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
    return db.records(Study, sql, json.dumps([each.id for each in numbers])), next_before


def _search_conditions(db: Transaction, search: str) -> list[tuple[str, Any]]:
    if re.fullmatch(r"#[0-9]{1,18}", search):
        return [("id = ?", int(search[1:]))]
    if study := studies.with_uid(db, search):
        return [("id = ?", study.id)]
    if not (words := set(words_of(search))):
        return []
    # The rarest word first, so that most studies are ruled out by one comparison.
    sample = db.value(
        "SELECT group_concat(search_text) FROM (SELECT * FROM studies ORDER BY id DESC LIMIT 200)"
    )
    return [("instr(search_text, ?)", word) for word in sorted(words, key=(sample or "").count)]


def every_study(db: Transaction) -> list[Study]:
    """Return all the studies of a small ledger, in the order of their arrival."""
    return db.records(Study, "SELECT * FROM studies ORDER BY id")


def oldest_in(db: Transaction, state: StudyState, limit: int) -> list[Study]:
    """Return the studies in this state whose last image came earliest."""
    return db.records(
        Study, "SELECT * FROM studies WHERE state = ? ORDER BY last_image_at LIMIT ?", state, limit
    )


def running(db: Transaction, limit: int) -> list[RunningStudy]:
    """Return the studies that workers are analysing, the longest running first."""
    sql = """SELECT studies.*, worker, stage, started_at FROM attempts INDEXED BY attempts_open
             JOIN jobs ON jobs.id = job_id JOIN studies ON studies.id = study_id
             WHERE ended_at IS NULL ORDER BY started_at LIMIT ?"""
    return db.records(RunningStudy, sql, limit)


def queued(db: Transaction, limit: int) -> list[Study]:
    """Return the studies that wait for a worker, in the order in which workers will take them."""
    sql = """SELECT studies.* FROM jobs JOIN studies ON studies.id = study_id
             WHERE jobs.state = 'queued' ORDER BY signature_id IS NULL, priority DESC, jobs.id LIMIT ?"""
    return db.records(Study, sql, limit)


def analysed_with_prior(db: Transaction, prior_uid: str) -> list[Study]:
    """Return the studies whose running job, or whose held or current result, was offered this prior."""
    sql = """SELECT * FROM studies WHERE id IN (
                 SELECT jobs.study_id FROM job_priors JOIN jobs ON jobs.id = job_priors.job_id
                 LEFT JOIN results ON results.job_id = jobs.id
                 WHERE study_uid = ? AND (jobs.state = 'running' OR results.state IN ('held', 'current')))"""
    return db.records(Study, sql, prior_uid)


def verified_among(db: Transaction, study_ids: Sequence[int]) -> set[int]:
    """Return those of these studies whose current result a reader has signed."""
    sql = """SELECT study_id FROM results WHERE state = 'current' AND signature_id NOT NULL
             AND study_id IN (SELECT value FROM json_each(?))"""
    return {study_id for (study_id,) in db.run(sql, json.dumps(study_ids))}


def count_in(db: Transaction, state: StudyState) -> int:
    """Count the studies in this state."""
    return db.value("SELECT count(*) FROM studies WHERE state = ?", state)


def count_ever_received(db: Transaction) -> int:
    """Count every study that the node has had, deleted ones too."""
    return db.value("SELECT seq FROM sqlite_sequence WHERE name = 'studies'") or 0


def turnarounds_ms(db: Transaction, since: float, until: float, limit: int) -> list[int]:
    """Return the turnaround of the latest studies that were delivered in this period."""
    # As one value: fetching each row by itself would wait each time for the threads that receive.
    sql = """SELECT json_group_array(CAST(1000 * delivery_seconds AS INTEGER)) FROM (
                 SELECT delivery_seconds FROM studies WHERE delivered_at >= ? AND delivered_at < ?
                 ORDER BY delivered_at DESC LIMIT ?)"""
    return json.loads(db.value(sql, since, until, limit))
