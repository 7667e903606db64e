"""A report as a FHIR R4 transaction: a DiagnosticReport, and an Observation for each nodule.

Each resource is put under an ID that we choose, so a transaction that arrives twice makes nothing twice.
"""

import base64
import hashlib
from datetime import date

from dicom_node.deliver.reports import radelement
from dicom_node.deliver.reports.radelement import PULMONARY_NODULE, Concept, Quantity
from dicom_node.deliver.reports.report import IMAGING_REPORT_LOINC, TITLE, Json, Report
from dicom_node.ledger.messages import ReportStatus

_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_ENTERED_IN_ERROR = "entered-in-error"


def transaction(resources: list[Json], base_url: str) -> Json:
    """Bundle resources so that the server stores all of them or none."""
    paths = (f"{each['resourceType']}/{each['id']}" for each in resources)
    entries = [
        {"fullUrl": f"{base_url}/{path}", "resource": each, "request": {"method": "PUT", "url": path}}
        for path, each in zip(paths, resources, strict=True)
    ]
    return _pruned({"resourceType": "Bundle", "type": "transaction", "entry": entries})


def resources(report: Report, patient: str | None) -> list[Json]:
    """Write the report and its nodules, and mark the other nodules of earlier versions as errors.

    `patient` is the ID of the server's Patient resource.
    """
    common = _common(report, patient)
    observations = [common | _observation(report, each) for each in report.nodules]
    standing = {each["id"] for each in observations}
    errors = [
        {
            "resourceType": "Observation",
            "id": each,
            "status": _ENTERED_IN_ERROR,
            "code": _concept(PULMONARY_NODULE),
        }
        for each in sorted({_observation_id(report, each) for each in report.earlier_nodules} - standing)
    ]
    return [
        _pruned(each) for each in (common | _diagnostic_report(report, observations), *observations, *errors)
    ]


def _common(report: Report, patient: str | None) -> Json:
    """Write what the report and its observations share. A misidentified report leaves every chart."""
    if report.status is ReportStatus.MISIDENTIFIED:
        return {"status": _ENTERED_IN_ERROR}
    day, accession = report.study.study_date, report.patient.accession
    order = {"type": {"coding": [{"system": f"{_TERMINOLOGY}/v2-0203", "code": "ACSN"}]}, "value": accession}
    return {
        "status": _ENTERED_IN_ERROR if report.status.takes_back else report.status.value,
        "subject": patient and {"reference": f"Patient/{patient}"},
        "basedOn": [{"type": "ServiceRequest", "identifier": order}] if accession else None,
        "effectiveDateTime": day and date.fromisoformat(day).isoformat(),
        "issued": report.reported.isoformat(timespec="seconds"),
    }


def _diagnostic_report(report: Report, observations: list[Json]) -> Json:
    text = {
        "contentType": "text/plain; charset=utf-8",
        "language": "en",
        "title": TITLE,
        "data": base64.b64encode(report.text.encode()).decode(),
    }
    return {
        "resourceType": "DiagnosticReport",
        "id": report.number,
        "category": [{"coding": [{"system": f"{_TERMINOLOGY}/v2-0074", "code": "RAD"}]}],
        "code": {"coding": [{"system": "http://loinc.org", "code": IMAGING_REPORT_LOINC}], "text": TITLE},
        "resultsInterpreter": _readers(report),
        "result": [{"reference": f"Observation/{each['id']}"} for each in observations],
        "imagingStudy": None if report.status is ReportStatus.MISIDENTIFIED else [_study(report)],
        "conclusion": report.conclusion,
        "presentedForm": [text],
    }


def _observation(report: Report, nodule: Json) -> Json:
    tracking_uid = nodule.get("tracking_uid")
    return {
        "resourceType": "Observation",
        "id": _observation_id(report, nodule),
        "identifier": [_uid(tracking_uid)] if tracking_uid else None,
        "category": [{"coding": [{"system": f"{_TERMINOLOGY}/observation-category", "code": "imaging"}]}],
        "code": _concept(PULMONARY_NODULE) | {"text": f"{nodule['kind'].capitalize()} {nodule['number']}"},
        "performer": _readers(report),
        "device": {"display": report.software},
        "derivedFrom": [_study(report)],
        "component": [
            {"code": _concept(element)} | _value(value)
            for element, value in radelement.elements(nodule, report.findings)
        ],
    }


def _observation_id(report: Report, nodule: Json) -> str:
    """Name a nodule by its place, since a reader's verdicts change the numbers."""
    return f"{report.number}-{hashlib.sha256(repr(nodule['center_mm']).encode()).hexdigest()[:12]}"


def _value(value: Concept | Quantity) -> Json:
    if isinstance(value, Concept):
        return {"valueCodeableConcept": _concept(value)}
    unit = {"unit": value.unit, "system": "http://unitsofmeasure.org", "code": value.unit}
    return {"valueQuantity": {"value": value.value} | unit}


def _concept(concept: Concept) -> Json:
    if not concept.code:
        return {"text": concept.name}
    return {"coding": [{"system": "https://radelement.org", "code": concept.code, "display": concept.name}]}


def _readers(report: Report) -> list[Json]:
    return [{"type": "Practitioner", "display": report.reader}] if report.reader else []


def _study(report: Report) -> Json:
    return {"type": "ImagingStudy", "identifier": _uid(report.study.uid)}


def _uid(uid: str) -> Json:
    return {"system": "urn:dicom:uid", "value": f"urn:oid:{uid}"}


def _pruned(element: Json) -> Json:
    """Leave out what is empty: FHIR allows no null, empty text or empty list."""
    return {key: value for key, value in element.items() if value}
