"""The search for each job's priors, and what the ledger holds of a patient's earlier studies."""

from dataclasses import dataclass

from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import ResultState
from dicom_node.ledger.studies import Study

_SEARCHING = "searching AND jobs.state = 'queued'"  # as in the index jobs_searching


@dataclass(frozen=True)
class SearchingJob:
    """A queued job that is held back while its priors are sought."""

    id: int
    study_id: int
    stacks: str  # a JSON list of stacks as JSON, best first


def begin_search(db: Transaction, job_id: int, priors_json: str, wait_seconds: float) -> None:
    """Hold a job back for at most `wait_seconds`. It gets `priors_json` if the search records nothing."""
    db.update("jobs", job_id, priors=priors_json, searching=True, offered_at=db.now + wait_seconds)


def restart_searches(db: Transaction, wait_seconds: float) -> None:
    """Give every unfinished search its whole time again."""
    db.run(f"UPDATE jobs SET offered_at = ? WHERE {_SEARCHING}", db.now + wait_seconds)


def searching_jobs(db: Transaction, limit: int) -> list[SearchingJob]:
    """Return the jobs whose priors are still sought, most urgent first."""
    return db.records(
        SearchingJob,
        f"""SELECT jobs.* FROM jobs INDEXED BY jobs_searching JOIN studies ON studies.id = study_id
            WHERE {_SEARCHING} ORDER BY priority DESC, jobs.id LIMIT ?""",
        limit,
    )


def record_search(db: Transaction, job_id: int, priors_json: str) -> bool:
    """Store what a search has found so far. Returns false, and stores nothing, if the job no longer waits."""
    return (
        db.run(f"UPDATE jobs SET priors = ? WHERE id = ? AND {_SEARCHING}", priors_json, job_id).rowcount > 0
    )


def end_search(db: Transaction, job_id: int) -> None:
    """Offer the job to the workers now."""
    db.update("jobs", job_id, searching=False, offered_at=db.now)


def allow_reading(db: Transaction, job_id: int, study_uid: str) -> None:
    """Let a job read an earlier study, which retention then spares until the job has ended."""
    db.run("INSERT OR IGNORE INTO job_priors SELECT id, ? FROM jobs WHERE id = ?", study_uid, job_id)


def studies_until(db: Transaction, patient_id: str, last_day: str, limit: int) -> list[Study]:
    """Return a patient's studies up to a day (YYYYMMDD), latest first, without any in doubt."""
    return db.records(
        Study,
        """SELECT * FROM studies WHERE patient_id = ? AND study_date BETWEEN '1' AND ?
           AND NOT identity_in_doubt ORDER BY study_date DESC, study_time DESC LIMIT ?""",
        *(patient_id, last_day, limit),
    )


def series_descriptions(db: Transaction, study_uid: str) -> list[str]:
    """Return the description of each series that the node has received of a study."""
    sql = "SELECT description FROM series WHERE study_id = (SELECT id FROM studies WHERE uid = ?)"
    return [description for (description,) in db.run(sql, study_uid)]


def count_files(db: Transaction, study_uid: str, series_uid: str) -> int:
    """Count the images of a series whose files are in the spool."""
    return db.value(
        """SELECT count(file) FROM images JOIN studies ON studies.id = study_id
           WHERE studies.uid = ? AND series_uid = ?""",
        *(study_uid, series_uid),
    )


def current_findings(db: Transaction, study_uid: str) -> str | None:
    """Return the `findings.json` of a study's current result, if it has one."""
    return db.value(
        """SELECT findings FROM results JOIN studies ON studies.id = study_id
           WHERE uid = ? AND results.state = ?""",
        *(study_uid, ResultState.CURRENT),
    )
