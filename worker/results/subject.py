"""The patient and study attributes that every result carries, taken from one source header."""

import re
from contextlib import suppress
from datetime import date

from pydicom import DataElement, Dataset, config
from pydicom.charset import python_encoding

LATIN_1, UTF_8 = "ISO_IR 100", "ISO_IR 192"

# A PACS files our objects by these, so they go back exactly as they came, valid or not.
_ALWAYS = (
    "StudyInstanceUID",
    "PatientName",
    "PatientID",
    "AccessionNumber",
    "StudyID",
    "ReferringPhysicianName",
)
_IF_PRESENT = (
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "IssuerOfAccessionNumberSequence",
    "StudyDescription",
)
_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}
_NO_ASCII = {"ISO 2022 IR 87", "ISO 2022 IR 159"}  # as the first term, these cannot spell our own words


def subject_of(source: Dataset) -> Dataset:
    """Copy the patient and study attributes from a source header, in a valid form.

    What is absent or unreadable is left empty, never guessed.
    """
    subject = Dataset()
    subject.SpecificCharacterSet = _character_set(source)
    for keyword in _ALWAYS:
        setattr(subject, keyword, "")
    for keyword in (*_ALWAYS, *_IF_PRESENT):
        if source.get(keyword):
            element = source[keyword]
            subject.add(DataElement(element.tag, element.VR, element.value, validation_mode=config.IGNORE))
    subject.PatientSex = _SEXES.get(_text(source, "PatientSex").upper(), "")
    subject.PatientBirthDate = _date(_text(source, "PatientBirthDate"))
    subject.StudyDate = _date(_text(source, "StudyDate"))
    subject.StudyTime = _time(_text(source, "StudyTime"))
    if re.fullmatch(r"[0-9]{3}[DWMY]", age := _text(source, "PatientAge")):
        subject.PatientAge = age
    return subject


def patient(subject: Dataset) -> tuple[str, str]:
    """Give the two lines that head a page: the name in each of its scripts, and the study's identifiers."""
    groups = (" ".join(group.replace("^", " ").split()) for group in str(subject.PatientName).split("="))
    born, day = (d and f"{d[:4]}-{d[4:6]}-{d[6:]}" for d in (subject.PatientBirthDate, subject.StudyDate))
    details = {"ID": subject.PatientID, "Born": born, "Study": day, "Accession": subject.AccessionNumber}
    line = "  ·  ".join(f"{key} {' '.join(str(value).split())}" for key, value in details.items() if value)
    return "  ·  ".join(filter(None, groups)) or "Name not given", line


def _character_set(source: Dataset) -> str | list[str]:
    """The source's own, so that a PACS which compares bytes, or knows no Unicode, finds the same name."""
    declared = source.get("SpecificCharacterSet") or LATIN_1
    terms = [declared] if isinstance(declared, str) else list(declared)
    if terms == ["ISO_IR 6"]:
        return LATIN_1
    return terms if set(terms) <= set(python_encoding) and terms[0] not in _NO_ASCII else UTF_8


def _text(source: Dataset, keyword: str) -> str:
    return str(source.get(keyword) or "").strip()


def _date(text: str) -> str:
    if match := re.fullmatch(r"([12][0-9]{3})[-./]?([0-9]{2})[-./]?([0-9]{2})", text):
        with suppress(ValueError):
            return f"{date(*map(int, match.groups())):%Y%m%d}"
    return ""


def _time(text: str) -> str:
    text = text.replace(":", "")
    return text if re.fullmatch(r"([01][0-9]|2[0-3])([0-5][0-9]([0-5][0-9](\.[0-9]{1,6})?)?)?", text) else ""
