"""The patient, study and request attributes that every result carries, taken from one source header."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from typing import Any

from pydicom import DataElement, Dataset, config
from pydicom.charset import convert_encodings, python_encoding
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.errors import BytesLengthException
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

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
_DEIDENTIFICATION = ("DeidentificationMethod", "DeidentificationMethodCodeSequence")
_REQUEST = ("RequestedProcedureID", "RequestedProcedureDescription", "RequestedProcedureCodeSequence")
_CODE = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}
_NO_ASCII = {"ISO 2022 IR 87", "ISO 2022 IR 159"}  # as the first term, these cannot spell our own words


def subject_of(source: Dataset, in_utf_8: bool = False) -> Dataset:
    """Copy the patient and study attributes from a source header, in a valid form.

    Text keeps the source's character set and its very bytes, unless it is asked for `in_utf_8`. What is
    absent or unreadable is left empty, never guessed.
    """
    character_set = None if in_utf_8 else _character_set(source)
    subject = Dataset()
    subject.SpecificCharacterSet = character_set or UTF_8
    for keyword in _ALWAYS:
        setattr(subject, keyword, "")
    _copy(source, subject, (*_ALWAYS, *_IF_PRESENT), keep_bytes=bool(character_set))
    subject.PatientSex = _SEXES.get(_text(source, "PatientSex").upper(), "")
    subject.PatientBirthDate = _date(_text(source, "PatientBirthDate"))
    subject.StudyDate = _date(_text(source, "StudyDate"))
    subject.StudyTime = _time(_text(source, "StudyTime"))
    if re.fullmatch(r"[0-9]{3}[DWMY]", age := _text(source, "PatientAge")):
        subject.PatientAge = age
    if (removed := _text(source, "PatientIdentityRemoved").upper()) in ("YES", "NO"):
        subject.PatientIdentityRemoved = removed
        _copy(source, subject, _DEIDENTIFICATION)
        if removed == "YES" and not any(keyword in subject for keyword in _DEIDENTIFICATION):
            subject.DeidentificationMethod = "Not stated in the source images"
    return subject


def requests_of(source: Dataset) -> list[Dataset]:
    """Copy the ID, description and code of each requested procedure that a source header names."""
    requests = []
    for request in _value(source, "RequestAttributesSequence") or [source]:
        _copy(request, copied := Dataset(), _REQUEST)
        if copied:
            requests.append(copied)
    return requests


def local_time(source: Dataset) -> datetime:
    """Give the time now, at the source's offset from UTC, or else at this machine's.

    An object has one offset for all its times, and the study's time is copied from the source.
    """
    stated = re.fullmatch(r"([+-])(0[0-9]|1[0-4])([0-5][0-9])", _text(source, "TimezoneOffsetFromUTC"))
    if not stated:
        return datetime.now().astimezone()
    offset = timedelta(hours=int(stated[2]), minutes=int(stated[3]))
    return datetime.now(timezone(offset if stated[1] == "+" else -offset))


def can_encode(subject: Dataset, text: str) -> bool:
    """Tell whether text is sure to survive in the subject's character set."""
    is_latin_1 = subject.SpecificCharacterSet == LATIN_1 and max(text, default="") <= "\xff"
    return text.isascii() or is_latin_1 or subject.SpecificCharacterSet == UTF_8


def patient(source: Dataset) -> tuple[str, str]:
    """Give the two lines that head a page: the name in each of its scripts, and the study's identifiers."""
    groups = (" ".join(group.replace("^", " ").split()) for group in _text(source, "PatientName").split("="))
    days = (_date(_text(source, keyword)) for keyword in ("PatientBirthDate", "StudyDate"))
    born, day = (d and f"{d[:4]}-{d[4:6]}-{d[6:]}" for d in days)
    details = {
        "ID": _text(source, "PatientID"),
        "Born": born,
        "Study": day,
        "Accession": _text(source, "AccessionNumber"),
    }
    line = "  ·  ".join(f"{key} {' '.join(value.split())}" for key, value in details.items() if value)
    return "  ·  ".join(filter(None, groups)) or "Name not given", line


def _character_set(source: Dataset) -> str | list[str] | None:
    """Give the source's character set if it is usable, so that a PACS finds the same bytes."""
    declared = source.get("SpecificCharacterSet") or LATIN_1
    terms = [declared] if isinstance(declared, str) else list(declared)
    if terms == ["ISO_IR 6"]:
        return LATIN_1
    return terms if set(terms) <= set(python_encoding) and terms[0] not in _NO_ASCII else None


def _copy(source: Dataset, target: Dataset, keywords: tuple[str, ...], keep_bytes: bool = False) -> None:
    for keyword in keywords:
        value, raw = _value(source, keyword), source.get_item(keyword)
        if value and keyword.endswith("CodeSequence"):
            value = [each for each in map(_code, value) if len(each) == len(_CODE)]
        if value:
            vr = dictionary_VR(keyword)
            if keep_bytes and vr in CUSTOMIZABLE_CHARSET_VR and isinstance(raw, RawDataElement):
                value = (
                    value if raw.value.isascii() and b"\x1b" not in raw.value else raw.value.rstrip(b" \0")
                )
            target.add(DataElement(keyword, vr, value, validation_mode=config.IGNORE))


def _code(source: Dataset) -> Dataset:
    _copy(source, code := Dataset(), _CODE)
    return code


def _value(source: Dataset, keyword: str) -> Any:
    """Decode an attribute, or give None, without storing it in `source`, which would lose its bytes."""
    element = source.get_item(keyword)
    if isinstance(element, RawDataElement):
        encoding = source.original_character_set or convert_encodings(source.get("SpecificCharacterSet"))
        try:
            element = convert_raw_data_element(element, encoding=encoding, ds=source)
        except (ValueError, NotImplementedError, OSError, BytesLengthException):
            return None
    if element is None or (element.VR == "SQ") != keyword.endswith("Sequence"):
        return None
    return element.value


def _text(source: Dataset, keyword: str) -> str:
    return str(_value(source, keyword) or "").strip()


def _date(text: str) -> str:
    if match := re.fullmatch(r"([12][0-9]{3})[-./]?([0-9]{2})[-./]?([0-9]{2})", text):
        with suppress(ValueError):
            return f"{date(*map(int, match.groups())):%Y%m%d}"
    return ""


def _time(text: str) -> str:
    text = text.replace(":", "")
    return text if re.fullmatch(r"([01][0-9]|2[0-3])([0-5][0-9]([0-5][0-9](\.[0-9]{1,6})?)?)?", text) else ""
