"""WADO-RS: objects as they were received, their metadata, and their frames."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydicom import DataElement, Dataset, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import get_frame
from pydicom.pixels import pack_bits, pixel_array
from pydicom.pixels.utils import get_expected_length, get_nr_frames

from dicom_node.ledger import dicomweb
from dicom_node.ledger.dicomweb import Instance
from dicom_node.spool.files import MB
from dicom_node.web import audit
from dicom_node.web.auth.access import Principal, Right, TheNode, needs
from dicom_node.web.dicomweb.dicom_json import DicomJsonResponse
from worker.protocol import multipart
from worker.protocol.dicom_file import MAX_HEADER_BYTES

router = APIRouter(prefix="/dicom-web", include_in_schema=False)

STUDY = "/studies/{study_uid}"
SERIES = STUDY + "/series/{series_uid}"
INSTANCE = SERIES + "/instances/{sop_uid}"
OCTETS = "application/octet-stream"
BULK_BYTES = 1024

# PS3.18 table 8.7.3-5, by the start of the transfer syntax's name.
_FRAME_TYPES = {
    "High-Throughput JPEG 2000": "image/jphc",
    "JPEG 2000": "image/jp2",
    "JPEG-LS": "image/jls",
    "JPEG": "image/jpeg",
    "RLE": "image/dicom-rle",
}


def _requested(
    request: Request, node: TheNode, who: Annotated[Principal, needs(Right.READ, Right.LEASE)]
) -> list[Instance]:
    named = request.path_params
    if Right.LEASE in who.rights and named["study_uid"] not in who.study_uids:
        raise HTTPException(403, "The lease is for another study.")
    with node.ledger.read() as db:
        instances = dicomweb.instances(db, named["study_uid"], named.get("series_uid"), named.get("sop_uid"))
    if not instances:
        raise HTTPException(404, "Nothing of that is kept here.")
    audit.record_look(node.ledger, request, who, "retrieve", named["study_uid"])
    return instances


Requested = Annotated[list[Instance], Depends(_requested)]


@router.get(STUDY)
@router.get(SERIES)
@router.get(INSTANCE)
def objects(request: Request, node: TheNode, instances: Requested) -> Response:
    """Retrieve the instances of a study or series, or one instance, as DICOM files."""
    _check_accept(request, multipart.DICOM, {instance.syntax for instance in instances})
    parts = (
        (f"{multipart.DICOM}; transfer-syntax={instance.syntax}", _chunks(node.spool.path(instance.file)))
        for instance in instances
    )
    content_type, body = multipart.join(parts)
    return StreamingResponse(_gathered(body), media_type=content_type)


@router.get(STUDY + "/metadata")
@router.get(SERIES + "/metadata")
@router.get(INSTANCE + "/metadata")
def metadata(node: TheNode, instances: Requested) -> Response:
    """Retrieve the attributes of each instance as DICOM JSON, without pixels and bulk data."""

    def body() -> Iterator[bytes]:
        for number, instance in enumerate(instances):
            dataset = dcmread(
                node.spool.path(instance.file), stop_before_pixels=True, defer_size=MAX_HEADER_BYTES
            )
            for tag in [tag for tag, element in dataset.items() if _is_unread(element)]:
                del dataset[tag]
            dataset.walk(_drop_bulk)
            yield (b"," if number else b"[") + json.dumps(
                dataset.to_json_dict(suppress_invalid_tags=True)
            ).encode()
        yield b"]"

    return StreamingResponse(_gathered(body()), media_type=DicomJsonResponse.media_type)


@router.get(INSTANCE + "/frames/{numbers}")
def frames(request: Request, node: TheNode, instances: Requested, numbers: str) -> Response:
    """Retrieve frames of an instance, by their numbers from 1."""
    if not re.fullmatch(r"[0-9]{1,6}(,[0-9]{1,6})*", numbers):
        raise HTTPException(400, "Frames are numbers from 1, separated by commas.")
    syntax = syntax_of_file = uid.UID(instances[0].syntax)
    if syntax.is_encapsulated:
        media_type = next(each for name, each in _FRAME_TYPES.items() if syntax.name.startswith(name))
    else:
        media_type, syntax = OCTETS, uid.ExplicitVRLittleEndian if syntax.is_little_endian else syntax
    _check_accept(request, media_type, {syntax})
    path = node.spool.path(instances[0].file)
    dataset = dcmread(path, defer_size=None if syntax_of_file.is_deflated else BULK_BYTES)
    indices = [int(number) - 1 for number in numbers.split(",")]
    if "PixelData" not in dataset or not all(
        0 <= index < get_nr_frames(dataset, warn=False) for index in indices
    ):
        raise HTTPException(404, "The object has no such frame.")
    parts = ((f"{media_type}; transfer-syntax={syntax}", [_frame(path, dataset, index)]) for index in indices)
    content_type, body = multipart.join(parts, media_type)
    return StreamingResponse(_gathered(body), media_type=content_type)


def _frame(path: Path, dataset: Dataset, index: int) -> bytes:
    """Reads no more of a large object than the one frame."""
    count, encapsulated = (
        get_nr_frames(dataset, warn=False),
        dataset.file_meta.TransferSyntaxUID.is_encapsulated,
    )
    if dataset.BitsAllocated == 1 and not encapsulated:  # a segmentation's frames need not start on a byte
        return pack_bits(pixel_array(path, index=index), pad=False)
    pixels: Any = dataset.get_item("PixelData", keep_deferred=True)
    with path.open("rb") if _is_unread(pixels) else io.BytesIO(pixels.value) as file:
        file.seek(pixels.value_tell if _is_unread(pixels) else 0)
        if encapsulated:
            return get_frame(file, index, number_of_frames=count)
        size = get_expected_length(dataset) // count
        file.seek(index * size, io.SEEK_CUR)
        return file.read(size)


def _is_unread(element: DataElement | RawDataElement) -> bool:
    return isinstance(element, RawDataElement) and element.value is None and element.length > 0


def _check_accept(request: Request, media_type: str, syntaxes: set[str]) -> None:
    """Nothing is transcoded, so a caller that names transfer syntaxes must name the ones that we hold."""
    accept = request.headers.get("Accept", "*/*").lower()
    named = set(re.findall(r'transfer-syntax="?([0-9.*]+)', accept))
    if not re.search(r"\*/\*|multipart/", accept) or (named and "*" not in named and not syntaxes <= named):
        held = ", ".join(sorted(syntaxes))
        raise HTTPException(406, f'This is kept as multipart/related; type="{media_type}", in {held}.')


def _drop_bulk(dataset: Dataset, element: DataElement) -> None:
    if isinstance(element.value, bytes) and len(element.value) > BULK_BYTES:
        del dataset[element.tag]


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while chunk := file.read(MB):
            yield chunk


def _gathered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each chunk of a response costs a trip to another thread."""
    pending, size = [], 0
    for chunk in chunks:
        pending.append(chunk)
        size += len(chunk)
        if size >= MB:
            yield b"".join(pending)
            pending, size = [], 0
    yield b"".join(pending)
