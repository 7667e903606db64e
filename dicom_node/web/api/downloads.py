"""A study's files. No name of a download holds anything that a sender wrote."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from pydicom import dcmread

from dicom_node.admin.studies import Id
from dicom_node.ledger import states
from dicom_node.ledger.database import Row
from dicom_node.node import Node
from dicom_node.spool.files import MB
from dicom_node.web import audit
from dicom_node.web.auth.access import TheNode, Viewer, row_or_404
from worker.protocol.identity import ResultType

router = APIRouter(prefix="/studies/{study_id}", tags=["downloads"], default_response_class=Response)

GONE = "The files are no longer here."


def _study(request: Request, node: TheNode, who: Viewer, study_id: Id) -> Row:
    with node.ledger.read() as db:
        study = row_or_404(db, "studies", study_id)
    name = request.url.path.rpartition("/")[2]
    action, detail = ("view-study", "") if name == "picture.jpg" else ("download", name)
    audit.record_look(node.ledger, request, who, action, study["uid"], detail)
    return study


TheStudy = Depends(_study)


@router.get("/findings.json")
def findings(node: TheNode, study: Row = TheStudy) -> Response:
    """Of the current result."""
    text = json.dumps(json.loads(_current(node, study)["findings"]), indent=2)
    return Response(text, media_type="application/json", headers=_saved_as(study, "findings.json"))


@router.get("/results.zip")
def results(node: TheNode, study: Row = TheStudy) -> Response:
    """The DICOM objects of the current result."""
    result = _current(node, study)
    with node.ledger.read() as db:
        rows = db.all(
            "SELECT kind || '-' || id || '.dcm', file FROM objects WHERE result_id = ?", result["id"]
        )
    return _archive(node, study, "results.zip", rows)


@router.get("/images.zip")
def images(node: TheNode, study: Row = TheStudy) -> Response:
    """The images as they came, with a folder for each series."""
    sql = """SELECT printf('series-%d/%06d.dcm', dense_rank() OVER (ORDER BY series_uid), id), file
             FROM images WHERE study_id = ? AND file NOT NULL ORDER BY 1"""
    with node.ledger.read() as db:
        rows = db.all(sql, study["id"])
    return _archive(node, study, "images.zip", rows)


@router.get("/objects/{object_id}/object.dcm")
def result_object(node: TheNode, object_id: Id, study: Row = TheStudy) -> Response:
    """One object of any of the study's results."""
    kind, path = _object(node, study, object_id)
    return FileResponse(
        path, media_type="application/dicom", headers=_saved_as(study, f"{kind}-{object_id}.dcm")
    )


@router.get("/objects/{object_id}/picture.jpg")
def picture(node: TheNode, object_id: Id, study: Row = TheStudy) -> Response:
    """A summary picture, which is an object of the kind `sc`."""
    from PIL import Image

    kind, path = _object(node, study, object_id)
    if kind != ResultType.SC:
        raise HTTPException(404, "That object is not a picture.")
    file = io.BytesIO()
    Image.fromarray(dcmread(path).pixel_array).save(file, "JPEG", quality=92, subsampling=0)
    return Response(file.getvalue(), media_type="image/jpeg")


def _current(node: Node, study: Row) -> Row:
    with node.ledger.read() as db:
        if result := states.result_in(db, study["id"], states.ResultState.CURRENT):
            return result
    raise HTTPException(404, "This study has no current result.")


def _object(node: Node, study: Row, object_id: int) -> tuple[str, Path]:
    sql = """SELECT kind, file FROM objects JOIN results ON results.id = result_id
             WHERE objects.id = ? AND study_id = ?"""
    with node.ledger.read() as db:
        row = db.one(sql, object_id, study["id"])
    if not row:
        raise HTTPException(404, "The study has no such object.")
    return row["kind"], _path(node, row["file"])


def _path(node: Node, file: str | None) -> Path:
    if not file or not node.spool.path(file).exists():
        raise HTTPException(404, GONE)
    return node.spool.path(file)


def _saved_as(study: Row, name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="study-{study["id"]}-{name}"'}


def _archive(node: Node, study: Row, name: str, rows: list[Row]) -> Response:
    if not rows:
        raise HTTPException(404, GONE)
    members = [(member, _path(node, file)) for member, file in rows]
    return StreamingResponse(_zipped(members), media_type="application/zip", headers=_saved_as(study, name))


class _Outlet(io.RawIOBase):
    """It cannot seek, so zipfile writes straight through."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._chunks.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def _zipped(members: Iterable[tuple[str, Path]]) -> Iterator[bytes]:
    outlet = _Outlet()
    with zipfile.ZipFile(outlet, "w") as archive:
        for name, path in members:
            with path.open("rb") as file, archive.open(zipfile.ZipInfo.from_file(path, name), "w") as member:
                while chunk := file.read(MB):
                    member.write(chunk)
                    yield outlet.drain()
    yield outlet.drain()
