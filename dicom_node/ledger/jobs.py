"""The queue of analyses and signings, and the switch that pauses it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import JobState

_PAUSED = "paused"


@dataclass(frozen=True)
class Job:
    """One analysis of a study or, given a signature, the writing of its verified result."""

    id: int
    study_id: int
    state: JobState
    inputs: str  # `JobInputs`, as JSON
    stacks: str  # a JSON list of the candidates, best first, each itself as JSON; emptied by retention
    priors: str | None  # `PriorCandidates`, as JSON; None if no prior is wanted
    failures: int
    created_at: float
    signature_id: int | None


def add(
    db: Transaction, study_id: int, inputs: str, stacks: Sequence[str], signature_id: int | None = None
) -> int:
    """Queue a job, and return its number."""
    return db.insert(
        "jobs",
        study_id=study_id,
        state=JobState.QUEUED,
        inputs=inputs,
        stacks=json.dumps(stacks),
        created_at=db.now,
        offered_at=db.now,
        signature_id=signature_id,
    )


def get(db: Transaction, job_id: int) -> Job:
    """Return a job that is known to exist."""
    (job,) = db.records(Job, "SELECT * FROM jobs WHERE id = ?", job_id)
    return job


def latest(db: Transaction, study_id: int) -> Job | None:
    """Return the study's newest analysis, which is the only one that can be queued or running."""
    sql = "SELECT * FROM jobs WHERE study_id = ? AND signature_id IS NULL ORDER BY id DESC LIMIT 1"
    return db.record(Job, sql, study_id)


def signing(db: Transaction, study_id: int) -> Job | None:
    """Return the study's signing job that is queued or running. No analysis is while there is one."""
    sql = """SELECT * FROM jobs INDEXED BY jobs_by_study
             WHERE study_id = ? AND signature_id NOT NULL AND state IN ('queued', 'running')"""
    return db.record(Job, sql, study_id)


def overdue_signings(db: Transaction, queued_before: float) -> list[Job]:
    """Return the signing jobs that have been queued since then, and that no alarm has yet told of."""
    sql = """SELECT * FROM jobs WHERE state = 'queued' AND signature_id NOT NULL AND created_at < ?
             AND NOT EXISTS (SELECT 1 FROM alarms WHERE study_id = jobs.study_id AND kind = 'signing-failed'
                             AND coalesce(cleared_at, ?) > jobs.created_at)"""
    return db.records(Job, sql, queued_before, db.now)


def next_in_queue(db: Transaction) -> Job | None:
    """Return the job to take next: a signing, or else the most urgent that has waited longest."""
    sql = """SELECT jobs.* FROM jobs JOIN studies ON studies.id = study_id
             WHERE jobs.state = 'queued' AND offered_at <= ?
             ORDER BY signature_id IS NULL, priority DESC, jobs.id LIMIT 1"""
    return db.record(Job, sql, db.now)


def count_on_offer(db: Transaction) -> int:
    """Count the jobs that a worker may take now."""
    return db.value("SELECT count(*) FROM jobs WHERE state = 'queued' AND offered_at <= ?", db.now)


def any_running(db: Transaction) -> bool:
    """Tell whether any worker has a job."""
    return bool(db.one("SELECT 1 FROM jobs WHERE state = 'running'"))


def highest_priority(db: Transaction) -> int:
    """Return the priority of the study at the front of the queue, or 0 if the queue is empty."""
    sql = "SELECT max(priority) FROM jobs JOIN studies ON studies.id = study_id WHERE jobs.state = 'queued'"
    return db.value(sql) or 0


def set_inputs(db: Transaction, job_id: int, inputs: str) -> None:
    """Record which of its stacks a job has used."""
    db.update("jobs", job_id, inputs=inputs)


def end_prior_search(db: Transaction, job_id: int) -> None:
    """Record that the job no longer waits for its prior to be found."""
    db.update("jobs", job_id, searching=False)


def record_failure(db: Transaction, job_id: int, retry_at: float) -> None:
    """Count a failed attempt, and keep the job from workers until `retry_at`."""
    db.run("UPDATE jobs SET failures = failures + 1, offered_at = ? WHERE id = ?", retry_at, job_id)


def prior_study_uids(db: Transaction, job_id: int) -> list[str]:
    """Return the UIDs of the earlier studies that this job may read."""
    return [uid for (uid,) in db.run("SELECT study_uid FROM job_priors WHERE job_id = ?", job_id)]


def is_paused(db: Transaction) -> bool:
    """Tell whether an administrator has paused the queue."""
    return bool(db.one("SELECT 1 FROM switches WHERE name = ?", _PAUSED))


def pause(db: Transaction) -> None:
    """Start no more jobs. Receiving and delivery go on, and so does the deadline for a notice."""
    db.run("INSERT OR IGNORE INTO switches (name, since) VALUES (?, ?)", _PAUSED, db.now)


def resume(db: Transaction) -> None:
    """Let jobs start again."""
    db.run("DELETE FROM switches WHERE name = ?", _PAUSED)
