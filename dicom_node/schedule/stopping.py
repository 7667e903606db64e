"""Ways to stop what is under way for a study. Each `why` is a sentence for the study's timeline."""

from collections.abc import Iterable

from dicom_node.ledger import attempts, jobs, results
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.states import (
    RETIRED,
    AttemptOutcome,
    DeliveryState,
    JobState,
    ResultState,
)
from dicom_node.ledger.transitions import move_delivery, move_job, move_result


def stop_analysis(
    db: Transaction, study_id: int, why: str, job_state: JobState = JobState.SUPERSEDED
) -> None:
    """End the analysis in hand, and discard a result that has not been released."""
    job, held = jobs.latest(db, study_id), results.held(db, study_id)
    if job and (job.state in (JobState.QUEUED, JobState.RUNNING) or (held and held.job_id == job.id)):
        retire_job(db, study_id, why, job_state)
    discard_held_result(db, study_id, why)


def retire_job(db: Transaction, study_id: int, why: str, job_state: JobState = JobState.SUPERSEDED) -> None:
    """Make the latest job no longer answer for the study, even if it has finished."""
    job = jobs.latest(db, study_id)
    if job and job.state not in RETIRED:
        attempts.end(db, job.id, AttemptOutcome.STOPPED)
        move_job(db, job.id, job_state, why)


def discard_held_result(db: Transaction, study_id: int, why: str) -> None:
    """Discard the result that waits for release, if there is one."""
    if held := results.held(db, study_id):
        move_result(db, held.id, ResultState.DISCARDED, f"A result that had not left was dropped. {why}")


def drop_deliveries(db: Transaction, candidates: Iterable[Delivery], why: str) -> None:
    """Give up on those of these deliveries that have not been stored."""
    for delivery in candidates:
        if delivery.state in (DeliveryState.PENDING, DeliveryState.REFUSED):
            text = f"{delivery.kind.upper()} will not be sent to {delivery.destination}. {why}"
            move_delivery(db, delivery.id, DeliveryState.DROPPED, text)
