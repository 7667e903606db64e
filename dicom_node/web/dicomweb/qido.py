"""QIDO-RS: searching what is kept."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from dicom_node.ledger import dicomweb
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.images import STUDY_ATTRIBUTES, representative_file
from dicom_node.spool.files import Spool
from dicom_node.web import audit
from dicom_node.web.auth.access import Principal, Right, TheNode, needs
from dicom_node.web.dicomweb.dicom_json import DicomJsonResponse, attributes
from worker.intake.header import text_of
from worker.protocol.dicom_file import UnreadableFile, read_header
from worker.protocol.identity import PRODUCT

router = APIRouter(prefix="/dicom-web", include_in_schema=False)

MAX_STUDIES = 100
MAX_INSTANCES = 25_000
MAX_AUDITED_CHARACTERS = 500
# The keys that PS3.18 table 10.6.1-5 requires, and the descriptions. Some are read from files.
_STUDY_KEYS_IN_FILES = ("StudyID", "ReferringPhysicianName")
_SERIES_KEYS_IN_FILES = ("PerformedProcedureStepStartDate", "PerformedProcedureStepStartTime")
_REQUEST = "RequestAttributesSequence"
_KEYS_OF_REQUEST = ("ScheduledProcedureStepID", "RequestedProcedureID")
_REQUEST_KEYS = tuple(f"{_REQUEST}.{keyword}" for keyword in _KEYS_OF_REQUEST)
STUDY_KEYS = (*STUDY_ATTRIBUTES.values(), "ModalitiesInStudy", *_STUDY_KEYS_IN_FILES)
SERIES_KEYS: tuple[str, ...] = (
    *STUDY_KEYS,
    "SeriesInstanceUID",
    "Modality",
    "SeriesNumber",
    "SeriesDescription",
)
SERIES_KEYS += (*_SERIES_KEYS_IN_FILES, *_REQUEST_KEYS)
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
    study_uid = request.path_params.get("study_uid")
    asked = ", ".join(
        f"{name}={key}" for name, key in keys.items() if not (study_uid and name.endswith("UID"))
    )
    audit.record_look(node.ledger, request, who, "search", study_uid, asked[:MAX_AUDITED_CHARACTERS])
    with node.ledger.read() as db:
        records = _Search(db, node.spool, keys, f"{request.base_url}dicom-web").records(level)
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
        name = ".".join(map(_keyword, name.split(".")))
        if name not in supported:  # to ignore it would answer a wider question than was asked
            raise HTTPException(400, f"Searches at this level can match only {', '.join(supported)}.")
        keys[name] = value
    named = {"StudyInstanceUID": "study_uid", "SeriesInstanceUID": "series_uid"}
    return keys | {
        key: request.path_params[name] for key, name in named.items() if name in request.path_params
    }


def _keyword(tag_or_keyword: str) -> str:
    with suppress(ValueError, OverflowError):
        return keyword_for_tag(int(tag_or_keyword, 16))
    return tag_or_keyword


class _Search:
    """One query. A file's header is read only for what has matched on everything in the ledger."""

    def __init__(self, db: Transaction, spool: Spool, keys: dict[str, str], base_url: str) -> None:
        self._db = db
        self._spool = spool
        self._keys = keys
        self._base_url = base_url

    def records(self, level: str) -> Iterator[Record]:
        """Yield the matches at a level, the newest study first."""
        uids = self._keys.get("StudyInstanceUID", "").replace("\\", ",").split(",")
        for study in dicomweb.kept_studies(self._db, uids if any(uids) else ()):
            record = {keyword: getattr(study, field) for field, keyword in STUDY_ATTRIBUTES.items()}
            if not self._matches(record):
                continue
            series = _series(self._db, study.id)
            record |= {
                "ModalitiesInStudy": sorted({each["Modality"] for each in series}),
                "NumberOfStudyRelatedSeries": len(series),
                "NumberOfStudyRelatedInstances": sum(
                    each["NumberOfSeriesRelatedInstances"] for each in series
                ),
                "RetrieveURL": f"{self._base_url}/studies/{study.uid}",
                "InstanceAvailability": "ONLINE",
            }
            if not self._matches(record):
                continue
            header = self._header(representative_file(self._db, study.id))
            record |= _texts(header, (*_STUDY_KEYS_IN_FILES, "PatientBirthDate", "PatientSex"))
            if not self._matches(record):
                continue
            if level == "studies":
                yield record
                continue
            for each in filter(self._matches, series):
                yield from self._in_series(record, each, level)

    def _in_series(self, study: Record, series: Record, level: str) -> Iterator[Record]:
        instances = dicomweb.instances(self._db, study["StudyInstanceUID"], series["SeriesInstanceUID"])
        header = self._header(instances[0].file if instances else None)
        url = f"{study['RetrieveURL']}/series/{series['SeriesInstanceUID']}"
        series = series | _texts(header, _SERIES_KEYS_IN_FILES) | {"RetrieveURL": url}
        requests = [_texts(item, _KEYS_OF_REQUEST) for item in _requests(header)]
        # All the keys within a sequence must match one item (PS3.4 C.2.2.2.6).
        items = [{f"{_REQUEST}.{key}": value for key, value in each.items()} for each in requests]
        if not self._matches(series) or not any(map(self._matches, items or [dict.fromkeys(_REQUEST_KEYS)])):
            return
        if level == "series":
            yield study | series | {_REQUEST: [attributes(**each) for each in requests]}
            return
        for instance in instances:
            record = {
                "StudyInstanceUID": study["StudyInstanceUID"],
                "SeriesInstanceUID": instance.series_uid,
                "SOPInstanceUID": instance.uid,
                "SOPClassUID": instance.sop_class,
                "InstanceNumber": instance.number,
                "AvailableTransferSyntaxUID": instance.syntax,
                "RetrieveURL": f"{url}/instances/{instance.uid}",
                "InstanceAvailability": "ONLINE",
            }
            if self._matches(record):
                yield record

    def _matches(self, record: Record) -> bool:
        """Match on those keys that the record has."""
        return all(_match(name, record[name], key) for name, key in self._keys.items() if name in record)

    def _header(self, file: str | None) -> Dataset:
        if file:
            with suppress(UnreadableFile, FileNotFoundError), self._spool.path(file).open("rb") as stream:
                return read_header(stream).dataset
        return Dataset()


def _texts(dataset: Dataset, keywords: Iterable[str]) -> Record:
    return {keyword: text_of(dataset, keyword) for keyword in keywords}


def _requests(header: Dataset) -> list[Dataset]:
    with suppress(Exception):  # pydicom parses a sequence on first use, and raises many kinds of error
        return [item for item in header.get(_REQUEST) or () if isinstance(item, Dataset)]
    return []


def _series(db: Transaction, study_id: int) -> list[Record]:
    rows = [
        (each.uid, each.modality, each.number, each.description, each.image_count)
        for each in dicomweb.received_series(db, study_id)
    ]
    for result in dicomweb.result_series(db, study_id):
        kind = result.kind.upper()
        modality = _RESULT_MODALITIES.get(result.kind, kind)
        rows.append((result.uid, modality, None, f"{PRODUCT} {kind}", result.object_count))
    names = (
        "SeriesInstanceUID",
        "Modality",
        "SeriesNumber",
        "SeriesDescription",
        "NumberOfSeriesRelatedInstances",
    )
    return [dict(zip(names, each, strict=True)) for each in rows]


def _match(keyword: str, value: Any, key: str) -> bool:
    """Match one attribute as PS3.4 C.2.2.2 says. Names match in any case."""
    alternatives = set(key.replace("\\", ",").split(","))
    if key == "*":
        return True
    if isinstance(value, list):
        return not alternatives.isdisjoint(value)
    if keyword.endswith("UID"):
        return value in alternatives
    if keyword.endswith(("Date", "Time")) and "-" in key:
        first, _, last = key.partition("-")
        return bool(value) and first <= value and value[: len(last)] <= last
    text = "" if value is None else str(value)
    if keyword.endswith("Name"):
        text, key = text.casefold(), key.casefold()
    return fnmatchcase(text, key.replace("[", "[[]"))
