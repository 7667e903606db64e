"""What PS3.18 requires of an origin server: the default transfer syntax, and the matching keys."""

import io
import subprocess

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid

from tests.cheap import series
from tests.malformed import nested, slice_with
from tests.peers import dcmtk, encoded
from tests.web import Web
from worker.protocol import multipart

DICOM = 'multipart/related; type="application/dicom"'
OCTETS = 'multipart/related; type="application/octet-stream"'
PIXELS = np.random.default_rng(0).integers(-1024, 3000, (3, 8, 64), np.int16)


@pytest.fixture
def web(rig):
    return Web(rig)


def retrieve(web, image, accept, resource=""):
    path = (
        f"studies/{image.StudyInstanceUID}/series/{image.SeriesInstanceUID}/instances/{image.SOPInstanceUID}"
    )
    response = web.admin.get(f"/dicom-web/{path}{resource}", headers={"Accept": accept}).raise_for_status()
    parts = multipart.Splitter(response.headers["Content-Type"], io.BytesIO).feed(response.content)
    return [part.getvalue() for part in parts]


@pytest.mark.parametrize(
    "convert", ["dcmconv +ti", "dcmconv +td", "dcmconv +tb", "dcmcjpeg", "dcmcjpls", "dcmcrle", "dcmconv +te"]
)
def test_explicit_vr_little_endian_is_the_default_whatever_is_kept(web, rig, tmp_path, convert):
    name = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Jörg"}
    (image,) = series(to_mm=0, NumberOfFrames=3, PixelData=PIXELS.tobytes(), **name)
    image.IconImageSequence = [Dataset()]
    image.IconImageSequence[0].add_new("RedPaletteColorLookupTableData", "OW", b"\1\2\3\4")
    (tmp_path / "plain").write_bytes(encoded(image))
    program, *options = convert.split()
    subprocess.run([dcmtk(program), *options, "plain", "kept"], cwd=tmp_path, check=True)
    kept = (tmp_path / "kept").read_bytes()
    assert not rig.send([kept])

    for accept in "*/*", DICOM, f"{DICOM}; transfer-syntax={uid.ExplicitVRLittleEndian}":
        (file,) = retrieve(web, image, accept)
        given = dcmread(io.BytesIO(file))
        assert given.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
        assert [element for element in image if given[element.tag].value != element.value] == []
    syntax = dcmread(io.BytesIO(kept)).file_meta.TransferSyntaxUID
    for accept in f"{DICOM}; transfer-syntax=*", f'{DICOM}, {DICOM}; transfer-syntax="{syntax}"':
        assert retrieve(web, image, accept) == [kept]
    assert retrieve(web, image, OCTETS, "/frames/3,1") == [PIXELS[2].tobytes(), PIXELS[0].tobytes()]


def test_what_cannot_be_decoded_comes_as_it_is_kept(web, rig):
    (image,) = series(to_mm=0)
    image.compress(uid.RLELossless)
    image.Rows = 9
    rig.send([image])
    assert retrieve(web, image, DICOM) == [encoded(image)]


def test_a_frame_of_a_segmentation_need_not_start_on_a_byte(web, rig):
    mask = np.random.default_rng(1).integers(0, 2, (3, 3, 5), np.uint8)
    layout = {"Rows": 3, "Columns": 5, "NumberOfFrames": 3, "BitsAllocated": 1}
    packed = np.packbits(mask, bitorder="little").tobytes()
    rig.send(images := series(to_mm=0, SOPClassUID=uid.SegmentationStorage, PixelData=packed, **layout))
    expected = [np.packbits(frame, bitorder="little").tobytes() for frame in mask]
    assert retrieve(web, images[0], OCTETS, "/frames/1,2,3") == expected


def test_metadata_survives_a_bad_value_and_a_deep_header_that_an_earlier_release_kept(web, rig):
    rig.send([shallow := slice_with(nested(3)).replace(b"2.5 ", b"2,5 ")])
    path = f"/dicom-web/studies/{rig.study['uid']}/metadata"
    (found,) = web.get(path)
    assert (found["00080060"]["Value"], len(found["0040A730"]["Value"])) == (["CT"], 1)
    rig.files[0].write_bytes(shallow.replace(nested(3), nested(1000)))
    assert [each["00080018"] for each in web.get(path)] == [found["00080018"]]


def test_every_required_key_can_be_matched_and_is_returned(web, rig):
    requests = [Dataset(), Dataset()]
    for number, item in enumerate(requests):
        item.ScheduledProcedureStepID, item.RequestedProcedureID = f"S{number}", f"R{number}"
    study = {
        "StudyID": "77",
        "ReferringPhysicianName": "Rossi^Maria",
        "StudyTime": "101500",
        "AccessionNumber": "A1",
    }
    step = {"PerformedProcedureStepStartDate": "20260105", "PerformedProcedureStepStartTime": "1010"}
    rig.send(series(to_mm=0, RequestAttributesSequence=requests, **study, **step) + series(to_mm=0))

    def count(level, keys):
        response = web.admin.get(f"/dicom-web/{level}", params=keys).raise_for_status()
        return len(response.json()) if response.content else 0

    for keyword, value in study.items():
        assert [count("studies", {keyword: key}) for key in (value, "9", "*")] == [1, 0, 2]
    for keys, expected in (
        (step, 1),
        ({"PerformedProcedureStepStartDate": "20260101-20260131", "00080090": "rossi*"}, 1),
        ({"PerformedProcedureStepStartDate": "-20260104"}, 0),
        ({"RequestAttributesSequence.ScheduledProcedureStepID": "S1", "00400275.00401001": "R1"}, 1),
        ({"00400275.00400009": "S1", "00400275.00401001": "R0"}, 0),
    ):
        assert count("series", keys) == count("instances", keys) == expected
    (found,) = web.get("/dicom-web/studies", StudyID="77")
    assert found["00080090"]["Value"] == [{"Alphabetic": "Rossi^Maria"}]
    assert {"00080056", "00100030", "00100040", "00200010"} <= found.keys()
    assert {"detail": "StudyID=77"} in rig.rows("SELECT detail FROM audit")
