"""Conditions that need an administrator. One alarm stays open until its cause has gone."""

import logging
from enum import StrEnum

from dicom_node.ledger.database import Ledger, Transaction

log = logging.getLogger(__name__)


class Alarm(StrEnum):
    PATIENT_CONFLICT = "patient-conflict"
    IMAGE_CONFLICT = "image-conflict"
    STUDY_FAILED = "study-failed"
    RESULT_REFUSED = "result-refused"
    STUDY_MISSING = "study-missing"
    DESTINATION_DOWN = "destination-down"
    QUEUE_STALLED = "queue-stalled"
    BROKER_DOWN = "broker-down"
    CALLER_AT_LIMIT = "caller-at-limit"
    DISK_FILLING = "disk-filling"
    DISK_FULL = "disk-full"


def raise_alarm(
    db: Transaction, kind: Alarm, text: str, subject: str = "", study_id: int | None = None
) -> None:
    subject = subject or str(study_id or "")
    if not is_open(db, kind, subject):
        db.insert("alarms", kind=kind, subject=subject, study_id=study_id, text=text, raised_at=db.now)
        # What is said of a study may name a patient.
        log.warning("alarm %s: %s", kind, f"study {study_id}" if study_id else text, extra={"event": kind})


def clear_alarm(db: Transaction, kind: Alarm, subject: str | int = "") -> None:
    sql = "UPDATE alarms SET cleared_at = ? WHERE kind = ? AND subject = ? AND cleared_at IS NULL"
    if db.run(sql, db.now, kind, str(subject)).rowcount:
        log.info("alarm %s is over %s", kind, subject)


def is_open(db: Transaction, kind: Alarm, subject: str = "") -> bool:
    return bool(
        db.one("SELECT 1 FROM alarms WHERE kind = ? AND subject = ? AND cleared_at IS NULL", kind, subject)
    )


def watch(ledger: Ledger, kind: Alarm, trouble: str | None) -> None:
    """Report on a condition that is polled; it costs a write only when the condition changes."""
    with ledger.read() as db:
        if is_open(db, kind) == bool(trouble):
            return
    with ledger.write() as db:
        if trouble:
            raise_alarm(db, kind, trouble)
        else:
            clear_alarm(db, kind)
