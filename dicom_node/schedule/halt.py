"""Ways to stop what is under way for a study."""

from collections.abc import Collection

from dicom_node.ledger import states
from dicom_node.ledger.alarms import Alarm, raise_alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.states import DeliveryState, JobState, ResultState, StudyState, move


def stop_analysis(
    db: Transaction, study_id: int, why: str, job_state: JobState = JobState.SUPERSEDED
) -> None:
    """End the analysis in hand and drop a result that has not left. What has left stays."""
    job = states.latest_job(db, study_id)
    held = states.result_in(db, study_id, ResultState.HELD)
    if job and (
        job["state"] in (JobState.QUEUED, JobState.RUNNING) or (held and held["job_id"] == job["id"])
    ):
        retire_job(db, study_id, why, job_state)
    discard_held_result(db, study_id, why)


def retire_job(db: Transaction, study_id: int, why: str, job_state: JobState = JobState.SUPERSEDED) -> None:
    """The latest job no longer answers for the study, even if it has finished."""
    job = states.latest_job(db, study_id)
    if job and job["state"] not in (JobState.SUPERSEDED, JobState.CANCELLED):
        sql = "UPDATE attempts SET ended_at = ?, outcome = 'stopped' WHERE job_id = ? AND ended_at IS NULL"
        db.run(sql, db.now, job["id"])
        move(db, "jobs", job["id"], job_state, study_id, why)


def discard_held_result(db: Transaction, study_id: int, why: str) -> None:
    if held := states.result_in(db, study_id, ResultState.HELD):
        move(
            db,
            "results",
            held["id"],
            ResultState.DISCARDED,
            study_id,
            f"A result that had not left was dropped. {why}",
        )


def drop_deliveries(db: Transaction, study_id: int, result_id: int, why: str) -> None:
    for delivery in states.deliveries_of(db, result_id):
        if delivery["state"] in (DeliveryState.PENDING, DeliveryState.REFUSED):
            text = f"{delivery['kind'].upper()} will not be sent to {delivery['destination']}. {why}"
            move(db, "deliveries", delivery["id"], DeliveryState.DROPPED, study_id, text)


def stop_for_conflict(db: Transaction, study_id: int, patient_ids: Collection[str]) -> None:
    if db.get("studies", study_id)["verdict"] == StudyState.CONFLICT:
        return
    text = f"One study UID carries the patient IDs {', '.join(sorted(patient_ids)[:10])}. Nothing is sent."
    db.update("studies", study_id, verdict=StudyState.CONFLICT, reason=text)
    db.note(study_id, "patient-conflict", text)
    stop_analysis(db, study_id, "The patient is in doubt.", JobState.CANCELLED)
    if current := states.result_in(db, study_id, ResultState.CURRENT):
        drop_deliveries(db, study_id, current["id"], "The patient is in doubt.")
        text += " A result had already been released: check it, and withdraw it if need be."
    text += " Correct the study at its source, delete it here, and send it again."
    raise_alarm(db, Alarm.PATIENT_CONFLICT, text, study_id=study_id)
    states.restate(db, study_id)
