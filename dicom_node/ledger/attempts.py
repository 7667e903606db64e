"""Workers' attempts at jobs, each under a lease, and the workers themselves."""

import hashlib
from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import AttemptOutcome
from worker.protocol.job import Presence

_SELECT = """SELECT attempts.*, study_id, studies.uid AS study_uid FROM attempts
             JOIN jobs ON jobs.id = job_id JOIN studies ON studies.id = study_id"""


@dataclass(frozen=True)
class Attempt:
    """One worker's attempt at one job. It is open until it has an outcome."""

    id: int
    job_id: int
    study_id: int
    study_uid: str
    worker: str
    stage: str
    started_at: float
    ended_at: float | None
    outcome: AttemptOutcome | None
    error: str


@dataclass(frozen=True)
class Worker:
    """A worker, as it last announced itself."""

    name: str
    version: str
    model_digest: str  # empty if it has not said
    slots: int
    busy: int  # its open attempts
    seen_at: float


def add(db: Transaction, job_id: int, worker: str, lease: str, expires_at: float) -> None:
    """Open an attempt. Only a digest of its lease is kept."""
    db.insert(
        "attempts",
        job_id=job_id,
        worker=worker,
        lease=_digest(lease),
        started_at=db.now,
        expires_at=expires_at,
    )


def with_lease(db: Transaction, lease: str) -> Attempt | None:
    """Return the attempt, open or ended, for which this lease was given."""
    return db.record(Attempt, f"{_SELECT} WHERE lease = ?", _digest(lease))


def expired(db: Transaction) -> list[Attempt]:
    """Return the open attempts whose leases have lapsed."""
    return db.records(Attempt, f"{_SELECT} WHERE ended_at IS NULL AND expires_at < ?", db.now)


def open_on(db: Transaction, worker: str) -> list[Attempt]:
    """Return one worker's open attempts."""
    return db.records(Attempt, f"{_SELECT} WHERE ended_at IS NULL AND worker = ?", worker)


def of_study(db: Transaction, study_id: int, limit: int) -> list[Attempt]:
    """Return a study's latest attempts, in the order in which they began."""
    sql = f"{_SELECT} WHERE study_id = ? ORDER BY attempts.id DESC LIMIT ?"
    return db.records(Attempt, sql, study_id, limit)[::-1]


def renew(db: Transaction, attempt_id: int, stage: str, expires_at: float) -> None:
    """Extend one lease, and record how far its worker has come."""
    db.update("attempts", attempt_id, stage=stage, expires_at=expires_at)


def renew_all(db: Transaction, expires_at: float) -> None:
    """Extend every open lease."""
    db.run("UPDATE attempts SET expires_at = ? WHERE ended_at IS NULL", expires_at)


def end(db: Transaction, job_id: int, outcome: AttemptOutcome, error: str = "") -> None:
    """End a job's open attempt, if it has one, and with it the lease."""
    sql = "UPDATE attempts SET ended_at = ?, outcome = ?, error = ? WHERE job_id = ? AND ended_at IS NULL"
    db.run(sql, db.now, outcome, error, job_id)


def record_presence(db: Transaction, presence: Presence) -> None:
    """Record that a worker has just been heard from."""
    sql = (
        "INSERT OR REPLACE INTO workers (name, version, model_digest, slots, seen_at) VALUES (?, ?, ?, ?, ?)"
    )
    db.run(sql, presence.name, presence.version, presence.model_digest, presence.slots, db.now)


def workers_seen_since(db: Transaction, moment: float) -> list[Worker]:
    """Return the workers that have been heard from since then, by name."""
    sql = """SELECT *, (SELECT count(*) FROM attempts WHERE ended_at IS NULL AND worker = name) AS busy
             FROM workers WHERE seen_at >= ? ORDER BY name"""
    return db.records(Worker, sql, moment)


def _digest(lease: str) -> str:
    return hashlib.sha256(lease.encode()).hexdigest()
