"""Folders as users have them, and every folder of real data."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pydicom import dcmwrite, uid

from dicom_node.demo.phantom import datasets
from tests.needs import real_data
from tests.worker.intake.headers import as_jpeg, save
from worker.cad.volume import Volume
from worker.intake.files import find_studies
from worker.intake.scan import load_scan
from worker.intake.selection import Verdict, select_series
from worker.protocol import dicom_file

VOLUME = Volume.upright(np.arange(6 * 32 * 32, dtype=np.int16).reshape(6, 32, 32) % 999, (0, 0, 0), 1)


def only_stack(folder):
    (study,) = find_studies(folder).studies
    (stack,) = select_series(study.headers).stacks
    return study, stack


def test_studies_are_found_at_any_depth_under_any_name_and_through_links(tmp_path):
    for number, image in enumerate(datasets(VOLUME) + datasets(VOLUME, seed=1)):
        folder = tmp_path / "a b" / f"ü{number % 3}" / ".deep"
        folder.mkdir(parents=True, exist_ok=True)
        image.save_as(folder / f"IM{number}")
    (tmp_path / "a b" / "loop").symlink_to(tmp_path)
    (tmp_path / "linked").symlink_to(tmp_path / "a b")
    found = find_studies(tmp_path)
    assert ([len(study.headers) for study in found.studies], found.skipped) == ([6, 6], {})


def test_each_file_that_cannot_be_used_has_a_reason(tmp_path):
    whole = (save(datasets(VOLUME)[:1], tmp_path) / "0000.dcm").read_bytes()
    (tmp_path / "cut").write_bytes(whole[:400])
    (tmp_path / "empty").touch()
    (tmp_path / "notes.txt").write_text("hello" * 100)
    (tmp_path / "dangling").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    assert {path.name: reason for path, reason in find_studies(tmp_path).skipped.items()} == {
        "cut": "its SOPInstanceUID is missing",
        "empty": "it is not DICOM",
        "notes.txt": "it is not DICOM",
        "dangling": "it is not a regular file",
        "pipe": "it is not a regular file",
    }


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_preamble_or_file_meta_give_the_same_volume(tmp_path, implicit):
    for number, image in enumerate(datasets(VOLUME)):
        del image.file_meta
        image.preamble = None
        dcmwrite(tmp_path / str(number), image, implicit_vr=implicit, little_endian=True)
    study, stack = only_stack(tmp_path)
    assert (load_scan(stack, study.fetch(stack)).volume.voxels == VOLUME.voxels).all()


def test_a_zip_archive_is_read_in_place_beside_loose_files(tmp_path):
    first, *rest = sorted(save(datasets(VOLUME), tmp_path / "loose").iterdir())
    with zipfile.ZipFile(tmp_path / "disc", "w", zipfile.ZIP_DEFLATED) as disc:
        for path in rest:
            disc.writestr(f"../a/{path.name}", path.read_bytes())
            path.unlink()
        disc.writestr("__MACOSX/._a", "clutter")
        disc.writestr("readme.txt", "hello")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "disc").read_bytes()[:-50])
    study, stack = only_stack(tmp_path)
    assert (load_scan(stack, study.fetch(stack)).volume.voxels == VOLUME.voxels).all()
    skipped = find_studies(tmp_path).skipped
    assert set(skipped) == {tmp_path / "cut.zip", tmp_path / "disc" / "readme.txt"}
    assert "archive is damaged" in skipped[tmp_path / "cut.zip"]
    assert [len(each.headers) for each in find_studies(tmp_path / "disc", first).studies] == [6]


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_INFLATED_BYTES", "MB"), ("ANY_RATIO_BYTES", "times its size")]
)
def test_a_file_that_inflates_past_the_limit_is_refused(tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(dicom_file, limit, 100_000)
    small, large = datasets(VOLUME)[:2]
    large.PixelData = bytes(2_000_000)
    for image in (small, large):
        image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    ((path, reason),) = find_studies(save([small, large], tmp_path)).skipped.items()
    assert path.name == "0001.dcm" and "more than the limit" in reason and words in reason


def test_transcoded_and_truncated_copies_change_nothing(tmp_path):
    cut = save(datasets(VOLUME), tmp_path / "a") / "0002.dcm"
    cut.write_bytes(cut.read_bytes()[:-100])
    save([as_jpeg(image, uid.JPEGLSLossless) for image in datasets(VOLUME)], tmp_path / "b")
    study, stack = only_stack(tmp_path)
    assert not stack.reasons
    assert (load_scan(stack, study.fetch(stack)).volume.voxels == VOLUME.voxels).all()


@pytest.mark.parametrize("change", [{"PixelData": bytes(2048)}, {"ImagePositionPatient": [0, 0, 6]}])
def test_a_copy_that_differs_is_disputed(tmp_path, change):
    save(datasets(VOLUME), tmp_path / "a")
    save(datasets(VOLUME, **change)[5:], tmp_path / "b")
    study, stack = only_stack(tmp_path)
    assert stack.disputed == 1 and "same UID differ" in stack.reasons[0] and len(study.headers) == 6


THICK = Verdict.CANNOT_ANALYSE, "8 mm thick"
HEAD = Verdict.NOT_OURS, "head"
UNUSUAL = {
    "odd/broken-jpeg2000": (Verdict.CANNOT_ANALYSE, "fewer than 5"),
    "odd/enhanced-ct-head": HEAD,
    "odd/gap-acrin-flt013": (Verdict.ANALYSE, "from z = -507.0 to -291.0 mm"),
    "odd/head-ge-tilt-uneven": HEAD,
    "odd/head-philips": HEAD,
    "odd/head-philips-tilt": HEAD,
    "odd/localizer-philips": HEAD,
    "odd/localizer-siemens": (Verdict.CANNOT_ANALYSE, "localizer"),
    "odd/reformat-coronal-mislabelled": (Verdict.CANNOT_ANALYSE, "not axial"),
    "odd/screen-philips-summary": HEAD,
    "odd/syntaxes": (Verdict.CANNOT_ANALYSE, "fewer than 5 slices"),
    "chest/petctdx-a0002-siemens-B40f": THICK,
    "chest/petctdx-a0002-siemens-B70f": THICK,
}
_ROOT = Path(os.environ.get("PULMONODE_DATA", "absent"))
FOLDERS = {"scans/LIDC-IDRI-0003"} | {
    f"{kind}/{folder.name}" for kind in ("odd", "chest", "scans") for folder in (_ROOT / kind).glob("*/")
}


@pytest.mark.parametrize("folder", sorted(FOLDERS))
def test_real_headers(folder):
    verdict, words = UNUSUAL.get(folder, (Verdict.ANALYSE, ""))
    studies = find_studies(real_data(folder)).studies
    assert studies
    for study in studies:
        choice = select_series(study.headers)
        assert choice.verdict is verdict
        if verdict is Verdict.ANALYSE:
            (stack,) = choice.stacks
            assert len(stack.slices) == len(study.headers)
            assert words in stack.reasons[0] if words else (stack.regular and not stack.reasons)
        else:
            assert words in choice.reasons[0]
