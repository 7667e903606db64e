"""Enters an image in the ledger: as new, as one that we already have, or as one that contradicts it."""

from dataclasses import dataclass, replace

from pydicom import uid

from dicom_node.config.settings import Settings
from dicom_node.dicom.reading import Reading
from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.refusal import Refusal, StoreStatus
from dicom_node.ledger import events, identities, images, series, studies
from dicom_node.ledger.alarms import Alarm, raise_alarm
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.identities import StudyIdentity
from dicom_node.ledger.images import Image, StoredCopy
from dicom_node.ledger.states import StudyEvent, StudyState
from dicom_node.ledger.studies import Study, StudyAttributes
from dicom_node.ledger.transitions import move_study
from dicom_node.schedule import identity, stopping
from dicom_node.schedule.waits import Waits, next_pace
from dicom_node.spool.files import Spool
from worker.intake.copies import Copy
from worker.intake.header import ImageHeader, text_of
from worker.intake.patient import identity_of

URGENT = 1
MAX_IDENTITIES = 50  # different sets of patient details in one study
AS_PRIOR = "Fetched as the prior of another study. It gets no result of its own."
_DIFFERENCES = {Copy.MOVED: "another position or series", Copy.DIFFERENT: "other pixel values"}
_SYNTAXES_WITH_EQUAL_PIXEL_BYTES = {
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
}


@dataclass(frozen=True)
class Arrival:
    """An image whose header has been read and whose file is in the spool.

    `compared` is how it stands to the copy that the node has, once `PixelsNeeded` has asked for that.
    """

    read: Reading
    file: str
    sender: Sender
    compared: Copy | None = None


class PixelsNeeded(Exception):
    """An image is known in other bytes. Decoding both is slow, so it is done with the ledger unlocked."""

    def __init__(self, kept: ImageHeader, file: str) -> None:
        self.kept, self.file = kept, file


def register(db: Transaction, spool: Spool, arrival: Arrival, settings: Settings) -> str | None:
    """Record one received image. If it is a duplicate, return the file of the copy that is not kept.

    Raises `Refusal` if it contradicts a known image, or its study is full, and `PixelsNeeded`.
    """
    header, sender = arrival.read.header, arrival.sender
    study = studies.with_uid(db, header.study_uid) or _add_study(db, arrival)
    if study.files_removed_at is not None:
        images.restore_headers(db, study.id)
    if known := images.with_uid(db, study.id, header.sop_uid):
        return _register_duplicate(db, spool, study, known, arrival, settings)
    _record_activity(db, study, arrival, settings)
    if study.frame_count + max(len(header.frames), 1) > (limit := settings.limits.images_per_study):
        reason = f"the study has reached the limit of {limit:,} images"
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, reason, header)
    known_identities = identities.of_study(db, study.id)
    copy = _stored_copy(db, study, arrival, known_identities)
    images.add(db, study.id, header, copy)
    identities.count_image(db, copy.identity_id)
    series.count_image(db, study.id, header, sender.name, retrieved=sender.prior)
    if known_identities and not any(
        each.id == copy.identity_id and each.image_count for each in known_identities
    ):
        identity.reassess(db, study.id, corrected=False, retrieved=sender.prior)
    return None


def record_sent_in_own_right(db: Transaction, study: Study, caller: str) -> None:
    """Let a study that we retrieved as a prior have a result of its own, now that someone has sent it."""
    if study.state is StudyState.IGNORED and series.mark_as_sent(db, study.id, caller):
        studies.set_caller(db, study.id, caller)
        move_study(db, study.id, StudyEvent.INCLUDE, reason="")


def _add_study(db: Transaction, arrival: Arrival) -> Study:
    header, dataset = arrival.read.header, arrival.read.dataset
    attributes = StudyAttributes(
        uid=header.study_uid,
        patient_id=header.patient_id,
        patient_name=text_of(dataset, "PatientName"),
        accession=text_of(dataset, "AccessionNumber"),
        description=header.study_description,
        study_date=header.study_date.isoformat().replace("-", "") if header.study_date else "",
        study_time=text_of(dataset, "StudyTime"),
    )
    study_id = studies.add(db, attributes, arrival.sender.name)
    events.add(db, study_id, "first-image", f"The first image came from {arrival.sender.name}.")
    if arrival.sender.prior:
        move_study(db, study_id, StudyEvent.EXCLUDE, AS_PRIOR)
    return studies.get(db, study_id)


def _record_activity(db: Transaction, study: Study, arrival: Arrival, settings: Settings) -> None:
    """Record that the sender is still at work, which even a known image shows, and ask for a review."""
    sender, pace = arrival.sender, study.pace_seconds
    if sender.prior:
        return
    record_sent_in_own_right(db, study, sender.name)
    if series.exists(db, study.id, arrival.read.header.series_uid):
        pace = next_pace(pace, db.now - study.last_image_at)
    studies.record_arrival(db, study.id, pace, Waits.of(settings.timing, pace).pause_seconds)
    ordered_urgently = text_of(arrival.read.dataset, "RequestedProcedurePriority") in ("STAT", "HIGH")
    urgent = sender.urgent or ordered_urgently or settings.rules.is_urgent(sender.name)
    if urgent and study.priority < URGENT:
        studies.set_priority(db, study.id, URGENT)


def _register_duplicate(
    db: Transaction, spool: Spool, study: Study, known: Image, arrival: Arrival, settings: Settings
) -> str | None:
    first, read = ImageHeader.from_json(known.header), arrival.read
    kept_file = known.file if known.file and spool.path(known.file).exists() else None
    compared = arrival.compared or _compare_unread(known, first, read, kept_file)
    _record_activity(db, study, arrival, settings)
    if compared in _DIFFERENCES:
        if kept_file and not arrival.sender.prior:
            images.replace_header(db, known.id, replace(first, disputed=True))
        raise _contradiction(db, study, read.header, _DIFFERENCES[compared])
    known_identities = identities.of_study(db, study.id)
    old = next(each for each in known_identities if each.id == known.identity_id)
    new = identity_of(read.dataset)
    corrected = new.corrects(old)
    is_better = compared is Copy.BETTER and not arrival.sender.prior
    if kept_file and not (corrected or is_better):
        encoding = " in another encoding" if arrival.compared else ""
        text = f"Images were sent again{encoding}; the first copies are kept."
        events.add_once(db, study.id, "sent-again", text)
        return arrival.file

    copy = _stored_copy(db, study, arrival, known_identities)
    images.replace_copy(db, known.id, replace(read.header, disputed=first.disputed), copy)
    if is_better:
        stopping.retire_job(db, study.id, "An image came again in a better encoding, which is used instead.")
    if copy.identity_id != old.id:
        identities.count_image(db, old.id, -1)
        identities.count_image(db, copy.identity_id)
        if corrected:
            identity.record_correction(db, study.id, old, new)
        identity.reassess(db, study.id, corrected=corrected, retrieved=arrival.sender.prior)
    return known.file


def _compare_unread(known: Image, first: ImageHeader, read: Reading, kept_file: str | None) -> Copy:
    """Compare two copies by their headers and checksums. Raises `PixelsNeeded` if only pixels can tell."""
    if not first.same_place(read.header):
        return Copy.MOVED
    pairs = zip(first.frames, read.header.frames, strict=True)
    same_rescale = all(old.rescale in (None, new.rescale) for old, new in pairs)
    if same_rescale and known.pixel_crc == read.pixel_crc:
        return Copy.SAME
    if kept_file:
        raise PixelsNeeded(first, kept_file)
    comparable = same_rescale and {known.syntax, read.syntax} <= _SYNTAXES_WITH_EQUAL_PIXEL_BYTES
    return Copy.DIFFERENT if comparable else Copy.SAME


def _stored_copy(db: Transaction, study: Study, arrival: Arrival, known: list[StudyIdentity]) -> StoredCopy:
    """Describe the file that is to be kept, and enter its patient details if they are new to the study."""
    read, details = arrival.read, identity_of(arrival.read.dataset)
    identity_id = next((each.id for each in known if each.equals(details)), None)
    if identity_id is None and len(known) >= MAX_IDENTITIES:
        reason = f"the study has reached the limit of {MAX_IDENTITIES} different sets of patient details"
        raise Refusal(StoreStatus.CANNOT_UNDERSTAND, reason, read.header)
    identity_id = identity_id or identities.add(db, study.id, details)
    return StoredCopy(str(read.syntax), read.pixel_crc, arrival.file, identity_id)


def _contradiction(db: Transaction, study: Study, header: ImageHeader, difference: str) -> Refusal:
    reason = f"its instance UID is known with {difference}"
    text = f"An image was refused because {reason}. The first copy is kept."
    raise_alarm(db, Alarm.IMAGE_CONFLICT, text, study_id=study.id)
    return Refusal(StoreStatus.CONFLICTING_DUPLICATE, reason, header)
