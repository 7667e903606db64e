"""Conditions that need an administrator. One alarm stays open until its cause has gone."""

import logging
from dataclasses import dataclass
from enum import StrEnum

from dicom_node.ledger.database import Ledger, Transaction

log = logging.getLogger(__name__)


class Alarm(StrEnum):
    """The kinds of alarm."""

    PATIENT_CONFLICT = "patient-conflict"
    PATIENT_CHANGED = "patient-changed"
    PRIOR_CHANGED = "prior-changed"
    IMAGE_CONFLICT = "image-conflict"
    STUDY_FAILED = "study-failed"
    STUDY_DELETED = "study-deleted"
    SIGNING_FAILED = "signing-failed"
    SIGNATURE_VOID = "signature-void"
    READER_NEEDED = "reader-needed"
    RESULT_DELAYED = "result-delayed"
    RESULT_REFUSED = "result-refused"
    STUDY_MISSING = "study-missing"
    DESTINATION_DOWN = "destination-down"
    QUEUE_STALLED = "queue-stalled"
    BROKER_DOWN = "broker-down"
    MODELS_DIFFER = "models-differ"
    CALLER_REJECTED = "caller-rejected"
    CALLER_AT_LIMIT = "caller-at-limit"
    DISK_FILLING = "disk-filling"
    DISK_FULL = "disk-full"


class Ending(StrEnum):
    """How an alarm ended. Only `OVER` says that its cause has gone."""

    OVER = "over"
    DISMISSED = "dismissed"
    STUDY_CANCELLED = "study-cancelled"
    STUDY_DELETED = "study-deleted"
    DESTINATION_REMOVED = "destination-removed"


_OF_PAST_EVENTS = {
    Alarm.PATIENT_CHANGED,
    Alarm.PRIOR_CHANGED,
    Alarm.IMAGE_CONFLICT,
    Alarm.STUDY_FAILED,
    Alarm.STUDY_DELETED,
    Alarm.SIGNING_FAILED,
    Alarm.SIGNATURE_VOID,
    Alarm.CALLER_REJECTED,
}

# The webhook is told of an end that is later than the start, so it must be, even if the clock was set back.
_CLEAR = "UPDATE alarms SET cleared_at = max(?, raised_at + 0.001), ending = ? WHERE cleared_at IS NULL"


@dataclass(frozen=True)
class AlarmEntry:
    """One alarm, from when it was raised until it was cleared."""

    id: int
    kind: Alarm
    subject: str  # a destination, a caller, a study's number, or empty; never patient data
    study_id: int | None
    text: str  # may name a patient, if there is a study
    raised_at: float
    cleared_at: float | None
    ending: Ending | None
    notified_at: float | None  # the time of the last thing that the webhook was told: raised, then cleared

    @property
    def dismissible(self) -> bool:
        """Whether it tells of something that has happened. Any other lasts for as long as its cause."""
        refused_type = self.kind is Alarm.RESULT_REFUSED and not self.study_id
        return refused_type or self.kind in _OF_PAST_EVENTS


def raise_alarm(
    db: Transaction, kind: Alarm, text: str, subject: str = "", study_id: int | None = None
) -> None:
    """Open an alarm for the subject, which by default is the study.

    If one of this kind is open already, it stays. The node's own then gets this text, as causes change.
    """
    subject = subject or str(study_id or "")
    if is_open(db, kind, subject):
        sql = """UPDATE alarms SET text = ?1
                 WHERE kind = ? AND subject = ? AND cleared_at IS NULL AND study_id IS NULL AND text != ?1"""
        db.run(sql, text, kind, subject)
    else:
        db.insert("alarms", kind=kind, subject=subject, study_id=study_id, text=text, raised_at=db.now)
        # What is said of a study may name a patient.
        log.warning("alarm %s: %s", kind, f"study {study_id}" if study_id else text, extra={"event": kind})


def clear_alarm(db: Transaction, kind: Alarm, subject: str | int = "", ending: Ending = Ending.OVER) -> None:
    """End the open alarm of this kind and subject, if there is one."""
    if db.run(f"{_CLEAR} AND kind = ? AND subject = ?", db.now, ending, kind, str(subject)).rowcount:
        log.info("alarm %s: %s %s", kind, ending, subject)


def is_open(db: Transaction, kind: Alarm, subject: str = "") -> bool:
    """Tell whether an alarm of this kind is open for this subject."""
    return bool(
        db.one("SELECT 1 FROM alarms WHERE kind = ? AND subject = ? AND cleared_at IS NULL", kind, subject)
    )


def watch(ledger: Ledger, kind: Alarm, problem: str | None) -> None:
    """Raise an alarm while there is a `problem`, and clear it after. Only a change costs a write."""
    with ledger.read() as db:
        if is_open(db, kind) == bool(problem):
            return
    with ledger.write() as db:
        if problem:
            raise_alarm(db, kind, problem)
        else:
            clear_alarm(db, kind)


def clear_study_alarms(db: Transaction, study_id: int) -> None:
    """End the open alarms of a cancelled study, except that a result may lie under the wrong patient."""
    sql = f"{_CLEAR} AND study_id = ? AND kind != ?"
    db.run(sql, db.now, Ending.STUDY_CANCELLED, study_id, Alarm.PATIENT_CHANGED)


def detach_from_study(db: Transaction, study_id: int) -> None:
    """End the alarms of a study that is about to be deleted.

    Those whose end the webhook has yet to be told outlive the study, without a word about its patient.
    """
    db.run(f"{_CLEAR} AND study_id = ?", db.now, Ending.STUDY_DELETED, study_id)
    sql = "UPDATE alarms SET study_id = NULL, text = ? WHERE study_id = ? AND notified_at < cleared_at"
    db.run(sql, f"Study {study_id}.", study_id)


def find(db: Transaction, alarm_id: int) -> AlarmEntry | None:
    """Return the alarm with this number, if there is one."""
    return db.record(AlarmEntry, "SELECT * FROM alarms WHERE id = ?", alarm_id)


def open_alarms(db: Transaction, limit: int) -> list[AlarmEntry]:
    """Return the open alarms. The node's own come first, so that failed studies cannot hide their cause."""
    sql = """SELECT * FROM alarms INDEXED BY alarms_open WHERE cleared_at IS NULL
             ORDER BY study_id NOT NULL, id DESC LIMIT ?"""
    return db.records(AlarmEntry, sql, limit)


def open_of(db: Transaction, kind: Alarm) -> list[AlarmEntry]:
    """Return the open alarms of one kind."""
    return db.records(AlarmEntry, "SELECT * FROM alarms WHERE kind = ? AND cleared_at IS NULL", kind)


def open_for_study(db: Transaction, study_id: int) -> list[AlarmEntry]:
    """Return the open alarms of one study."""
    sql = "SELECT * FROM alarms INDEXED BY alarms_by_study WHERE study_id = ? AND cleared_at IS NULL"
    return db.records(AlarmEntry, sql, study_id)


def open_counts(db: Transaction) -> dict[Alarm, int]:
    """Count the open alarms of each kind."""
    rows = db.all("SELECT kind, count(*) FROM alarms WHERE cleared_at IS NULL GROUP BY kind")
    return dict.fromkeys(Alarm, 0) | {Alarm(kind): count for kind, count in rows}


def next_to_notify(db: Transaction, stale_before: float) -> AlarmEntry | None:
    """Return the oldest alarm whose start or end the webhook has not been told.

    One that was never told, and ended before `stale_before`, is no longer news.
    """
    sql = """SELECT * FROM alarms INDEXED BY alarms_untold
             WHERE (notified_at IS NULL OR notified_at < cleared_at)
               AND (notified_at NOT NULL OR coalesce(cleared_at, ?1) >= ?1) ORDER BY id LIMIT 1"""
    return db.record(AlarmEntry, sql, stale_before)


def record_notified(db: Transaction, alarm: AlarmEntry) -> None:
    """Record that the webhook has been told of an alarm's start or, if it knew of that, of its end."""
    db.update(
        "alarms", alarm.id, notified_at=alarm.raised_at if alarm.notified_at is None else alarm.cleared_at
    )
