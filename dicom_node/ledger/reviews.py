"""Readers' reviews, the records that they rest on, and their signatures."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import ReviewState


@dataclass(frozen=True)
class StoredReview:
    """A reader's work on one result of the CAD. A study has at most one that is not closed."""

    id: int
    study_id: int
    result_id: int
    state: ReviewState
    work: str | None  # a `Review`, as JSON; None until the first save
    revision: int
    holder: str | None  # see `holder_at`
    held_until: float | None
    failure: str  # why the last signature gave no result

    def holder_at(self, now: float) -> str | None:
        """Return the account of the reader who has it, unless their hold has lapsed."""
        return self.holder if now < (self.held_until or 0) else None


@dataclass(frozen=True)
class StoredSignature:
    """One signing of a review."""

    id: int
    review_id: int
    reader: str  # the account
    signature: str  # a `Signature`, as JSON
    work: str  # the `Review` as it was signed, as JSON
    signed_at: float


def add_record(db: Transaction, result_id: int, record: str) -> None:
    """Keep the whole of the analysis behind a result."""
    db.insert("records", result_id=result_id, data=zlib.compress(record.encode(), 1))


def record_of(db: Transaction, result_id: int) -> str | None:
    """Return a result's record. A notice, a verified result and a result of release 0.1.0 have none."""
    data = db.value("SELECT data FROM records WHERE result_id = ?", result_id)
    return zlib.decompress(data).decode() if data else None


def has_record(db: Transaction, result_id: int) -> bool:
    """Tell whether a result can be reviewed."""
    return bool(db.one("SELECT 1 FROM records WHERE result_id = ?", result_id))


def forget_record(db: Transaction, result_id: int) -> None:
    """Delete the record of a result that no longer stands, unless a signature rests on it."""
    sql = """DELETE FROM records WHERE result_id = ?1 AND NOT EXISTS (
                 SELECT 1 FROM reviews JOIN signatures ON review_id = reviews.id WHERE result_id = ?1)"""
    db.run(sql, result_id)


def add(db: Transaction, study_id: int, result_id: int, *, urgent: bool, urgency: int) -> None:
    """Put a result on the worklist."""
    db.insert(
        "reviews",
        study_id=study_id,
        result_id=result_id,
        state=ReviewState.UNREAD,
        urgent=urgent,
        urgency=urgency,
        created_at=db.now,
    )


def get(db: Transaction, review_id: int) -> StoredReview:
    """Return a review that is known to exist."""
    (review,) = db.records(StoredReview, "SELECT * FROM reviews WHERE id = ?", review_id)
    return review


def live(db: Transaction, study_id: int) -> StoredReview | None:
    """Return the review that a reader who opens the study works on."""
    return db.record(StoredReview, "SELECT * FROM reviews WHERE study_id = ? AND state != 'closed'", study_id)


def hold(db: Transaction, review_id: int, reader: str, until: float) -> None:
    """Keep other readers from changing a review."""
    db.update("reviews", review_id, holder=reader, held_until=until)


def let_go(db: Transaction, review_id: int) -> None:
    """Let any reader take a review."""
    db.update("reviews", review_id, holder=None, held_until=None)


def save(db: Transaction, review_id: int, work: str) -> None:
    """Store a reader's work as the next revision."""
    db.run("UPDATE reviews SET work = ?, revision = revision + 1 WHERE id = ?", work, review_id)


def count_measured(db: Transaction, review_id: int) -> int:
    """Count the nodules that have been measured for a review, whether or not its reader kept them."""
    return db.value("SELECT count(*) FROM measured_nodules WHERE review_id = ?", review_id)


def add_measured(db: Transaction, review_id: int, nodule: str) -> str:
    """Keep a nodule that a worker has measured for a review, and return its id."""
    added_id = f"r{count_measured(db, review_id) + 1}"
    db.insert("measured_nodules", review_id=review_id, id=added_id, data=nodule)
    return added_id


def measured(db: Transaction, review_id: int, only: Collection[str] | None = None) -> dict[str, str]:
    """Return the nodules that have been measured for a review, or `only` some of them, by their ids."""
    rows = db.run("SELECT id, data FROM measured_nodules WHERE review_id = ?", review_id)
    return {added_id: data for added_id, data in rows if only is None or added_id in only}


def set_failure(db: Transaction, review_id: int, text: str) -> None:
    """Record why a signature gave no result or, with no text, that this is past."""
    db.update("reviews", review_id, failure=text)


def add_signature(db: Transaction, review_id: int, reader: str, signature: str, work: str) -> int:
    """Enter a signature, and return its number."""
    return db.insert(
        "signatures", review_id=review_id, reader=reader, signature=signature, work=work, signed_at=db.now
    )


def signature(db: Transaction, signature_id: int) -> StoredSignature:
    """Return a signature that is known to exist."""
    (found,) = db.records(StoredSignature, "SELECT * FROM signatures WHERE id = ?", signature_id)
    return found


def issued_signatures(db: Transaction, study_id: int) -> list[StoredSignature]:
    """Return the signatures of a study that have given a result, oldest first."""
    sql = """SELECT signatures.* FROM results JOIN signatures ON signatures.id = signature_id
             WHERE study_id = ? ORDER BY signatures.id"""
    return db.records(StoredSignature, sql, study_id)


def standing_signature(db: Transaction, study_uid: str) -> StoredSignature | None:
    """Return the signature of a study's current result, if that is a verified one."""
    sql = """SELECT signatures.* FROM studies JOIN results ON study_id = studies.id
             JOIN signatures ON signatures.id = signature_id WHERE uid = ? AND results.state = 'current'"""
    return db.record(StoredSignature, sql, study_uid)
