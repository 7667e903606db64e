"""What a review makes of a record."""

import json
import math
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from tests.worker.results import spheres
from tests.worker.review.made import ACCEPT, REJECT, SIGNATURE, record_of, review
from worker.cad.nodule import AbsentNodule, Change, Form
from worker.protocol.review import Review
from worker.results.findings_json import findings_json
from worker.review.draft import InvalidReview, draft
from worker.review.record import Record
from worker.review.view import draft_view, geometry

study = cache(spheres.study)  # of 16, 11 and just under 8 mm
TILTED = {"orientation": (1, 0, 0, 0, 0.966, -0.259), "spacing": (1.2, 1.5)}
PRONE = {"orientation": (-1, 0, 0, 0, -1, 0)}


def shown(said, made=None):
    return draft_view(record_of(made or study()), said, {})


def size(long_mm, short_mm):
    return {"long_mm": long_mm, "short_mm": short_mm}


def only(said, **fields):
    """Mark 3 alone is accepted."""
    return review(REJECT, REJECT, ACCEPT | said, **fields)


@pytest.mark.parametrize(
    "more", [{}, {"enhanced": True}, {"enhanced": "singly"}, {"places": (*range(-16, 0), *range(6, 17))}]
)
def test_a_record_gives_back_the_findings_and_their_images(more):
    made = spheres.followed(spheres.study(**more).with_opacity(), Change.GROWING)
    record = record_of(made)
    assert findings_json(record.findings, record.scan) == findings_json(made.findings, made.scan)
    for kept, nodule in zip(record.findings.nodules, made.findings.nodules, strict=True):
        assert kept.measurements == nodule.measurements
        assert np.array_equal(kept.outline.mask, nodule.outline.mask)
    grid = geometry(record).current
    assert (grid.shape, grid.affine) == (made.scan.volume.voxels.shape, made.scan.volume.affine.tolist())
    assert grid.blank == np.flatnonzero(made.scan.blank).tolist()


@pytest.mark.parametrize(
    "damage",
    [
        lambda t: t[:-9],
        lambda t: t.replace('"deflated":"e', '"deflated":"A'),
        lambda t: t.replace('"format":1', '"format":2'),
    ],
)
def test_a_damaged_or_later_record_is_refused(damage):
    with pytest.raises(ValueError, match=r"line 1|damaged|later release"):
        Record.from_json(damage(record_of(study()).to_json()))


def test_the_node_can_draft_without_a_model():
    code = "import sys, worker.review.view, worker.review.regions; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_mark_or_an_opacity_without_a_verdict_counts_and_cannot_be_signed():
    record, said = record_of(study().with_opacity()), review(ACCEPT, REJECT)
    view = draft_view(record, said, {})
    assert [each.mark for each in view.problems] == ["3", "A"]
    assert [each.number for each in view.marks] == [1, None, 2]
    assert (len(view.findings["opacities"]), view.findings["verified"]) == (1, False)
    with pytest.raises(InvalidReview, match="Mark 3 has no verdict"):
        draft(record, said, {}, SIGNATURE)


def test_rejecting_every_mark_clears_only_a_study_that_was_analysed_whole():
    said = review(REJECT, REJECT, REJECT, marks={"A": REJECT}, guideline="lung-rads")
    whole, part = (shown(said, each.with_opacity()).findings for each in (study(), study().partly()))
    assert (whole["clear"], whole["advice"]["category"], whole["headline"]) == (True, "1", "No nodules found")
    assert (part["clear"], part["advice"]["category"], part["headline"]) == (False, "0", "Partly analysed")
    assert "not excluded" in part["report_text"]["impression"]


def test_a_confirmed_mark_counts_however_low_its_confidence_was():
    made = study().with_nodule(3, confidence=0.1)
    advice = shown(only({"size": size(6.5, 6.5)}, guideline="lung-rads"), made).findings["advice"]
    assert (advice["category"], advice["action"], advice["if_rejected"]) == (
        "3",
        "Low-dose CT at 6 months.",
        None,
    )


@pytest.mark.parametrize("more", [{}, TILTED, PRONE])
@pytest.mark.parametrize("axes", [(12, 9), (6, 5.9), (1, 1), (40, 22), (200, 200)])
def test_outline_axes_and_volume_follow_a_corrected_size(more, axes):
    made = study(**more)
    (nodule,) = draft(record_of(made), only({"size": size(*axes)}), {}).nodules
    grid, measured, outline = made.scan.volume, nodule.measurements, nodule.outline
    assert (measured.long_axis.length_mm, measured.short_axis.length_mm) == pytest.approx(axes)
    assert measured.volume_mm3 == pytest.approx(math.pi / 6 * math.prod(axes) * np.mean(axes), rel=0.2)
    assert grid.voxels[outline.box].shape == outline.mask.shape
    assert outline.mask[measured.slice_index - outline.corner[0]].any()
    assert np.allclose(grid.to_index(measured.long_axis.end_mm)[0], measured.slice_index, atol=0.5)
    if 5 < axes[0] < 100:
        assert outline.mask.sum() * grid.voxel_volume_mm3 == pytest.approx(measured.volume_mm3, rel=0.25)
        center_mm = grid.to_patient(np.argwhere(outline.mask) + outline.corner).mean(axis=0)
        assert math.dist(center_mm, measured.center_mm) < 2


def test_a_mean_that_ends_in_five_rounds_as_the_guideline_rounds_it():
    found = shown(only({"size": size(6, 5.9)}, guideline="lung-rads")).findings
    assert (found["nodules"][0]["mean_diameter_mm"], found["advice"]["category"]) == (6.0, "3")
    assert "mean 6.0 mm" in found["report_text"]["findings"]


@pytest.mark.parametrize(
    ("said", "guideline", "category"),
    [
        ({"size": size(9, 8)}, "lung-rads", "4A"),
        ({"size": size(9, 8), "suspicious": True}, "lung-rads", "4X"),
        ({"size": size(9, 8), "lymph_node": True}, "lung-rads", "2"),
        ({"size": size(12, 11), "lymph_node": True}, "lung-rads", "4A"),
        ({"size": size(12, 11), "calcified": True}, "lung-rads", "1"),
        ({"texture": "non-solid"}, "lung-rads", "2"),
        ({"size": size(14, 12), "texture": "part-solid", "solid_part": size(9, 8)}, "lung-rads", "4B"),
        ({"lymph_node": True}, "fleischner", "Perifissural"),
        ({"size": size(3, 3), "suspicious": True}, "fleischner", "Suspicious"),
        ({"size": size(30, 20)}, "fleischner", "Single solid, >8 mm"),
        ({"size": size(24, 20), "longest_mm": 35}, "bts", "Mass"),
    ],
)
def test_the_advice_follows_corrections_and_calls(said, guideline, category):
    view = shown(only(said, guideline=guideline))
    assert (view.findings["advice"]["category"], view.problems) == (category, [])


def test_a_feature_that_would_clear_a_nodule_is_signed_only_on_the_readers_word():
    made = study().with_nodule(3, form=(Form.SPICULATION, Form.PERIFISSURAL_NODE))
    assert shown(only({}), made).findings["nodules"][0]["form"] == ["spiculation"]
    called = shown(only({"lymph_node": True, "spiculated": False}), made)
    assert called.findings["nodules"][0]["form"] == ["perifissural-lymph-node"]


def test_brocks_inputs_give_the_published_risk():
    said = {
        "size": size(10, 10),
        "texture": "part-solid",
        "solid_part": size(4, 4),
        "lobe": "LUL",
        "spiculated": True,
    }
    patient = {"age_years": 70, "sex": "F", "family_history": True, "emphysema": True}
    nodule = shown(review(REJECT, ACCEPT, ACCEPT | said, brock=patient)).findings["nodules"][1]
    assert (nodule["side"], nodule["lobe"]) == ("left", "LUL")
    assert (nodule["advice"]["brock_risk"]["estimate"], nodule["advice"]["brock_risk"]["unknown"]) == (
        0.4342,
        [],
    )


def test_another_finding_is_stated_and_keeps_the_result_from_being_clear():
    found = shown(
        review(REJECT, REJECT, REJECT, guideline="lung-rads", other_finding="Aortic aneurysm")
    ).findings
    assert (found["clear"], found["advice"]["modifier"]) == (False, "S")
    assert "Other significant finding: Aortic aneurysm." in found["report_text"]["impression"]


def followed():
    """The nodules have not changed, and mark 1's twin in the prior is reported as gone."""
    made = spheres.followed(study(), Change.STABLE)
    for nodule in made.findings.nodules:
        then = replace(nodule.observations[-1], size=nodule.size)
        made = made.with_nodule(
            nodule.number, history=replace(nodule.history, observations=(then,), since=then)
        )
    gone = AbsentNodule(
        spheres.study([(spheres.MIDDLE + np.array([30, -15, 0]), 5)]).findings.nodules[0], (0, 0, 0), True
    )
    return made.with_findings(comparison=replace(made.findings.comparison, absent=(gone,)))


@pytest.mark.parametrize(
    ("said", "change", "category"),
    [
        ({}, "stable", "3"),
        ({"size": size(12, 12)}, "growing", "4B"),
        ({"size": size(12, 12), "prior_size": size(12, 12)}, "stable", "3"),
        ({"prior_size": size(5, 5)}, "growing", "4A"),
        ({"match": "new"}, "new", "4A"),
        ({"match": "not-compared"}, None, "3"),
        ({"match": "p4"}, "growing", "4A"),
    ],
)
def test_growth_follows_corrected_sizes_and_matches(said, change, category):
    found = shown(only(said, guideline="lung-rads"), followed()).findings
    (nodule,) = found["nodules"]
    assert (nodule["change"], found["advice"]["category"]) == (change, category)
    assert len(found["comparison"]["gone"]) == (said.get("match") != "p4")
    if prior := nodule["prior"]:
        assert nodule["history"][-1]["mean_diameter_mm"] == prior["mean_diameter_mm"]
        gain_mm = nodule["mean_diameter_mm"] - prior["mean_diameter_mm"]
        assert prior["diameter_change_mm"] == pytest.approx(gain_mm, abs=0.11)
        assert bool(prior["doubling_time"]) == (change == "growing")


@pytest.mark.parametrize(
    ("said", "words"),
    [
        ({"texture": "part-solid"}, "give the size of its solid part"),
        ({"texture": "part-solid", "solid_part": size(12, 3)}, "larger than the nodule"),
        ({"solid_part": size(3, 3)}, "is not part-solid"),
        ({"texture": "non-solid", "lymph_node": True}, "is not solid"),
        ({"lymph_node": True, "suspicious": True}, "both benign and suspicious"),
        ({"match": "new", "change": "stable"}, "no match in the prior"),
    ],
)
def test_corrections_that_contradict_each_other_cannot_be_signed(said, words):
    (problem,) = shown(only(said), followed()).problems
    assert (problem.mark, words in problem.message) == ("3", True)


def test_a_mark_that_a_correction_has_swallowed_cannot_be_signed():
    (problem,) = shown(review(REJECT, ACCEPT | {"size": size(90, 90)}, ACCEPT)).problems
    assert problem.message.startswith("Mark 3 lies within mark 2")


@pytest.mark.parametrize(
    "fields",
    [
        {"marks": {"4": ACCEPT}},
        {"marks": {"1": {"kind": "effusion"}}},
        {"marks": {"1": {"match": "new"}}},
        {"added": {"r1": {}}},
        {"rejected_priors": ["p1"]},
    ],
)
def test_a_review_of_another_record_is_refused(fields):
    with pytest.raises(InvalidReview):
        shown(Review(**fields))


@pytest.mark.parametrize(
    "said", [{"size": size(5, 6)}, {"size": size(math.nan, 1)}, {"verdikt": "accepted"}, {"lobe": "LML"}]
)
def test_impossible_values_are_refused(said):
    with pytest.raises(ValidationError):
        review(said)


def test_the_page_gets_each_outline_in_its_place():
    made = study(**TILTED)
    for mark, (center_mm, _) in zip(shown(Review(), made).marks, spheres.THREE, strict=True):
        mask = mark.nodule.mask
        bits = np.unpackbits(np.frombuffer(b64decode(mask.bits), np.uint8), count=math.prod(mask.shape))
        middle = np.argwhere(bits.reshape(mask.shape)).mean(axis=0)
        assert math.dist((np.array(mask.affine) @ [*middle, 1])[:3], center_mm) < 1


def test_a_record_of_the_first_format_opens_whole():
    stored = (Path(__file__).parent / "format-1.json").read_text()

    def holds(new, old):
        if isinstance(old, dict) and "deflated" not in old:
            return all(key in new and holds(new[key], value) for key, value in old.items())
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new["shape"] == old["shape"] if isinstance(old, dict) else new == old

    record = Record.from_json(stored)
    assert holds(json.loads(record.to_json()), json.loads(stored))
    assert draft_view(record, Review(), {}).findings["headline"] == "1 opacity and 1 nodule found"


def test_the_impression_gives_a_part_solid_nodule_and_its_solid_part_alike():
    said = {"size": size(19, 14.4), "texture": "part-solid", "solid_part": size(18.4, 10.4)}
    impression = shown(only(said)).findings["report_text"]["impression"]
    assert impression.startswith("1. 19.0 x 14.4 mm part-solid nodule")
    assert "with a solid component of 18.4 x 10.4 mm" in impression


def test_in_a_chest_of_two_series_each_image_is_named_with_its_own():
    def split(image):
        if image.InstanceNumber > 16:
            image.SeriesInstanceUID, image.SeriesNumber = "2.25.7", 3

    made = spheres.study(edit=split)
    found = findings_json(made.findings, made.scan)
    assert {each["image"]["series_uid"] for each in found["nodules"]} == set(made.scan.stack.series_uids)
    assert "(image 23 of series 3)" in found["report_text"]["findings"]
    assert "(image 12 of series 2)" in found["report_text"]["findings"]
    assert findings_json(record_of(made).findings, record_of(made).scan) == found


def test_the_page_calls_a_mass_a_mass():
    assert shown(only({"size": size(56, 32), "lobe": "LUL"})).marks[2].label == "LUL, solid mass, 56 x 32 mm"
