import copy
import errno
import io
import os
import random
import struct
import tracemalloc
import zlib

import pytest
from pydicom import dcmread, uid

from dicom_node.dicom import reading
from dicom_node.dicom.refusal import Refusal, StoreStatus
from tests.cheap import series
from tests.needs import real_data
from tests.peers import encoded
from worker.intake.header import ImageHeader


def one(**attributes):
    return series(to_mm=0, **attributes)[0]


def in_syntax(syntax):
    image = one()
    if syntax.is_encapsulated:
        image.compress(syntax)
    image.file_meta.TransferSyntaxUID = syntax
    return encoded(image)


def test_an_image_is_kept_as_it_came_and_only_for_its_owner(rig):
    data = encoded(one())
    assert not rig.send([data])
    (file,) = rig.files
    assert file.read_bytes() == data
    assert not [path for path in (file, file.parent, rig.node.ledger.path) if path.stat().st_mode & 0o077]


def test_the_file_and_its_folder_are_synced_before_the_image_is_recorded(rig, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, rig.rows("SELECT 1 FROM images")))
    )
    rig.send([one()])
    (file,) = rig.files
    assert synced == [(path.stat().st_ino, []) for path in (rig.node.spool.root, file, file.parent)]


def test_a_failed_write_is_refused_and_the_study_sent_again_gives_one_good_job(rig, monkeypatch):
    images = series()
    rig.send(images[:30])
    with monkeypatch.context() as broken:
        broken.setattr(os, "fsync", lambda fd: (_ for _ in ()).throw(OSError(errno.EIO, "I/O error")))
        assert [refusal.status for refusal in rig.send(images[30:31])] == [StoreStatus.OUT_OF_RESOURCES]
    assert len(rig.files) == 30
    assert not rig.send(images)
    rig.wait(6)
    assert (rig.jobs, rig.findings[0]["notes"]) == (["done"], ["89 slices."])


@pytest.mark.parametrize(
    "change",
    [{"PixelData": bytes(1024)}, {"ImagePositionPatient": [0, 0, 99]}, {"SeriesInstanceUID": "1.2.3"}],
    ids=lambda change: next(iter(change)),
)
def test_a_known_uid_with_other_content_is_reported_and_replaces_nothing(rig, change):
    first = one()
    second = copy.deepcopy(first)
    second.update(change)
    (refusal,) = rig.send([first, second])
    assert refusal.status == StoreStatus.CONFLICTING_DUPLICATE
    assert [file.read_bytes() for file in rig.files] == [encoded(first)]
    assert "first copy is kept" in rig.alarms["image-conflict"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("keyword", ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"])
@pytest.mark.parametrize("value", ["../../escaped", "1.2/3", "1" * 65, "1..2"])
def test_an_invalid_uid_is_refused(rig, keyword, value):
    (refusal,) = rig.send([one(**{keyword: value})])
    assert (refusal.status, keyword in refusal.reason, rig.files) == (StoreStatus.DOES_NOT_MATCH, True, [])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "syntax",
    [
        uid.ExplicitVRLittleEndian,
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
    ],
)
def test_an_image_cut_short_anywhere_is_refused(syntax):
    data = in_syntax(syntax)
    assert reading.read(io.BytesIO(data)).syntax == syntax
    for length in range(0, len(data) - 4, 7):
        with pytest.raises(Refusal):
            reading.read(io.BytesIO(data[:length]))


def test_a_refusal_has_its_reason_in_the_ledger_once(rig):
    rig.send([b"not DICOM"] * 3 + [encoded(one())[:-100]])
    assert rig.rows("SELECT reason, count FROM refusals ORDER BY id") == [
        {"reason": "it is not DICOM", "count": 3},
        {"reason": "its pixel data is cut short or missing", "count": 1},
    ]


@pytest.mark.filterwarnings("ignore")
def test_damaged_headers_are_taken_or_refused_by_name_and_every_study_gets_an_outcome(rig):
    chance = random.Random(1)
    for _ in range(150):
        data = bytearray(encoded(one()))
        for _ in range(chance.randint(1, 6)):
            data[chance.randrange(132, len(data) - 1024)] = chance.randrange(256)
        assert all(refusal.reason for refusal in rig.send([bytes(data)]))
    rig.wait(601)
    studies = rig.rows("SELECT state, reason FROM studies")
    assert len(studies) > 20
    assert all(study["state"] in ("done", "ignored") and study["reason"] for study in studies)


def test_a_syntax_that_cannot_be_decoded_is_refused(rig):
    data = in_syntax(uid.RLELossless).replace(b"1.2.840.10008.1.2.5", b"1.2.840.10008.1.2.7")
    assert [refusal.status for refusal in rig.send([data])] == [StoreStatus.SYNTAX_NOT_SUPPORTED]


def test_real_images_in_every_syntax_are_whole():
    files = [path for path in real_data("odd/syntaxes").iterdir() if path.is_file()]
    taken = set()
    for path in files:
        syntax = dcmread(path).file_meta.TransferSyntaxUID
        if syntax in reading.SYNTAXES:
            with path.open("rb") as file:
                taken.add(reading.read(file).syntax)
    assert {uid.JPEGLosslessSV1, uid.JPEG2000Lossless, uid.ExplicitVRBigEndian} <= taken


def file_meta_of(data):
    return data[: 144 + struct.unpack_from("<I", data, 140)[0]]


def deflate_bomb():
    packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
    block = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return file_meta_of(in_syntax(uid.DeflatedExplicitVRLittleEndian)) + block * 2000


def sequence_of(items):
    opening = struct.pack("<HHI", 0x0008, 0x1140, 0xFFFFFFFF)
    return file_meta_of(in_syntax(uid.ImplicitVRLittleEndian)) + opening + items(opening)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (deflate_bomb, "inflates to more than"),
        (lambda: sequence_of(lambda opening: b"\xfe\xff\x00\xe0\0\0\0\0" * 2_000_000), "sequence items"),
        (
            lambda: sequence_of(lambda opening: (b"\xfe\xff\x00\xe0\xff\xff\xff\xff" + opening) * 20_000),
            "nested deeper",
        ),
        (lambda: encoded(one(Rows=65535, Columns=65535, NumberOfFrames=10**9)), "cut short"),
        (lambda: encoded(one(PixelData=bytes(21 << 20))), "limit of 20 MB"),
    ],
    ids=["deflate", "items", "nesting", "frames", "size"],
)
def test_input_over_a_limit_is_refused_in_little_memory(make_rig, make, reason):
    rig, data = make_rig(limits={"object_mb": 20}), make()
    tracemalloc.start()
    (refusal,) = rig.send([data])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert reason in refusal.reason
    assert peak < 100 << 20
    assert not rig.files


def test_a_study_has_a_limit_on_its_images(make_rig):
    rig = make_rig(limits={"images_per_study": 5})
    assert len(rig.send(series(to_mm=20))) == 4
    assert len(rig.files) == 5
    (refusal,) = rig.send([one(NumberOfFrames=6, PixelData=bytes(6 * 1024))])
    assert "limit of 5 images" in refusal.reason


def test_a_file_that_someone_removed_comes_back_when_the_image_is_sent_again(rig):
    image = one()
    rig.send([image])
    rig.files[0].unlink()
    rig.send([image])
    assert rig.files == [rig.node.spool.path(row["file"]) for row in rig.rows("SELECT file FROM images")]


@pytest.mark.parametrize("character_set", ["ISO_IR 100", "ISO_IR 144", "ISO_IR 192"])
def test_remembered_values_are_those_that_pydicom_reads(character_set):
    data = encoded(one(SpecificCharacterSet=character_set, PatientID="AB")).replace(b"AB", b"\xd0\xb4")
    assert reading.read(io.BytesIO(data)).header == ImageHeader.from_dataset(dcmread(io.BytesIO(data)))


@pytest.mark.parametrize(
    "folder", ["odd/enhanced-ct-head", "odd/localizer-siemens", "chest/nlst-101287-toshiba"]
)
def test_real_headers_are_read_as_pydicom_reads_them(folder):
    for path in sorted(real_data(folder).rglob("*.dcm"))[:3]:
        with path.open("rb") as file:
            assert reading.read(file).header == ImageHeader.from_dataset(dcmread(path))
