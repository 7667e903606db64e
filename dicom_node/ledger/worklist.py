"""The studies that wait for a reader, and the look-up by which a PACS opens one."""

import json
from dataclasses import dataclass
from typing import Any

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.search import words_of
from dicom_node.ledger.states import ReviewState
from dicom_node.ledger.studies import Study

# The index holds all that this reads. A study that nothing may leave is for an administrator.
_TO_DO = """FROM reviews INDEXED BY reviews_to_do WHERE state IN ('unread', 'open') AND created_at >= ?
            AND study_id NOT IN (SELECT id FROM studies WHERE state IN ('conflict', 'cancelled'))"""
_ORDER = "ORDER BY urgent DESC, urgency DESC, reviews.id"


@dataclass(frozen=True)
class WaitingStudy(Study):
    """A study on the worklist, with the gist of the result that is to be reviewed."""

    review_state: ReviewState
    headline: str | None
    category: str | None
    held_by: str | None
    failure: str
    waiting_since: float


def page(
    db: Transaction, search: str, since: float, offset: int, limit: int
) -> tuple[list[WaitingStudy], int]:
    """Return a page of the worklist, and its whole length.

    Urgent orders come first, then the more urgent findings, and among equals the longest wait.
    """
    source = _TO_DO
    values: list[Any] = [since]
    if words := set(words_of(search)):
        matches = " AND ".join("instr(search_text, ?)" for _ in words)
        source += f" AND study_id IN (SELECT id FROM studies INDEXED BY studies_to_search WHERE {matches})"
        values += words
    rows = db.run(f"SELECT id {source} {_ORDER} LIMIT ? OFFSET ?", *values, limit, offset)
    numbers = [review_id for (review_id,) in rows]
    is_whole = not offset and len(numbers) < limit
    total = len(numbers) if is_whole else db.value(f"SELECT count(*) {source}", *values)
    sql = f"""SELECT studies.*, reviews.state AS review_state, failure, reviews.created_at AS waiting_since,
                     CASE WHEN held_until > ? THEN holder END AS held_by,
                     json_extract(findings, '$.headline') AS headline,
                     json_extract(findings, '$.advice.category') AS category
              FROM reviews JOIN studies ON studies.id = reviews.study_id
              JOIN results ON results.id = result_id
              WHERE reviews.id IN (SELECT value FROM json_each(?)) {_ORDER}"""
    return db.records(WaitingStudy, sql, db.now, json.dumps(numbers)), total


def count_not_analysed(db: Transaction, since: float) -> int:
    """Count the recent studies that are not on the worklist because they could not be analysed."""
    sql = "SELECT count(*) FROM studies WHERE outcome = 'not-analysed' AND last_image_at >= ?"
    return db.value(sql, since)


def with_accession(db: Transaction, accession: str, limit: int) -> list[Study]:
    """Return the studies with exactly this accession number, newest first. They may be of several people."""
    sql = "SELECT * FROM studies WHERE accession = ? ORDER BY id DESC LIMIT ?"
    return db.records(Study, sql, accession, limit)
