"""The hospital around the node in `tests.life_cycle`: what was sent, and what each PACS has been given.

Nothing here reads the ledger to learn what is right. Images and results are filled in from byte templates,
since pydicom would take longer to write them than the node takes to handle them.
"""

import io
import itertools
import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from hypothesis import strategies as st
from pydicom import Dataset, dcmread

from dicom_node.dicom.receiver import Sender
from dicom_node.dicom.remote import Answer, Receipt, Unreachable
from tests import cheap
from tests.peers import encoded
from worker.protocol.identity import ResultType
from worker.results.notice import not_analysed_notice

DAY = 86400
DESTINATIONS = "pacs", "archive"  # these take every result
VERIFIED_ONLY = "portal"
WHOLE = range(6)  # the slices of a series; five can be analysed, and three cannot
STRAY = 6  # the one image of a second series
LOST_ANSWER = -1  # as a status: the object is stored, and the association breaks before it says so

seconds = st.sampled_from([6, 0, 1, 6, 35, 35, 130, 130, 2000, 8 * DAY])
which = st.integers(0, 11)

_STUDY, _ID, _NAME, _SERIAL, _SLICES = (
    "2.25.1999999",
    "ID99999999",
    "Name^N99999999",
    "2.25.2999999",
    "9 slices",
)
_ENDINGS = {ResultType.SR: 2, ResultType.PR: 3}  # the objects of one result differ in their UID's last digit
_STUDY_UID = re.compile(rb"2\.25\.1\d{6}(?!\d)")
_RESULT = re.compile(rb"(2\.25\.2\d{6}\.\d).*(\d slices|\d signed)", re.DOTALL)
_serials = itertools.count()


class Patient(NamedTuple):
    number: int
    name_number: int

    def fill_in(self, template, study_uid):
        data = template.replace(_STUDY.encode(), study_uid.encode())
        data = data.replace(_ID.encode(), f"ID{self.number:08}".encode())
        return data.replace(_NAME.encode(), f"Name^N{self.name_number:08}".encode())

    @classmethod
    def of(cls, data):
        return cls(int(re.search(rb"ID(\d{8})", data)[1]), int(re.search(rb"Name\^N(\d{8})", data)[1]))


@cache
def _images():
    patient = {"PatientID": _ID, "PatientName": _NAME}
    images = cheap.series(_STUDY, to_mm=12.5, SeriesInstanceUID=f"{_STUDY}.2", **patient)
    images += cheap.series(_STUDY, to_mm=0, number=3, SeriesInstanceUID=f"{_STUDY}.3", **patient)
    for number, image in enumerate(images):
        image.SOPInstanceUID = f"{_STUDY}.4.{number}"
    return images


@cache
def _image_template(number):
    return encoded(_images()[number])


@cache
def _result_template(kind):
    (dataset,) = not_analysed_notice(_images()[0], _STUDY, ["A template."], {ResultType.SR}).objects
    del dataset.ContentSequence
    dataset.ContributingEquipmentSequence[0].ContributionDescription = _SLICES
    dataset.Modality, dataset.SOPClassUID = kind.upper(), kind.sop_class_uid
    dataset.SOPInstanceUID = f"{_SERIAL}.{_ENDINGS[kind]}"
    return encoded(dataset)


def image(study_uid, number, patient):
    return patient.fill_in(_image_template(number), study_uid)


def result_objects(source_file, slices, signed=False):
    """An SR and a PR under the patient of the image that the node holds, as a worker would write them."""
    source = source_file.read_bytes()
    study_uid = _STUDY_UID.search(source)[0].decode()
    serial = f"2.25.2{next(_serials) % 10**6:06}".encode()
    headline = f"{slices} {'signed' if signed else 'slices'}".encode()
    for kind in ResultType.SR, ResultType.PR:
        data = Patient.of(source).fill_in(_result_template(kind), study_uid)
        yield data.replace(_SERIAL.encode(), serial).replace(_SLICES.encode(), headline)


def uid_of(result_object):
    return _RESULT.search(result_object)[1].decode()


class Stored(NamedTuple):
    """One object that a PACS has. Two with the same `content` tell a reader the same."""

    patient: Patient
    modality: str
    headline: str
    content: object


@dataclass
class Record:
    """What has happened to a study since the node last had no knowledge of it."""

    carried: dict[int, Patient] = field(default_factory=dict)  # by image, as it last came
    wrong: set[Patient] = field(default_factory=set)  # an image came again under another patient
    sent_in_own_right: bool = False
    stopped: bool = False  # by Cancel or Withdraw
    excused: bool = False  # an administrator has dismissed its alarm
    requests: int = 0
    stored: dict[str, dict[str, Stored]] = field(default_factory=dict)  # by destination, then by UID
    unwanted: set[tuple[str, str]] = field(default_factory=set)  # destinations and UIDs
    work: dict[int, str] = field(default_factory=dict)  # by result, as a reader last saved it
    held: tuple[int, str, float] | None = None  # a review, its reader, and since when
    signature_pending: tuple[int, str] | None = None  # a result and the work on it that was signed
    signed_work: tuple[int, str] | None = None  # the same, once its verified result is written
    verified: str | None = None  # the UID of the signed SR, until it is withdrawn or its patient corrected

    def receive(self, number, patient):
        """Note that the node has taken an image."""
        if self.carried.get(number, patient) != patient:
            self.wrong.add(self.carried[number])
            self.verified = None
        self.carried[number] = patient

    @property
    def patient(self):
        """Whose study it is, or None if that is in doubt."""
        patients = set(self.carried.values())
        return patients.pop() if len(patients) == 1 and not patients & self.wrong else None

    def has_outcome(self, destination):
        """Whether it holds every object of a result for the right patient, and for all the slices."""
        stored = self.stored.get(destination, {})
        up_to_date = self.excused or not set(WHOLE) <= set(self.carried)
        for uid, report in stored.items():
            if report.modality != "SR" or report.patient != self.patient or "withdrawn" in report.headline:
                continue
            marks = f"{uid[:-1]}{_ENDINGS[ResultType.PR]}"
            whole = (
                not report.headline.endswith(("slices", "signed"))
                or marks in stored
                or (destination, marks) in self.unwanted
            )
            if whole and (up_to_date or report.headline.startswith(f"{len(WHOLE)} s")):
                return True
        return False


@dataclass
class Study:
    uid: str
    first_patient: Patient
    patient: Patient  # at its source, now
    record: Record = field(default_factory=Record)


class Pacs:
    """Answers with `status`, after taking `grace` objects. Notes what comes under the wrong patient."""

    def __init__(self, name, studies):
        self.name, self.studies = name, studies
        self.status = self.grace = 0
        self.down_since = None
        self.failed = set()  # UIDs whose last answer was a failure
        self.faults = []

    def echo(self):
        if self.down_since is not None:
            raise Unreachable("it is switched off")
        return "it answers"

    def find(self, level, keys):
        self.echo()
        study, answer = self.studies[keys["StudyInstanceUID"]], Dataset()
        answer.StudyInstanceUID, answer.PatientID = study.uid, f"ID{study.patient.number:08}"
        return [answer]

    def retrieve(self, study_uid, series_uid, into, deadline):
        """It has the images that the node was sent, under the patient whom their source now names."""
        study = self.studies[study_uid]
        for number in set(WHOLE) & set(study.record.carried):
            (incoming := into.incoming()).write(image(study_uid, number, study.patient))
            into.commit([into.admit(incoming, Sender("PACS", prior=True))])
            study.record.receive(number, study.patient)

    def store(self, files):
        self.echo()
        for file in files:
            yield self._take(file.read_bytes())

    def _take(self, data):
        record = self.studies[_STUDY_UID.search(data)[0].decode()].record
        uid, stored = _read(data, len(record.carried))
        if (patient := Patient.of(data)) != record.patient:
            self.faults.append(
                f"an object left under {patient}, while the study's patient is {record.patient}"
            )
        is_note = ResultType.KO.sop_class_uid.encode() in data
        if stored and not (is_note or stored.headline.endswith("signed") or "withdrawn" in stored.headline):
            if self.name == VERIFIED_ONLY:
                self.faults.append("an unsigned result went to a PACS that takes verified ones only")
            if record.verified:
                self.faults.append("an unsigned result followed a signed one")
        self.grace -= 1
        status = self.status if self.grace < 0 else 0
        receipt = (
            Receipt(Answer.UNANSWERED, "it broke off")
            if status == LOST_ANSWER
            else Receipt.for_status(status)
        )
        if stored and receipt.answer in (Answer.STORED, Answer.UNANSWERED):
            record.stored.setdefault(self.name, {}).setdefault(uid, stored)
        if receipt.answer is Answer.UNWANTED:
            record.unwanted.add((self.name, uid))
        (self.failed.discard if receipt.answer is Answer.STORED else self.failed.add)(uid)
        return receipt


def _read(data, image_count):
    """An object's UID, and what it says; nothing for the second copy of an SR."""
    if found := _RESULT.search(data):
        uid, headline = (each.decode() for each in found.groups())
        modality = "SR" if uid.endswith(str(_ENDINGS[ResultType.SR])) else "PR"
        return uid, Stored(Patient.of(data), modality, headline, None)
    notice = dcmread(io.BytesIO(data))
    headline = notice.ContributingEquipmentSequence[0].ContributionDescription
    stored = Stored(Patient.of(data), notice.Modality, headline, (str(_texts(notice)), image_count))
    return str(notice.SOPInstanceUID), stored if notice.InstanceNumber > 0 else None


def _texts(dataset):
    return [item.get("TextValue") or _texts(item) for item in dataset.get("ContentSequence", ())]
