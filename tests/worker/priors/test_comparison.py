"""A real scan beside a second visit made from it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread
from typer.testing import CliRunner

from dicom_node.cli import app
from dicom_node.demo import phantom
from tests.needs import real_data
from tests.peers import save
from tests.worker import pairs
from tests.worker.results.spheres import errors
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.methods import DEFAULT
from worker.cad.nodule import Change
from worker.cad.registration.match import match_nodules
from worker.cad.registration.register import RegistrationError, register
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.scan import load_scan
from worker.intake.selection import select_series
from worker.priors.comparison import compare_with_prior
from worker.priors.selection import PriorCandidates
from worker.training.data.images import read_scan
from worker.training.data.labels import Labels
from worker.training.data.readers import Readers

THEN = {"seed": 1, "PatientID": "P1", "StudyDate": "20250101", "PatientSex": "F"}
NOW = {"seed": 2, "PatientID": "P1", "StudyDate": "20250701", "PatientSex": "F"}
PLAN = {"stable": (1, 1), "growing": (1, 2.5), "shrinking": (1, 0.4), "new": (0, 1), "gone": (1, 0)}


@pytest.fixture(scope="module")
def pair(data, lidc_0003):
    """The prior, the second visit, and where in the prior each kind of change was made."""
    uid, scan, lungs = lidc_0003
    rng, labels = np.random.default_rng(0), Labels(data)
    cube = next(c for c in labels.cubes("validation") if 8 < c.nodule[3] < 10 and min(c.texture) == 5)
    places = dict(zip(PLAN, pairs.places(lungs, rng, len(PLAN), labels.nodules[uid][:, :3], 40), strict=True))
    volumes, readers = [Volume(scan.voxels.copy(), scan.affine) for _ in range(2)], Readers(data)
    for kind, factors in PLAN.items():
        for volume, factor in zip(volumes, factors, strict=True):
            if factor:
                pairs.insert(volume, places[kind], cube, readers, factor)
    return volumes[0], pairs.visit(volumes[1], lungs, rng, 2.0), places


def analyze(folder, out, *more):
    done = CliRunner().invoke(app, list(map(str, ["analyze", folder, "--out", out, *more])))
    assert done.exit_code == 0, done.output
    uid = dcmread(next(folder.rglob("*.dcm"))).StudyInstanceUID
    return json.loads((out / uid / "findings.json").read_text()), out / uid, done.output


def nearest(nodules, place_mm):
    found = min(nodules, key=lambda each: np.linalg.norm(each["center_mm"] - place_mm))
    assert np.linalg.norm(found["center_mm"] - place_mm) < 3
    return found


def test_each_kind_of_change_is_found_and_reaches_every_form_of_the_result(pair, tmp_path):
    prior, visit, places = pair
    then = save(phantom.datasets(prior, **THEN), tmp_path / "then")
    now = save(phantom.datasets(visit.scan, **NOW, ConvolutionKernel="LUNG"), tmp_path / "now")
    first, _, _ = analyze(then, tmp_path / "out", "--guideline", "lung-rads")
    findings, folder, said = analyze(now, tmp_path / "out", "--guideline", "lung-rads", "--prior", then)

    comparison = findings["comparison"]
    assert (comparison["status"], comparison["interval_days"]) == ("compared", 181)
    assert "slice thickness (2.5 mm then, 2 mm now) and kernel" in comparison["cautions"][0]
    found = {kind: nearest(findings["nodules"], visit.second(places[kind])) for kind in list(PLAN)[:-1]}
    assert {kind: each["change"] for kind, each in found.items()} == {kind: kind for kind in found}
    assert [nearest(comparison["gone"], places["gone"])] == comparison["gone"]
    assert {each["change"] for each in findings["nodules"] if each not in found.values()} == {"stable"}
    assert {found["growing"]["number"], found["new"]["number"]} == {1, 2}

    doubling = found["growing"]["prior"]["doubling_time"]
    assert doubling["shortest"] < 181 * np.log(2) / np.log(2.5) < doubling["longest"]
    assert found["stable"]["prior"]["doubling_time"] is found["new"]["prior"] is None
    was = nearest(first["nodules"], places["stable"])
    assert found["stable"]["tracking_uid"] == was["tracking_uid"]
    assert found["new"]["tracking_uid"] not in {each["tracking_uid"] for each in first["nodules"]}
    assert (was["advice"]["category"], found["stable"]["advice"]["category"]) == ("4A", "3")
    assert found["growing"]["advice"]["category"] == "4B"

    report, seg = dcmread(folder / "sr-1.dcm"), dcmread(folder / "seg-1.dcm")
    assert errors(report, tmp_path) == errors(seg, tmp_path) == []
    assert seg.SegmentSequence[found["stable"]["number"] - 1].TrackingUID == was["tracking_uid"]
    values = " ".join(str(element.value) for element in report.iterall() if element.VR != "SQ")
    assert all(text in values for text in (was["tracking_uid"], "Volume doubling time", "Gone: "))
    for text in (said, (folder / "report.html").read_text()):
        assert "Compared with 2025-01-01" in text
        assert "1 growing, 1 new" in text


def test_registration_follows_the_breath_to_within_millimetres(pair, lidc_0003):
    _, visit, _ = pair
    lungs = segment_lungs(visit.scan)
    places = lungs.labels.to_patient(np.argwhere(lungs.aerated)[::2000])
    found = register(lungs, lidc_0003[2])
    misses_mm = np.linalg.norm(found.transform(places) - [visit.first(each) for each in places], axis=1)
    assert np.percentile(misses_mm, 95) < 2
    assert np.abs(found.inverse().transform(found.transform(places)) - places).max() < 2


def test_another_patients_lungs_do_not_register(lidc_0003):
    other = segment_lungs(read_scan(real_data("chest/nlst-101287-toshiba"))[1])
    for one, two in (other, lidc_0003[2]), (lidc_0003[2], other):
        with pytest.raises(RegistrationError):
            register(one, two)


@pytest.fixture(scope="module")
def examined(pair):
    return pairs.examined(pair[1].scan), pairs.examined(pair[0])


@pytest.mark.parametrize("blind", [0, 1], ids=["missed now", "missed then"])
@pytest.mark.parametrize("keeps_marks", [True, False])
def test_a_nodule_that_one_scan_did_not_report_is_neither_new_nor_gone(
    pair, examined, models, blind, keeps_marks
):
    _, visit, places = pair
    both = list(examined)
    both[blind] = replace(both[blind], nodules=(), marks=both[blind].marks if keeps_marks else ())
    nodules, absent = match_nodules(*both, models, DEFAULT)
    place = visit.second(places["stable"])
    (found,) = [each for each in nodules if np.linalg.norm(each.measurements.center_mm - place) < 3]
    assert found.change is Change.STABLE
    assert sum(each.change is Change.NEW for each in nodules) == blind
    assert len(absent) == 1 - blind


def test_what_the_other_scan_does_not_cover_is_neither_new_nor_gone(pair, examined, models):
    prior, _, _ = pair
    whole, cut = examined[1], len(prior.voxels) // 2
    upper = pairs.examined(prior.crop(np.s_[cut:, :, :]))
    below = sum(prior.to_index(each.measurements.center_mm)[0] < cut - 4 for each in whole.nodules)
    nodules, _ = match_nodules(whole, upper, models, DEFAULT)
    _, absent = match_nodules(upper, whole, models, DEFAULT)
    assert sum(each.change is None for each in nodules) >= below > 0
    assert Change.NEW not in {each.change for each in nodules}
    assert len(absent) >= below
    assert not any(each.gone for each in absent)


def test_two_marks_on_one_earlier_nodule_do_not_share_its_tracking_uid(examined, models):
    now, then = examined
    images = {
        uid: phantom.datasets(v, **each)
        for uid, v, each in (("now", now.scan, NOW), ("then", then.scan, THEN))
    }
    stacks = {
        name: select_series(map(ImageHeader.from_dataset, each)).stacks[0] for name, each in images.items()
    }
    twice = replace(now, nodules=(now.nodules[0], now.nodules[0]))
    nodules, _ = compare_with_prior(
        load_scan(stacks["now"], images["now"]),
        twice,
        PriorCandidates((stacks["then"],)),
        lambda stack: images["then"],
        lambda scan, lungs: then,
        models,
        DEFAULT,
    )
    both = [each for each in nodules if each.measurements == now.nodules[0].measurements]
    assert [bool(each.before) for each in both] == [True, True]
    assert sum(each.history.tracking_uid is not None for each in both) == 1


@pytest.fixture(scope="module")
def chest():
    return phantom.thorax(matrix=160, slices=94)


@pytest.mark.parametrize(
    ("differences", "why"),
    [
        ({"PatientID": "P2"}, "patient ID"),
        ({"IssuerOfPatientID": "ELSEWHERE"}, "issuer"),
        ({"PatientBirthDate": "19510101"}, "birth date"),
        ({"PatientSex": "M"}, "sex"),
        ({"StudyDate": "20260101"}, "is the later one"),
        ({"seed": 2, "series": 2}, "same study"),
    ],
)
def test_headers_that_forbid_a_comparison_are_named(chest, tmp_path, differences, why):
    known = {"IssuerOfPatientID": "HERE", "PatientBirthDate": "19500101"}
    then = save(phantom.datasets(chest, **THEN | known | differences), tmp_path / "then")
    now = save(phantom.datasets(chest, **NOW | known), tmp_path / "now")
    findings, _, _ = analyze(now, tmp_path / "out", "--prior", then)
    assert findings["comparison"]["status"] == "not-compared"
    assert why in findings["comparison"]["summary"]
    assert findings["nodules"]
    assert not any("change" in each for each in findings["nodules"])


def test_two_patients_under_one_id_are_not_compared(chest, lidc_0003, tmp_path):
    then = save(phantom.datasets(lidc_0003[1], **THEN), tmp_path / "then")
    findings, _, _ = analyze(
        save(phantom.datasets(chest, **NOW), tmp_path / "now"), tmp_path, "--prior", then
    )
    assert findings["comparison"]["status"] == "not-compared"
    assert "Check that it is this patient's" in findings["comparison"]["summary"]


def test_a_prior_that_cannot_be_read_is_not_available(chest, tmp_path):
    images = phantom.datasets(chest, **THEN)
    for image in images:
        image.PixelData = image.PixelData[:100]
    now = save(phantom.datasets(chest, **NOW), tmp_path / "now")
    findings, _, _ = analyze(now, tmp_path, "--prior", save(images, tmp_path / "then"))
    assert (findings["status"], findings["comparison"]["headline"]) == ("analysed", "Prior not available")
