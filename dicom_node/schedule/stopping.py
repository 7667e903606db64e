"""Ways to stop what is under way for a study. Each `why` is a sentence for the study's timeline."""

from collections.abc import Iterable

from dicom_node.ledger import attempts, jobs, results, reviews
from dicom_node.ledger.alarms import Alarm, clear_alarm, raise_alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.states import (
    RETIRED,
    AttemptOutcome,
    DeliveryState,
    JobState,
    ResultState,
    ReviewState,
)
from dicom_node.ledger.transitions import move_delivery, move_job, move_result, move_review


def stop_analysis(
    db: Transaction, study_id: int, why: str, job_state: JobState = JobState.SUPERSEDED
) -> None:
    """End the analysis or the signing in hand, and discard a result that has not been released."""
    if signing := jobs.signing(db, study_id):
        attempts.end(db, signing.id, AttemptOutcome.STOPPED)
        move_job(db, signing.id, job_state, why)
        reopen_review(db, study_id, why)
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
        reviews.forget_record(db, held.id)


def reopen_review(db: Transaction, study_id: int, why: str) -> None:
    """Give a review whose signing has come to nothing back to the readers, whole, and raise the alarm."""
    review, text = reviews.live(db, study_id), f"The signed result was not sent. {why}"
    assert review
    reviews.set_failure(db, review.id, text)
    move_review(db, review.id, ReviewState.OPEN, text)
    clear_alarm(db, Alarm.SIGNING_FAILED, study_id)  # one that is open tells of an earlier cause
    raise_alarm(db, Alarm.SIGNING_FAILED, text, study_id=study_id)


def close_review(db: Transaction, study_id: int, why: str) -> None:
    """Take the study's review off the worklist, and discard the proposed result that it may be of."""
    if proposed := results.proposed(db, study_id):
        move_result(db, proposed.id, ResultState.DISCARDED, f"The newer analysis was dropped. {why}")
        clear_alarm(db, Alarm.READER_NEEDED, study_id)
    if review := reviews.live(db, study_id):
        move_review(db, review.id, ReviewState.CLOSED, f"The review is closed. {why}")
        reviews.let_go(db, review.id)
        reviews.forget_record(db, review.result_id)


def drop_deliveries(db: Transaction, candidates: Iterable[Delivery], why: str) -> None:
    """Give up on those of these deliveries that have not been stored."""
    for delivery in candidates:
        if delivery.state in (DeliveryState.PENDING, DeliveryState.REFUSED):
            text = f"{delivery.kind.upper()} will not be sent to {delivery.destination}. {why}"
            move_delivery(db, delivery.id, DeliveryState.DROPPED, text)
