"""STOW-RS and the console's upload take the files that `analyze` takes, and refuse the same."""

import io
import zipfile

import pytest
from pydicom import dcmread, uid

from tests.cheap import series
from tests.malformed import claiming_size, element, nested, slice_with, zipped
from tests.peers import encoded
from tests.web import Web
from worker.intake.files import find_studies
from worker.protocol import multipart, zip_archive
from worker.protocol.part10 import locate_dataset


def as_parts(web, files):
    content_type, body = multipart.join((multipart.DICOM, [file]) for file in files)
    return [
        web.admin.post("/dicom-web/studies", content=b"".join(body), headers={"Content-Type": content_type})
    ]


def as_bodies(web, files):
    headers = {"Content-Type": "application/zip"}
    return [web.admin.post("/dicom-web/studies", content=file, headers=headers) for file in files]


def as_uploads(web, files):
    return [web.admin.post("/api/studies", content=file) for file in files]


@pytest.fixture(params=[as_parts, as_bodies, as_uploads])
def send(request, rig):
    web = Web(rig)
    return lambda *files: {answer.status_code for answer in request.param(web, files)}


def reasons(rig):
    return [row["reason"] for row in rig.rows("SELECT reason FROM refusals")]


def without_headers(images):
    """A bare implicit data set, a bare explicit one, and file meta information without a preamble."""
    images[0].file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    files = list(map(encoded, images))
    return [*(file[locate_dataset(io.BytesIO(file)).offset :] for file in files[:2]), files[2][132:]]


def assert_kept_as_part_10(rig, images):
    kept = {each.SOPInstanceUID: each for each in map(dcmread, rig.files)}
    assert kept == {image.SOPInstanceUID: image for image in images}
    assert all(each.file_meta.MediaStorageSOPInstanceUID == name for name, each in kept.items())
    assert (reasons(rig), list(rig.node.spool.root.glob("incoming/*"))) == ([], [])


def test_files_without_a_preamble_are_taken(send, rig):
    images = series(to_mm=5)
    assert send(*without_headers(images)) == {200}
    assert_kept_as_part_10(rig, images)


def test_a_zipped_cd_is_taken_without_its_viewer_and_clutter(send, rig):
    images = series(to_mm=7.5)
    images[3].PixelData = bytes(range(256)) * 12_000  # too large to stay in memory
    files = {
        f"DICOM/IM{number}": file
        for number, file in enumerate([*without_headers(images), encoded(images[3])])
    }
    clutter = {
        "DICOMDIR": bytes(128) + b"DICM",
        "__MACOSX/._IM0": b"\0\5",
        "VIEWER/a.dll": b"MZ",
        "VIEWER/": b"",
    }
    assert send(zipped(files | clutter)) == {200}
    assert_kept_as_part_10(rig, images)


def test_a_damaged_member_costs_no_other(send, rig):
    first, second = map(encoded, series(to_mm=2.5))
    archive = zipped({"a": first, "b": second}, zipfile.ZIP_STORED).replace(b"PRIVATE-ID", b"PRIVATE-XX", 1)
    assert send(archive) <= {200, 202}
    assert (len(rig.files), len(reasons(rig)), "damaged" in reasons(rig)[0]) == (1, 1, True)


@pytest.mark.parametrize(
    ("file", "said"),
    [
        (slice_with(nested(1000)), "nested deeper"),
        (claiming_size(zipped({"zeros": bytes(1 << 16)}), 700 << 20), "500 times its size"),
        (zipped({"a": b"x"}, zipfile.ZIP_BZIP2), "unpack it first"),
        (zipped({"a": b"x"})[:-30], "unpack it first"),
    ],
    ids=["nesting", "zeros", "bzip2", "cut short"],
)
def test_each_door_refuses_for_the_same_reason(send, rig, file, said):
    assert send(file) <= {409, 422}
    assert ([said in reason for reason in reasons(rig)], rig.files) == ([True], [])


@pytest.mark.parametrize("packed", [False, True], ids=["files", "archive"])
def test_analyze_takes_and_refuses_the_same(rig, tmp_path, packed):
    unfit = [slice_with(nested(33)), slice_with(element(0x0041_1001) * 30_000)]
    files = {str(number): file for number, file in enumerate(without_headers(series(to_mm=5)) + unfit)}
    files = {"cd.zip": zipped(files)} if packed else files
    (folder := tmp_path / "files").mkdir()
    for name, file in files.items():
        (folder / name).write_bytes(file)
    found = find_studies(folder)
    as_parts(Web(rig), files.values())
    assert {header.sop_uid for header in found.studies[0].headers} == {
        dcmread(file).SOPInstanceUID for file in rig.files
    }
    assert (len(rig.files), len(reasons(rig)), sorted(found.skipped.values())) == (3, 2, sorted(reasons(rig)))


@pytest.mark.parametrize("start", [b"", bytes(128) + b"DICM", slice_with(b"")[:600]], ids=len)
def test_a_large_member_that_is_no_image_is_not_unpacked(rig, monkeypatch, start):
    written = []
    monkeypatch.setattr("shutil.copyfileobj", lambda *arguments: written.append(arguments))
    (answer,) = as_uploads(Web(rig), [zipped({"zeros": start + bytes(8 << 20)})])
    assert (answer.json()["taken"], len(answer.json()["not_taken"]), written) == (0, 1, [])


@pytest.mark.parametrize(("limit", "said"), [("MAX_MEMBERS", "files"), ("MAX_DIRECTORY_BYTES", "directory")])
def test_an_archive_of_too_many_files_is_refused(rig, monkeypatch, limit, said):
    monkeypatch.setattr(zip_archive, limit, 100)
    (answer,) = as_uploads(Web(rig), [zipped(dict.fromkeys(map(str, range(101)), b""))])
    assert (answer.status_code, said in answer.json()["detail"]) == (422, True)


def test_the_archives_of_one_request_share_its_limit(make_rig):
    rig = make_rig(limits={"request_mb": 1})
    archives = [zipped({"a": encoded(image)}) for image in series(to_mm=2.5, PixelData=bytes(600_000))]
    (answer,) = as_parts(Web(rig), archives)
    assert (answer.status_code, len(rig.files)) == (202, 1)
