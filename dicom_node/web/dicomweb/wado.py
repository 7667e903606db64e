"""WADO-RS: objects, their metadata, and their frames."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Annotated, BinaryIO

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from pydicom.encaps import get_frame
from pydicom.pixels.utils import get_nr_frames
from pydicom.uid import UID, ExplicitVRLittleEndian
from python_multipart.multipart import parse_options_header

from dicom_node.dicom import transcoding
from dicom_node.ledger import dicomweb
from dicom_node.ledger.dicomweb import Instance
from dicom_node.spool.files import MB
from dicom_node.web import audit
from dicom_node.web.auth.access import Principal, Right, TheNode, needs
from dicom_node.web.dicomweb.dicom_json import DicomJsonResponse, attributes, from_dataset
from worker.protocol import multipart
from worker.protocol.dicom_file import UnreadableFile, read_header

router = APIRouter(prefix="/dicom-web", include_in_schema=False)

STUDY = "/studies/{study_uid}"
SERIES = STUDY + "/series/{series_uid}"
INSTANCE = SERIES + "/instances/{sop_uid}"
OCTETS = "application/octet-stream"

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
) -> Iterator[list[Instance]]:
    named = request.path_params
    if Right.LEASE in who.rights and named["study_uid"] not in who.study_uids:
        raise HTTPException(403, "The lease is for another study.")
    with node.ledger.read() as db:
        instances = dicomweb.instances(db, named["study_uid"], named.get("series_uid"), named.get("sop_uid"))
    if not instances:
        raise HTTPException(404, "Nothing of that is kept here.")
    with audit.looking(request, who, "retrieve", named["study_uid"]):
        yield instances


Requested = Annotated[list[Instance], Depends(_requested, scope="function")]


@router.get(STUDY)
@router.get(SERIES)
@router.get(INSTANCE)
def objects(request: Request, node: TheNode, instances: Requested) -> Response:
    """Retrieve the instances of a study or series, or one instance, as DICOM files."""
    as_kept = {syntax: _wants_as_kept(request, syntax) for syntax in {each.syntax for each in instances}}

    def parts() -> Iterator[tuple[str, Iterator[bytes]]]:
        for instance in instances:
            with node.spool.path(instance.file).open("rb") as file:
                converted = None if as_kept[instance.syntax] else _converted(file)
                syntax = ExplicitVRLittleEndian if converted else instance.syntax
                yield f"{multipart.DICOM}; transfer-syntax={syntax}", converted or _chunks(file)

    content_type, body = multipart.join(parts())
    return StreamingResponse(_gathered(body), media_type=content_type)


@router.get(STUDY + "/metadata")
@router.get(SERIES + "/metadata")
@router.get(INSTANCE + "/metadata")
def metadata(request: Request, node: TheNode, instances: Requested) -> Response:
    """Retrieve the attributes of each instance as DICOM JSON, without pixels and bulk data."""

    def body() -> Iterator[bytes]:
        for number, instance in enumerate(instances):
            # An earlier release may have kept a header that is over today's limits.
            found = attributes(
                SOPClassUID=instance.sop_class,
                SOPInstanceUID=instance.uid,
                StudyInstanceUID=request.path_params["study_uid"],
                SeriesInstanceUID=instance.series_uid,
            )
            with suppress(UnreadableFile), node.spool.path(instance.file).open("rb") as file:
                found = from_dataset(read_header(file).dataset)
            yield (b"," if number else b"[") + json.dumps(found).encode()
        yield b"]"

    return StreamingResponse(_gathered(body()), media_type=DicomJsonResponse.media_type)


@router.get(INSTANCE + "/frames/{numbers}")
def frames(request: Request, node: TheNode, instances: Requested, numbers: str) -> Response:
    """Retrieve frames of an instance, by their numbers from 1."""
    if not re.fullmatch(r"[0-9]{1,6}(,[0-9]{1,6})*", numbers):
        raise HTTPException(400, "Frames are numbers from 1, separated by commas.")
    kept = UID(instances[0].syntax)
    media_type = next((each for name, each in _FRAME_TYPES.items() if kept.name.startswith(name)), OCTETS)
    syntax = kept if kept.is_encapsulated else ExplicitVRLittleEndian
    if not _wants_as_kept(request, kept, media_type) or not kept.is_encapsulated:
        media_type, syntax = OCTETS, ExplicitVRLittleEndian
    pixels = _frames(
        node.spool.path(instances[0].file), [int(each) - 1 for each in numbers.split(",")], syntax
    )
    try:
        first = next(pixels)
    except (HTTPException, OSError):
        raise
    except Exception as error:  # each codec has errors of its own
        raise HTTPException(406, f"The frames cannot be given in {syntax.name}.") from error
    parts = ((f"{media_type}; transfer-syntax={syntax}", [frame]) for frame in chain([first], pixels))
    content_type, body = multipart.join(parts, media_type)
    return StreamingResponse(_gathered(body), media_type=content_type)


def _frames(path: Path, indices: list[int], syntax: UID) -> Iterator[bytes]:
    """Read no more of a large object than the frames that are asked for."""
    with path.open("rb") as file:
        found = read_header(file)
        count = get_nr_frames(found.dataset, warn=False)
        if found.pixel_offset is None or not all(0 <= index < count for index in indices):
            raise HTTPException(404, "The object has no such frame.")
        if not syntax.is_encapsulated:
            yield from transcoding.uncompressed_frames(found, indices)
            return
        for index in indices:
            file.seek(found.pixel_offset)
            yield get_frame(file, index, number_of_frames=count)


def _wants_as_kept(request: Request, kept: str, frame_type: str = "") -> bool:
    """Choose between the transfer syntax that is kept and Explicit VR Little Endian, or answer 406.

    A media range that names no syntax means the latter, unless it asks for compressed frames (PS3.18 8.7.3).
    """
    syntaxes = set()
    for media_range in (request.headers.get("Accept") or "*/*").lower().split(","):
        media_type, parameters = parse_options_header(media_range.strip())
        if media_type not in (b"*/*", b"multipart/*", b"multipart/related"):
            continue
        part_type, named = (
            parameters.get(key, b"").decode("latin-1") for key in (b"type", b"transfer-syntax")
        )
        if not named and frame_type and part_type not in ("", OCTETS):
            named = kept if part_type in ("*/*", "image/*", frame_type) else part_type
        syntaxes.add(named or ExplicitVRLittleEndian)
    if syntaxes.isdisjoint(("*", kept, ExplicitVRLittleEndian)):
        offered = " or ".join(dict.fromkeys((ExplicitVRLittleEndian, kept)))
        raise HTTPException(406, f"This is given as multipart/related, in transfer syntax {offered}.")
    return not syntaxes.isdisjoint(("*", kept))


def _converted(file: BinaryIO) -> Iterator[bytes] | None:
    """Convert a file, or return None. It is then sent as it is kept, and its part says so."""
    with suppress(Exception):  # pydicom and each codec have errors of their own
        return transcoding.as_explicit_little_endian(read_header(file))
    return None


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(MB):
        yield chunk


def _gathered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Join small chunks, since each chunk of a response costs a trip to another thread."""
    pending, size = [], 0
    for chunk in chunks:
        pending.append(chunk)
        size += len(chunk)
        if size >= MB:
            yield b"".join(pending)
            pending, size = [], 0
    yield b"".join(pending)
