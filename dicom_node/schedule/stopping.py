"""Ways to stop what is under way for a study. Each `why` is a sentence for the study's timeline."""

from collections.abc import Collection, Iterable

from dicom_node.ledger import attempts, deliveries, events, jobs, results, studies
from dicom_node.ledger.alarms import Alarm, raise_alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.states import (
    RETIRED,
    AttemptOutcome,
    DeliveryState,
    JobState,
    ResultState,
    StudyEvent,
    StudyState,
)
from dicom_node.ledger.transitions import move_delivery, move_job, move_result, move_study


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


def stop_for_conflict(db: Transaction, study_id: int, patient_ids: Collection[str]) -> None:
    """Stop everything for a study whose images name different patients, and raise the alarm."""
    if studies.get(db, study_id).state is StudyState.CONFLICT:
        return
    text = f"One study UID carries the patient IDs {', '.join(sorted(patient_ids)[:10])}. Nothing is sent."
    move_study(db, study_id, StudyEvent.DOUBT, text)
    events.add(db, study_id, "patient-conflict", text)
    stop_analysis(db, study_id, "The patient is in doubt.", JobState.CANCELLED)
    if current := results.current(db, study_id):
        drop_deliveries(db, deliveries.of_result(db, current.id), "The patient is in doubt.")
        text += " A result had already been released: check it, and withdraw it if need be."
    text += " Correct the study at its source, delete it here, and send it again."
    raise_alarm(db, Alarm.PATIENT_CONFLICT, text, study_id=study_id)
