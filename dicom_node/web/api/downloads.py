"""A study's files. No name of a download holds anything that a sender wrote."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydicom import dcmread

from dicom_node.admin.studies import Id
from dicom_node.ledger import images, results
from dicom_node.ledger.studies import Study
from dicom_node.node import Node
from dicom_node.spool.files import MB
from dicom_node.web import audit
from dicom_node.web.api.studies import study_or_404
from dicom_node.web.auth.access import TheNode, Viewer
from worker.protocol.identity import ResultType

router = APIRouter(prefix="/studies/{study_id}", tags=["downloads"], default_response_class=Response)

GONE = "The files are no longer here."


def _study(request: Request, node: TheNode, who: Viewer, study_id: Id) -> Iterator[Study]:
    with node.ledger.read() as db:
        study = study_or_404(db, study_id)
    name = request.url.path.rpartition("/")[2]
    action, detail = ("view-study", "") if name == "picture.jpg" else ("download", name)
    with audit.looking(request, who, action, study.uid, detail):
        yield study


TheStudy = Depends(_study, scope="function")  # the entry is made after the route, and before any byte leaves


@router.get("/findings.json")
def findings(node: TheNode, study: Study = TheStudy) -> Response:
    """Download the findings of the current result."""
    text = json.dumps(_current(node, study).findings, indent=2)
    return Response(text, media_type="application/json", headers=_saved_as(study, "findings.json"))


@router.get("/results.zip")
def results_zip(node: TheNode, study: Study = TheStudy) -> Response:
    """Download the DICOM objects of the current result."""
    result = _current(node, study)
    with node.ledger.read() as db:
        if study.identity_in_doubt or results.is_outdated(db, result.id):
            raise HTTPException(409, "The patient is in doubt, or has been corrected since this result.")
        objects = results.objects_of(db, result.id)
    return _archive(node, study, "results.zip", {f"{each.kind}-{each.id}.dcm": each.file for each in objects})


@router.get("/images.zip")
def images_zip(node: TheNode, study: Study = TheStudy) -> Response:
    """Download the images as they came, with a folder for each series."""
    with node.ledger.read() as db:
        kept = images.kept_files(db, study.id)
    folders = {uid: number for number, uid in enumerate(dict.fromkeys(each.series_uid for each in kept), 1)}
    files = {f"series-{folders[each.series_uid]}/{each.id:06}.dcm": each.file for each in kept}
    return _archive(node, study, "images.zip", files)


@router.get("/objects/{object_id}/object.dcm")
def result_object(node: TheNode, object_id: Id, study: Study = TheStudy) -> Response:
    """Download one object of any of the study's results."""
    kind, path = _object(node, study, object_id)
    return FileResponse(
        path, media_type="application/dicom", headers=_saved_as(study, f"{kind}-{object_id}.dcm")
    )


@router.get("/objects/{object_id}/picture.jpg")
def picture(node: TheNode, object_id: Id, study: Study = TheStudy) -> Response:
    """Return a summary, which is an object of the kind `sc`, as a JPEG picture."""
    from PIL import Image

    kind, path = _object(node, study, object_id)
    if kind != ResultType.SC:
        raise HTTPException(404, "That object is not a picture.")
    file = io.BytesIO()
    Image.fromarray(dcmread(path).pixel_array).save(file, "JPEG", quality=92, subsampling=0)
    return Response(file.getvalue(), media_type="image/jpeg")


def _current(node: Node, study: Study) -> results.Result:
    with node.ledger.read() as db:
        if result := results.current(db, study.id):
            return result
    raise HTTPException(404, "This study has no current result.")


def _object(node: Node, study: Study, object_id: int) -> tuple[str, Path]:
    with node.ledger.read() as db:
        found = results.object_of_study(db, study.id, object_id)
    if not found:
        raise HTTPException(404, "The study has no such object.")
    return found.kind, _path(node, found.file)


def _path(node: Node, file: str | None) -> Path:
    if not file or not node.spool.path(file).exists():
        raise HTTPException(404, GONE)
    return node.spool.path(file)


def _saved_as(study: Study, name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="study-{study.id}-{name}"'}


def _archive(node: Node, study: Study, name: str, files: Mapping[str, str | None]) -> Response:
    if not files:
        raise HTTPException(404, GONE)
    members = [(member, _path(node, file)) for member, file in files.items()]
    return StreamingResponse(_zipped(members), media_type="application/zip", headers=_saved_as(study, name))


class _UnseekableBuffer(io.RawIOBase):
    """It cannot seek, so zipfile writes straight through."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        """Append to the buffer."""
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        """Return what has been written since the last call."""
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def _zipped(members: Iterable[tuple[str, Path]]) -> Iterator[bytes]:
    buffer = _UnseekableBuffer()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, path in members:
            with path.open("rb") as file, archive.open(zipfile.ZipInfo.from_file(path, name), "w") as member:
                while chunk := file.read(MB):
                    member.write(chunk)
                    yield buffer.drain()
    yield buffer.drain()
