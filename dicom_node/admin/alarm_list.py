"""Alarms as people are told of them: a title, a text without patient data, and what to do."""

from datetime import datetime
from typing import Self

from dicom_node.admin.record import Record
from dicom_node.ledger.alarms import Alarm
from dicom_node.ledger.database import Row, Transaction

WORDS = {
    Alarm.PATIENT_CONFLICT: (
        "Two patients in one study",
        "Have the study corrected at its source, delete it here, and send it again.",
    ),
    Alarm.IMAGE_CONFLICT: (
        "An image came twice, and differed",
        "The first copy is kept. If the second is right, delete the study and send it again.",
    ),
    Alarm.STUDY_FAILED: (
        "A study could not be analysed",
        "Read its attempts, remove the cause, and analyse it again.",
    ),
    Alarm.RESULT_REFUSED: (
        "A destination refused a result",
        "Allow that type of object there and resend, or take it out of the destination's objects.",
    ),
    Alarm.STUDY_MISSING: (
        "A result waits for its study",
        "The destination still lacks the images. Send them there, or cancel the study.",
    ),
    Alarm.DESTINATION_DOWN: (
        "A destination is down",
        "Results are kept, and leave by themselves once it answers.",
    ),
    Alarm.QUEUE_STALLED: ("The queue has stalled", "See that a worker runs, and can reach the broker."),
    Alarm.BROKER_DOWN: ("The broker is down", "Start Redis, or correct broker.url. No study is lost."),
    Alarm.CALLER_AT_LIMIT: (
        "A sender is being turned away",
        "It holds as many associations as one sender may, or the node has none left."
        " Look for a sender that hangs in mid-transfer, or raise limits.associations.",
    ),
    Alarm.DISK_FILLING: ("The disk is filling", "Add space, or see to the studies that are stuck."),
    Alarm.DISK_FULL: ("The disk is full", "Add space. Receiving starts again by itself."),
}


class RaisedAlarm(Record):
    id: int
    kind: Alarm
    title: str
    text: str
    advice: str
    study_id: int | None
    raised_at: datetime
    cleared_at: datetime | None

    @classmethod
    def private(cls, row: Row) -> Self:
        """Its text may name a patient."""
        title, advice = WORDS[row["kind"]]
        return cls.of(row, title=title, advice=advice)

    @classmethod
    def public(cls, row: Row) -> Self:
        alarm = cls.private(row)
        return alarm.model_copy(update={"text": f"Study {alarm.study_id}."}) if alarm.study_id else alarm


def open_alarms(db: Transaction, limit: int) -> list[RaisedAlarm]:
    """The node's own come first, so that a flood of failed studies cannot hide their cause."""
    sql = """SELECT * FROM alarms INDEXED BY alarms_open WHERE cleared_at IS NULL
             ORDER BY study_id NOT NULL, id DESC LIMIT ?"""
    return [RaisedAlarm.public(row) for row in db.all(sql, limit)]


def open_counts(db: Transaction) -> dict[Alarm, int]:
    rows = db.all("SELECT kind, count(*) FROM alarms WHERE cleared_at IS NULL GROUP BY kind")
    return dict.fromkeys(Alarm, 0) | {Alarm(kind): count for kind, count in rows}
