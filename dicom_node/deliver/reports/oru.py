"""A report as an HL7 2.5.1 ORU^R01 message."""

import re
import textwrap
from collections.abc import Iterator

import hl7

from dicom_node.config.settings import DestinationSettings
from dicom_node.deliver.reports import radelement
from dicom_node.deliver.reports.radelement import Concept, Quantity
from dicom_node.deliver.reports.report import IMAGING_REPORT_LOINC, TITLE, Report
from dicom_node.ledger.messages import ReportStatus

ENCODING = "utf-8"
MAX_LINE = 160  # some parsers hold any value of OBX-5 to the 199 characters of a string, escapes included

# OBR-25 (table 0123) and OBX-11 (table 0085). X is "cancelled", and W "post original as wrong".
_STATUSES = {
    ReportStatus.PRELIMINARY: ("P", "P"),
    ReportStatus.FINAL: ("F", "F"),
    ReportStatus.CORRECTED: ("C", "C"),
    ReportStatus.WITHDRAWN: ("X", "W"),
    ReportStatus.MISIDENTIFIED: ("X", "W"),
}
_HEADER = "MSH|^~\\&|"
_ESCAPER = hl7.parse(_HEADER)
_TIME = "%Y%m%d%H%M%S%z"
_REPORT = f"{IMAGING_REPORT_LOINC}^Diagnostic Imaging Report^LN"
_NAME_GROUPS = "AIP"  # alphabetic, ideographic, phonetic: the order in DICOM, and the codes of table 0465

Fields = dict[int, str | list[str]]
"""A segment's fields by number, already escaped. A list holds repetitions."""


def oru_r01(report: Report, destination: DestinationSettings) -> hl7.Message:
    """Write the whole report. It comes out the same at every try."""
    patient, study = report.patient, report.study
    own_number = _components(report.number, destination.sending_application)
    result_status, observation_status = _STATUSES[report.status]
    study_time = re.match(r"([01][0-9]|2[0-3])([0-5][0-9]){0,2}|", study.study_time.replace(":", ""))
    message = hl7.parse(_HEADER)
    _fill(message.segment("MSH"), _header(report, destination))
    segments: list[tuple[str, Fields]] = [
        (
            "PID",
            {
                1: "1",
                3: _components(patient.patient_id, "", "", patient.issuer or destination.issuer or "", "MR"),
                5: list(_names(patient.patient_name)) or "^^^^^^U",  # unspecified: the field is required
                7: patient.birth_date,
                8: patient.sex,
            },
        ),
        ("PV1", {1: "1", 2: "U"}),
        ("ORC", {1: "RE", 3: own_number}),
        (
            "OBR",
            {
                1: "1",
                3: own_number,
                4: _components(IMAGING_REPORT_LOINC, TITLE, "LN"),
                7: study.study_date and study.study_date + (study_time[0] if study_time else ""),
                18: _escaped(patient.accession),
                22: f"{report.reported:{_TIME}}",
                24: "CT",
                25: result_status,
                32: _interpreter(report.reader or ""),
            },
        ),
    ]
    for number, fields in enumerate(_observations(report), 1):
        segments.append(("OBX", {1: str(number), 11: observation_status} | fields))
    for name, fields in segments:
        message.append(_fill(message.create_segment([message.create_field([name])]), fields))
    return message


def _header(report: Report, destination: DestinationSettings) -> Fields:
    return {
        3: _escaped(destination.sending_application),
        4: _escaped(destination.sending_facility),
        5: _escaped(destination.receiving_application),
        6: _escaped(destination.receiving_facility),
        7: f"{report.issued:{_TIME}}",
        9: "ORU^R01^ORU_R01",
        10: report.control_id,
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }


def _observations(report: Report) -> Iterator[Fields]:
    """Yield the text, the study's UID, and each nodule's elements with its number as the sub-ID."""
    is_abnormal = report.nodules or report.findings.get("opacities")
    paragraphs = (textwrap.wrap(each, MAX_LINE, break_on_hyphens=False) for each in report.text.split("\n"))
    lines = [_escaped(line) for each in paragraphs for line in each or [""]]
    yield {2: "TX", 3: _REPORT, 5: lines, 8: "A" if is_abnormal else ""}
    yield {2: "ST", 3: "113014^DICOM Study^DCM", 5: _escaped(report.study.uid), 11: "O"}
    for nodule in report.nodules:
        for element, value in radelement.elements(nodule, report.findings):
            named: Fields = {3: _coded(element), 4: str(nodule["number"])}
            if isinstance(value, Quantity):
                yield named | {2: "NM", 5: str(value.value), 6: _components(value.unit, "", "UCUM")}
            else:
                yield named | {2: "CE", 5: _coded(value)}


def _names(name: str) -> Iterator[str]:
    """Yield a DICOM name in each of its scripts. HL7 puts the suffix before the prefix."""
    for group, code in zip(name.split("="), _NAME_GROUPS, strict=False):
        family, given, middle, prefix, suffix = [*group.split("^", 4), "", "", "", ""][:5]
        if group.strip("^ "):
            yield _components(family, given, middle, suffix, prefix, "", "", code if "=" in name else "")


def _interpreter(name: str) -> str:
    """Write a reader's "Family, Given" after an empty ID. Without a comma, any order is in use."""
    return "&".join(["", *(_escaped(part.strip()) for part in name.split(",", 1))]).rstrip("&")


def _coded(concept: Concept) -> str:
    return _components(concept.code, concept.name, concept.code and "RADELEMENT")


def _components(*texts: str) -> str:
    return "^".join(map(_escaped, texts)).rstrip("^")


def _escaped(text: str) -> str:
    """Make any text a value: never a delimiter, the end of the block, or the order to delete a field."""
    text = "".join(" " if each < " " or each == "\x7f" else each for each in text)
    quotes = {'"': "X22"} if text.strip() == '""' else None
    # The library would spell other scripts as hexadecimal code points, which no receiver reads as UTF-8.
    return re.sub("[ -~]+", lambda run: _ESCAPER.escape(run[0], quotes), text)


def _fill(segment: hl7.Segment, fields: Fields) -> hl7.Segment:
    for number, value in fields.items():
        for repetition, text in enumerate([value] if isinstance(value, str) else value, 1):
            if value:
                segment.assign_field(text, number, repetition)
    return segment
