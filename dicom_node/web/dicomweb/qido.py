"""QIDO-RS: searching what is kept."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydicom.datadict import keyword_for_tag

from dicom_node.ledger import dicomweb
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.images import STUDY_ATTRIBUTES
from dicom_node.web import audit
from dicom_node.web.auth.access import Principal, Right, TheNode, needs
from dicom_node.web.dicomweb.dicom_json import DicomJsonResponse, attributes
from worker.protocol.identity import PRODUCT

router = APIRouter(prefix="/dicom-web", include_in_schema=False)

MAX_STUDIES = 100
MAX_INSTANCES = 25_000
STUDY_KEYS = (*STUDY_ATTRIBUTES.values(), "ModalitiesInStudy")
SERIES_KEYS = (*STUDY_KEYS, "SeriesInstanceUID", "Modality", "SeriesNumber", "SeriesDescription")
INSTANCE_KEYS = (*SERIES_KEYS, "SOPInstanceUID", "SOPClassUID", "InstanceNumber")
KEYS = {"studies": STUDY_KEYS, "series": SERIES_KEYS, "instances": INSTANCE_KEYS}
_NOT_KEYS = ("limit", "offset", "includefield", "fuzzymatching")
_RESULT_MODALITIES = {"sc": "OT", "pdf": "DOC"}

Record = dict[str, Any]


@router.get("/studies")
@router.get("/series")
@router.get("/instances")
@router.get("/studies/{study_uid}/series")
@router.get("/studies/{study_uid}/instances")
@router.get("/studies/{study_uid}/series/{series_uid}/instances")
def search(
    request: Request,
    node: TheNode,
    who: Annotated[Principal, needs(Right.READ)],
    limit: Annotated[int, Query(ge=0)] = MAX_INSTANCES,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """Search for studies, series or instances: the last word of the path says which."""
    level = request.url.path.rpartition("/")[2]
    keys = _matching_keys(request, KEYS[level])
    limit = min(limit, MAX_INSTANCES if level == "instances" else MAX_STUDIES)
    audit.record_look(node.ledger, request, who, "search", request.path_params.get("study_uid"))
    with node.ledger.read() as db:
        records = _records(db, level, keys, f"{request.base_url}dicom-web")
        found = list(islice(records, offset, offset + limit + 1))
    more = {"Warning": "299 Pulmonode: There are additional results that can be requested"}
    if not found[:limit]:
        return Response(status_code=204)
    return DicomJsonResponse(
        [attributes(**each) for each in found[:limit]], headers=more if found[limit:] else None
    )


def _matching_keys(request: Request, supported: Collection[str]) -> dict[str, str]:
    keys = {}
    for name, value in request.query_params.items():
        if name in _NOT_KEYS or not value:
            continue
        with suppress(ValueError, OverflowError):
            name = keyword_for_tag(int(name, 16))
        if name not in supported:  # to ignore it would answer a wider question than was asked
            raise HTTPException(400, f"Searches at this level can match only {', '.join(supported)}.")
        keys[name] = value
    named = {"StudyInstanceUID": "study_uid", "SeriesInstanceUID": "series_uid"}
    return keys | {
        key: request.path_params[name] for key, name in named.items() if name in request.path_params
    }


def _records(db: Transaction, level: str, keys: dict[str, str], base_url: str) -> Iterator[Record]:
    """The newest study first."""
    uids = keys.get("StudyInstanceUID", "").replace("\\", ",").split(",")
    for row in dicomweb.kept_studies(db, uids if any(uids) else ()):
        study = {keyword: getattr(row, column) for column, keyword in STUDY_ATTRIBUTES.items()}
        if not _matches(study, keys):
            continue
        series = _series(db, row.id)
        study |= {
            "ModalitiesInStudy": sorted({each["Modality"] for each in series}),
            "NumberOfStudyRelatedSeries": len(series),
            "NumberOfStudyRelatedInstances": sum(each["NumberOfSeriesRelatedInstances"] for each in series),
            "RetrieveURL": f"{base_url}/studies/{row.uid}",
        }
        if not _matches(study, keys):
            continue
        if level == "studies":
            yield study
            continue
        for each in (each for each in series if _matches(each, keys)):
            url = f"{study['RetrieveURL']}/series/{each['SeriesInstanceUID']}"
            if level == "series":
                yield study | each | {"RetrieveURL": url}
                continue
            for image in dicomweb.instances(db, row.uid, each["SeriesInstanceUID"]):
                instance = {
                    "StudyInstanceUID": row.uid,
                    "SeriesInstanceUID": image.series_uid,
                    "SOPInstanceUID": image.uid,
                    "SOPClassUID": image.sop_class,
                    "InstanceNumber": image.number,
                    "AvailableTransferSyntaxUID": image.syntax,
                    "RetrieveURL": f"{url}/instances/{image.uid}",
                }
                if _matches(instance, keys):
                    yield instance


def _series(db: Transaction, study_id: int) -> list[Record]:
    received = [
        (each.uid, each.modality, each.number, each.description, each.image_count)
        for each in dicomweb.received_series(db, study_id)
    ]
    made = [
        (each.uid, _RESULT_MODALITIES.get(each.kind, kind), None, f"{PRODUCT} {kind}", each.object_count)
        for each in dicomweb.result_series(db, study_id)
        for kind in [each.kind.upper()]
    ]
    names = (
        "SeriesInstanceUID",
        "Modality",
        "SeriesNumber",
        "SeriesDescription",
        "NumberOfSeriesRelatedInstances",
    )
    return [dict(zip(names, each, strict=True)) for each in (*received, *made)]


def _matches(record: Record, keys: dict[str, str]) -> bool:
    """On the keys that the record has (PS3.4 C.2.2.2)."""
    return all(_match(keyword, record[keyword], key) for keyword, key in keys.items() if keyword in record)


def _match(keyword: str, value: Any, key: str) -> bool:
    alternatives = set(key.replace("\\", ",").split(","))
    if isinstance(value, list):
        return not alternatives.isdisjoint(value)
    if keyword.endswith("UID"):
        return value in alternatives
    if keyword in ("StudyDate", "StudyTime") and "-" in key:
        first, _, last = key.partition("-")
        return bool(value) and first <= value and value[: len(last)] <= last
    text = "" if value is None else str(value)
    if keyword == "PatientName":
        text, key = text.casefold(), key.casefold()
    return fnmatchcase(text, key.replace("[", "[[]"))
