import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from pydicom import dcmread, uid

from dicom_node.demo.phantom import NODULES, datasets, thorax
from tests.needs import real_data
from tests.worker.intake.headers import as_jpeg, enhanced, loaded, save, turned
from worker import pipeline
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.selection import select_series
from worker.local.analyze import run
from worker.protocol.options import Options

GRID = {"matrix": 256, "slices": 140}


@pytest.fixture(scope="module")
def chest():
    return thorax(**GRID)


def analysed(images):
    stacks = select_series(map(ImageHeader.from_dataset, images)).stacks
    return pipeline.analyse(stacks, lambda stack: images, Options()).findings


@pytest.fixture(scope="module")
def plain(chest):
    return analysed(datasets(chest))


def results(out):
    return {path.parent.name: json.loads(path.read_text()) for path in out.glob("*/findings.json")}


def only_result(source, tmp_path, status):
    assert run(source, tmp_path / "out", Options()) == status
    (result,) = results(tmp_path / "out").values()
    return result


def kinds(folder):
    return {path.name.split("-")[0] for path in folder.glob("*/*.dcm")}


def solid_block(**attributes):
    return datasets(Volume.upright(np.full((50, 64, 64), 40, np.int16), (0, 0, 0), 5), **attributes)


def test_a_folder_of_studies_gives_a_folder_for_each(chest, tmp_path, capsys):
    images, mr = datasets(chest, SeriesDescription="[bold]x[/y]"), solid_block(seed=1, Modality="MR")
    save(images, tmp_path / "a" / "b")
    save(mr, tmp_path / "c")
    (tmp_path / "notes\x1b[2J.txt").write_text("hello")
    out = tmp_path / "out"
    assert run(tmp_path, out, Options(), stages=True) == 3

    ours, other = (out / each[0].StudyInstanceUID for each in (images, mr))
    found = results(out)
    assert {path.name for path in other.iterdir()} == {"findings.json", "report.html"}
    assert found[other.name]["status"] == "not-analysed" and "not CT" in found[other.name]["reasons"][0]
    assert found[ours.name]["status"] == "analysed"
    assert_finds_the_phantoms_nodules([each["center_mm"] for each in found[ours.name]["nodules"]])
    assert kinds(out) == {"sr", "seg", "pr", "sc"}
    assert dcmread(ours / "sr-1.dcm").StudyInstanceUID == ours.name
    assert (ours / "report.html").stat().st_size and list(ours.glob("stages/*.png"))
    printed = capsys.readouterr()
    assert all(text in printed.out for text in ("Right", "Fleischner", "[bold]x[/y]", "Not analysed"))
    assert "notes?[2J.txt: it is not DICOM" in printed.err

    # Again, with every image cut short: our own results are no input, and none of the old ones stay.
    for cut in (tmp_path / "a" / "b").iterdir():
        cut.write_bytes(cut.read_bytes()[:-1000])
    assert run(tmp_path, out, Options()) == 3
    again = results(out)[ours.name]
    assert (again["status"], again["nodules"]) == ("not-analysed", [])
    assert "truncated" in again["reasons"][0]
    assert kinds(out) == {"sr", "sc"} and not list(ours.glob("stages/*"))


def test_files_that_differ_under_one_uid_make_the_analysis_partial(chest, tmp_path):
    save(datasets(chest), tmp_path / "in")
    save(datasets(chest, RescaleIntercept=-900)[70:71], tmp_path / "in" / "other")
    result = only_result(tmp_path / "in", tmp_path, 0)
    assert result["status"] == "partly-analysed" and "same UID" in result["reasons"][0]


def test_the_findings_outlive_every_result_that_cannot_be_built(chest, plain, tmp_path, monkeypatch):
    images = datasets(chest)
    done = pipeline.Analysis(plain, images[0], loaded(images), lungs=object())
    monkeypatch.setattr(pipeline, "analyse", lambda *_: done)
    monkeypatch.setattr("worker.results.build.build_result_objects", lambda *_, **__: 1 / 0)
    monkeypatch.setattr("worker.results.html.report.report_html", lambda *_: 1 / 0)
    assert run(save(images[:5], tmp_path / "in"), tmp_path / "out", Options(), stages=True) == 0
    (result,) = results(tmp_path / "out").values()
    assert (result["status"], len(result["nodules"])) == ("analysed", len(plain.nodules))
    assert sum("could not be built" in note for note in result["notes"]) == 3


def test_every_prior_is_offered_from_folders_and_archives(tmp_path, monkeypatch):
    offered = []
    monkeypatch.setattr(pipeline, "analyse", lambda *arguments: offered.append(arguments[-1]) or 1 / 0)
    now, *earlier = (solid_block(seed=k, PatientID="1", StudyDate=f"202{6 - k}0101") for k in range(3))
    archive = shutil.make_archive(tmp_path / "first", "zip", save(earlier[1], tmp_path / "first"))
    priors = [Path(archive), save(earlier[0], tmp_path / "second")]
    run(save(now, tmp_path / "in"), tmp_path / "out", Options(), priors=priors)
    assert [stack.study_uid for stack in offered[0].stacks] == [each[0].StudyInstanceUID for each in earlier]


def test_no_study_at_all(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("hello")
    assert run(tmp_path / "notes.txt", tmp_path / "out", Options()) == 3
    assert "No DICOM study" in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("attributes", "words"),
    [({}, "no lung"), ({"SliceThickness": 8}, "8 mm thick"), ({"PixelData": b"00"}, "truncated")],
)
def test_bad_input_gives_a_notice_and_never_no_nodules(attributes, words, tmp_path, capsys):
    result = only_result(save(solid_block(**attributes), tmp_path / "in"), tmp_path, 3)
    assert result["status"] == "not-analysed" and words in result["reasons"][0]
    assert kinds(tmp_path / "out") == {"sr", "sc"}
    assert "no nodules" not in capsys.readouterr().out.lower()


def test_a_head_ct_gets_a_page_and_no_dicom(tmp_path):
    head = Volume.upright(np.full((30, 40, 40), 40, np.int16), (0, 0, 0), 5)
    images = datasets(head, BodyPartExamined="HEAD", StudyDescription="Head", SeriesDescription="Brain")
    only_result(save(images, tmp_path / "in"), tmp_path, 3)
    (page,) = tmp_path.glob("out/*/report.html")
    assert "Not analysed" in page.read_text() and "head or a limb" in page.read_text()
    assert not kinds(tmp_path / "out")


@pytest.mark.parametrize(
    ("change", "words"), [({"PatientID": "another"}, "patient IDs"), ({"PatientName": "Other^One"}, "name")]
)
def test_a_patient_conflict_writes_no_dicom(tmp_path, change, words):
    images = solid_block()
    images[3].update(change)
    assert words in only_result(save(images, tmp_path / "in"), tmp_path, 3)["reasons"][0]
    assert not kinds(tmp_path / "out")


def test_a_fault_in_one_study_does_not_stop_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "analyse", lambda *_: 1 / 0)
    save(solid_block() + solid_block(seed=1), tmp_path / "in")
    assert run(tmp_path / "in", tmp_path / "out", Options()) == 3
    assert ["ZeroDivisionError" in each["reasons"][0] for each in results(tmp_path / "out").values()] == [
        True
    ] * 2


def test_an_output_folder_that_cannot_be_made_is_said_in_a_line(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert run(save(solid_block(), tmp_path / "in"), tmp_path / "file" / "out", Options()) == 1
    assert "Cannot write to" in capsys.readouterr().err


@pytest.mark.parametrize("folder", ["syntaxes", "localizer-siemens", "enhanced-ct-head", "broken-jpeg2000"])
def test_real_oddities_are_not_analysed(folder, tmp_path):
    result = only_result(real_data(f"odd/{folder}"), tmp_path, 3)
    assert (result["status"], result["nodules"]) == ("not-analysed", []) and result["reasons"]


def assert_finds_the_phantoms_nodules(centers):
    for nodule in NODULES:
        assert min(math.dist(nodule.center_mm, center) for center in centers) < 1.5


def sizes(findings):
    return np.array(
        sorted((*n.measurements.center_mm, n.measurements.mean_diameter_mm) for n in findings.nodules)
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda chest: [as_jpeg(image, uid.JPEGLosslessSV1) for image in datasets(turned(chest, (0, 2)))],
        lambda chest: [enhanced(datasets(turned(chest, (1, 2))))],
        lambda chest: datasets(turned(chest, (1,), transposed=True)),
    ],
    ids=["feet first in JPEG Lossless", "prone in Enhanced CT", "on the side"],
)
def test_the_same_voxels_in_another_form_give_the_same_nodules(chest, plain, form):
    findings = analysed(form(chest))
    assert findings.status == plain.status == "analysed"
    assert sizes(findings) == pytest.approx(sizes(plain), abs=0.3)
    assert [n.location for n in findings.nodules] == [n.location for n in plain.nodules]


@pytest.mark.parametrize("grid", [{"tilt_degrees": 15}, {"matrix": 768, "slices": 112}], ids=["tilt", "768"])
def test_another_grid_gives_the_same_nodules(grid):
    findings = analysed(datasets(thorax(**GRID | grid)))
    assert findings.status == "analysed"
    assert_finds_the_phantoms_nodules([n.measurements.center_mm for n in findings.nodules])


def test_nodules_on_both_sides_of_a_gap_are_found_and_the_gap_is_named(chest):
    images = datasets(chest)
    findings = analysed(images[:70] + images[85:])
    assert findings.status == "partly-analysed" and "from z = -1.0 to 31.0 mm" in findings.reasons[0]
    assert_finds_the_phantoms_nodules([n.measurements.center_mm for n in findings.nodules])
