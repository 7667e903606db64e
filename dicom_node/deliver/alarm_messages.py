"""Alarms as people are told of them: a title, a text without patient data, and what to do."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel, ConfigDict

from dicom_node.ledger.alarms import Alarm, AlarmEntry, Ending

TITLE_AND_ADVICE = {
    Alarm.PATIENT_CONFLICT: (
        "Two patients in one study",
        "Have the study corrected at its source, and sent again whole.",
    ),
    Alarm.PATIENT_CHANGED: (
        "A result may be filed under the wrong patient",
        "Look for it at the destination under the earlier details, remove it there, and dismiss this.",
    ),
    Alarm.PRIOR_CHANGED: (
        "A study may have been compared with another patient's",
        "Unless both are the same person, analyse it again. Then dismiss this.",
    ),
    Alarm.IMAGE_CONFLICT: (
        "An image came twice, and differed",
        "The first copy is kept. If the second is right, delete the study and send it again.",
    ),
    Alarm.STUDY_FAILED: (
        "A study could not be analysed",
        "Read its attempts, remove the cause, and analyse it again.",
    ),
    Alarm.STUDY_DELETED: (
        "More images came for a deleted study",
        "Delete these too. For a result, send the whole study again, or analyse these as they are.",
    ),
    Alarm.SIGNING_FAILED: (
        "A signed review was not sent",
        "The reader's work is kept. Remove the cause, and have the study signed again.",
    ),
    Alarm.SIGNATURE_VOID: (
        "A signed result no longer stands",
        "The patient's details were corrected after it was signed. Have the new result reviewed and signed.",
    ),
    Alarm.READER_NEEDED: (
        "A signed study has a newer analysis",
        "The signed result stands. A reader signs the new analysis, or discards it.",
    ),
    Alarm.RESULT_DELAYED: (
        "A destination fails to store results",
        "The node tries each for a day. The studies that are delivering show its answer; see its log too.",
    ),
    Alarm.RESULT_REFUSED: (
        "A destination refused a result",
        "Remove the cause there and resend, or cancel the study."
        " Take a type that it never accepts out of the destination's objects.",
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
    Alarm.MODELS_DIFFER: (
        "Workers have different weights",
        "A study's findings depend on which one takes it. Give all the same worker.models, and restart them.",
    ),
    Alarm.CALLER_REJECTED: (
        "A sender was turned away",
        "Its studies get no result until it is let in and sends them again. For a stranger, dismiss this.",
    ),
    Alarm.CALLER_AT_LIMIT: (
        "A sender is at its limit",
        "It holds as many associations as one sender may, or the node has none left."
        " Look for a sender that hangs in mid-transfer, or raise limits.associations.",
    ),
    Alarm.DISK_FILLING: ("The disk is filling", "Add space, or see to the studies that are stuck."),
    Alarm.DISK_FULL: ("The disk is full", "Add space. Receiving starts again by itself."),
}

ENDINGS = {
    Ending.OVER: "Over",
    Ending.DISMISSED: "Dismissed by an administrator",
    Ending.STUDY_CANCELLED: "Closed, since the study was cancelled",
    Ending.STUDY_DELETED: "Closed, since the study was deleted",
    Ending.DESTINATION_REMOVED: "Closed, since the destination was removed",
}


class RaisedAlarm(BaseModel):
    """One alarm, as the API returns it and the webhook sends it."""

    model_config = ConfigDict(frozen=True)

    id: int
    kind: Alarm
    title: str
    text: str
    advice: str
    study_id: int | None
    raised_at: datetime
    cleared_at: datetime | None
    ending: Ending | None
    dismissible: bool

    @classmethod
    def in_full(cls, entry: AlarmEntry) -> Self:
        """Describe an alarm with its own text, which may name a patient."""
        title, advice = TITLE_AND_ADVICE[entry.kind]
        return cls(**vars(entry), title=title, advice=advice, dismissible=entry.dismissible)

    @classmethod
    def without_patient(cls, entry: AlarmEntry) -> Self:
        """Describe an alarm for those who may see no patient data: a study is named by its number alone."""
        alarm = cls.in_full(entry)
        return alarm.model_copy(update={"text": f"Study {alarm.study_id}."}) if alarm.study_id else alarm
