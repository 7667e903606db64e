"""Enters an image in the ledger: as new, as one that we already have, or as one that contradicts it."""

from contextlib import suppress
from dataclasses import dataclass

from pydicom import Dataset, uid

from dicom_node.config.settings import Settings
from dicom_node.dicom.reading import Reading
from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.ledger import images, states
from dicom_node.ledger.alarms import Alarm, raise_alarm
from dicom_node.ledger.database import Row, Transaction
from dicom_node.ledger.search import searchable
from dicom_node.schedule import halt
from dicom_node.schedule.waits import Waits, next_pace
from dicom_node.spool.files import Spool
from worker.intake.header import ImageHeader
from worker.protocol.findings import AnalysisStatus as Outcome

URGENT = 1
AS_PRIOR = "Fetched as the prior of another study. It gets no result of its own."
_SAME_PIXEL_BYTES = {
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
}


@dataclass(frozen=True)
class Arrival:
    read: Reading
    file: str
    sender: Sender


def register(db: Transaction, spool: Spool, arrival: Arrival, settings: Settings) -> str | None:
    """Returns a file that is not needed after all. Raises `Refusal`."""
    header, sender = arrival.read.header, arrival.sender
    study = db.one("SELECT * FROM studies WHERE uid = ?", header.study_uid) or _open_study(db, arrival)
    if study["files_removed_at"] is not None:
        images.restore_headers(db, study["id"])
    if not sender.prior:
        _sender_is_at_work(db, study, arrival, settings)
    if known := db.one("SELECT * FROM images WHERE study_id = ? AND uid = ?", study["id"], header.sop_uid):
        return _sent_again(db, spool, study, known, arrival)
    if study["frame_count"] + max(len(header.frames), 1) > (limit := settings.limits.images_per_study):
        reason = f"the study has reached the limit of {limit:,} images"
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, reason, header)
    _add(db, study, arrival)
    if study["patient_id"] and header.patient_id not in (study["patient_id"], "") and not sender.prior:
        halt.stop_for_conflict(db, study["id"], {study["patient_id"], header.patient_id})
    return None


def _sender_is_at_work(db: Transaction, study: Row, arrival: Arrival, settings: Settings) -> None:
    """Any image shows that, even a known one; and it calls for a review."""
    header, sender, pace = arrival.read.header, arrival.sender, study["pace_seconds"]
    if study["reason"] == AS_PRIOR:  # now it is sent in its own right
        db.update(
            "studies",
            study["id"],
            caller=sender.name,
            verdict=None,
            reason="",
            state=states.StudyState.RECEIVING,
        )
        db.run("UPDATE series SET caller = ? WHERE study_id = ?", sender.name, study["id"])
    if db.one("SELECT 1 FROM series WHERE study_id = ? AND uid = ?", study["id"], header.series_uid):
        pace = next_pace(pace, db.now - study["last_image_at"])
    ordered_urgently = _text(arrival.read.dataset, "RequestedProcedurePriority") in ("STAT", "HIGH")
    urgent = sender.urgent or ordered_urgently or sender.name in settings.rules.urgent_callers
    db.update(
        "studies",
        study["id"],
        last_image_at=db.now,
        pace_seconds=pace,
        review_at=db.now + Waits.of(settings.timing, pace).pause_seconds,
        **({"priority": URGENT} if urgent and study["priority"] < URGENT else {}),
    )


def _open_study(db: Transaction, arrival: Arrival) -> Row:
    header, dataset = arrival.read.header, arrival.read.dataset
    name, accession = _text(dataset, "PatientName"), _text(dataset, "AccessionNumber")
    study_id = db.insert(
        "studies",
        uid=header.study_uid,
        patient_id=header.patient_id,
        patient_name=name,
        accession=accession,
        search_text=searchable(name, header.patient_id, accession, header.study_description),
        description=header.study_description,
        study_date=header.study_date.isoformat().replace("-", "") if header.study_date else "",
        study_time=_text(dataset, "StudyTime"),
        caller=arrival.sender.name,
        state=states.StudyState.RECEIVING,
        first_image_at=db.now,
        last_image_at=db.now,
    )
    db.note(study_id, "first-image", f"The first image came from {arrival.sender.name}.")
    if arrival.sender.prior:
        db.update(
            "studies",
            study_id,
            state=states.StudyState.IGNORED,
            verdict=states.StudyState.IGNORED,
            reason=AS_PRIOR,
        )
    return db.get("studies", study_id)


def _add(db: Transaction, study: Row, arrival: Arrival) -> None:
    header = arrival.read.header
    db.insert(
        "images",
        study_id=study["id"],
        uid=header.sop_uid,
        series_uid=header.series_uid,
        sop_class=header.sop_class_uid,
        header=header.to_json(),
        **_encoding(arrival),
    )
    db.run(
        """INSERT INTO series (study_id, uid, number, modality, description, caller, image_count)
           VALUES (?, ?, ?, ?, ?, ?, 1)
           ON CONFLICT (study_id, uid) DO UPDATE SET image_count = image_count + 1""",
        *(study["id"], header.series_uid, header.series_number),
        *(header.modality, header.series_description, arrival.sender.name),
    )
    db.update(
        "studies",
        study["id"],
        image_count=study["image_count"] + 1,
        frame_count=study["frame_count"] + max(len(header.frames), 1),
    )


def _sent_again(db: Transaction, spool: Spool, study: Row, known: Row, arrival: Arrival) -> str | None:
    first, read = ImageHeader.from_json(known["header"]), arrival.read
    comparable = {known["syntax"], read.syntax} <= _SAME_PIXEL_BYTES
    same_bytes = known["pixel_crc"] == read.pixel_crc
    if not first.same_place(read.header):
        raise _contradiction(db, study, read.header, "another position or series")
    if comparable and not same_bytes:
        raise _contradiction(db, study, read.header, "other pixel values")
    if first.patient_id and read.header.patient_id not in (first.patient_id, ""):
        patients = {first.patient_id, read.header.patient_id}
        if states.last_released(db, study["id"]):  # the PACS has corrected it since, and our result with it
            _note_once(db, study, "patient-changed", f"Sent again with patient ID {read.header.patient_id}.")
        else:
            halt.stop_for_conflict(db, study["id"], patients)

    # An encoding that could not be decoded gives way to another.
    second_chance = not same_bytes and study["outcome"] == Outcome.NOT_ANALYSED and not arrival.sender.prior
    if second_chance:
        halt.retire_job(db, study["id"], "An image came again in another encoding, which is used instead.")
    if second_chance or known["file"] is None or not spool.path(known["file"]).exists():
        db.update("images", known["id"], **_encoding(arrival))
        return known["file"]
    kept = "" if same_bytes else " in another encoding"
    _note_once(db, study, "sent-again", f"Images were sent again{kept}; the first copies are kept.")
    return arrival.file


def _contradiction(db: Transaction, study: Row, header: ImageHeader, difference: str) -> Refusal:
    reason = f"its instance UID is known with {difference}"
    text = f"An image was refused because {reason}. The first copy is kept."
    raise_alarm(db, Alarm.IMAGE_CONFLICT, text, study_id=study["id"])
    return Refusal(StoreStatus.CONFLICTING_DUPLICATE, reason, header)


def _encoding(arrival: Arrival) -> dict[str, object]:
    return {"syntax": str(arrival.read.syntax), "pixel_crc": arrival.read.pixel_crc, "file": arrival.file}


def _note_once(db: Transaction, study: Row, kind: str, text: str) -> None:
    if not db.one("SELECT 1 FROM events WHERE study_id = ? AND text = ?", study["id"], text):
        db.note(study["id"], kind, text)


def _text(dataset: Dataset, keyword: str) -> str:
    with suppress(Exception):  # pydicom parses a value on first use
        return "".join(c for c in str(dataset.get(keyword) or "")[:256] if c.isprintable() or c.isspace())
    return ""
