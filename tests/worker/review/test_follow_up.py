"""A phantom through analysis, clicks, signing and the next scans, with the real models."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from dicom_node.demo import phantom
from tests.worker.review.jobs import Held
from tests.worker.review.made import ACCEPT, REJECT, review
from worker import pipeline
from worker.cad.detection import operating_point
from worker.protocol.identity import ResultType
from worker.protocol.options import Options
from worker.review.record import Record
from worker.review.view import draft_view

MARKED, MISSED = (-82.0, 22.0, 48.0), (80.0, 10.0, 10.0)


@cache
def chest(marked_mm, missed_mm):
    spheres = [phantom.Sphere(MARKED, marked_mm), phantom.Sphere(MISSED, missed_mm)]
    return phantom.thorax(spheres[: 2 if missed_mm else 1], matrix=256, slices=186)


def visit(year, marked_mm=8, missed_mm=7):
    return Held(
        phantom.datasets(chest(marked_mm, missed_mm), seed=year, PatientID="P1", StudyDate=f"{year}0101")
    )


def at(entries, place_mm):
    (found,) = (each for each in entries if np.linalg.norm(np.subtract(each["center_mm"], place_mm)) < 3)
    return found


@pytest.fixture(scope="module", autouse=True)
def searched():
    """The detector is blind in the left lung. Lists each study that it is asked to search."""
    calls, memo, examine = [], {}, pipeline.examine

    def remembering(scan, lungs, options):
        calls.append(scan.stack.study_uid)
        key = hash(scan.volume.voxels.tobytes())
        return memo.get(key) or memo.setdefault(key, examine(scan, lungs, options))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "examine", remembering)
        patch.setattr(
            pipeline, "is_reported", lambda m, o: m.center_mm[0] < 0 and operating_point.is_reported(m, o)
        )
        yield calls
    chest.cache_clear()


@pytest.fixture(scope="module")
def first():
    return visit(2023).analysed()


@pytest.fixture(scope="module")
def reviewed(first):
    """The one mark is rejected, and the missed nodule is added."""
    held = replace(first, measured={"r1": first.click(np.add(MISSED, 1.5)).nodule})
    return held.signed(review(REJECT, added={"r1": {}}))


@pytest.fixture(scope="module")
def second(reviewed):
    return visit(2024).analysed(reviewed)


def test_a_click_is_outlined_measured_and_signed_as_it_was_shown(reviewed):
    added = at(reviewed.findings["nodules"], MISSED)
    assert (added["added"], added["texture"], added["side"]) == (True, "solid", "left")
    assert added["mean_diameter_mm"] == pytest.approx(7, abs=1)
    assert added["lobes"]
    shown = draft_view(Record.from_json(reviewed.record), review(REJECT, added={"r1": {}}), reviewed.measured)
    assert {key for key, value in shown.findings.items() if reviewed.findings[key] != value} == {
        "verified",
        "review",
    }


@pytest.mark.parametrize(
    ("place_mm", "outcome", "mark"),
    [
        (np.add(MARKED, 1), "existing", "1"),
        (MISSED, "existing", "r1"),
        ((60, -10, 40), "nothing", None),
        ((0, 60, 0), "outside", None),
        ((0, 0, 900), "outside", None),
    ],
)
def test_a_click_that_adds_nothing_says_why(reviewed, place_mm, outcome, mark):
    answer = reviewed.click(place_mm)
    assert (answer.outcome, answer.mark, answer.nodule) == (outcome, mark, None)


def test_a_ball_can_be_put_where_nothing_is_outlined_and_is_signed(first):
    held = replace(first, measured={"r1": first.click((0, 60, 0), diameter_mm=12).nodule})
    signed = held.signed(review(REJECT, added={"r1": {}}), kinds=tuple(ResultType))
    (ball,) = signed.findings["nodules"]
    assert (ball["mean_diameter_mm"], ball["volume_mm3"], ball["texture"]) == (12, 905, "solid")
    assert {ResultType.of(each.SOPClassUID) for each in signed.objects} == set(ResultType)


def test_signing_fails_without_the_images_that_were_reviewed(first):
    short = replace(first)
    short.images = first.images[:50] + first.images[51:]
    with pytest.raises(ValueError, match="images that were reviewed are missing"):
        short.signed(review(ACCEPT))


def test_at_the_next_scans_a_rejected_mark_stays_rejected_and_an_added_nodule_is_followed(reviewed, second):
    for found in second.findings, visit(2025).analysed(second).findings:
        (followed,) = found["nodules"]
        assert at(found["nodules"], MISSED)["tracking_uid"] == reviewed.findings["nodules"][0]["tracking_uid"]
        assert (followed["change"], followed["certainty"]) == ("stable", "likely")
        assert at(found["comparison"]["still_rejected"], MARKED)["earlier_verdict"]["date"] == "2024-03-05"
        assert "Not reported: 1 mark that has not grown since a reader's" in found["report_text"]["findings"]
        assert "A reader confirmed it on 2024-03-05." in found["report_text"]["findings"]


def test_a_mark_that_stayed_rejected_needs_no_verdict_and_can_be_brought_back(second):
    record = Record.from_json(second.record)
    assert draft_view(record, review(ACCEPT), {}).problems == []
    back = draft_view(record, review(ACCEPT, marks={"d1": ACCEPT}), {}).findings
    assert (at(back["nodules"], MARKED)["change"], back["comparison"]["still_rejected"]) == ("stable", [])


def test_an_added_nodule_is_followed_even_if_the_scan_between_knew_nothing_of_it(reviewed):
    found = visit(2025).analysed(visit(2024), older=reviewed).findings
    followed = at(found["nodules"], MISSED)
    assert (followed["change"], followed["earlier_verdict"]["verdict"]) == ("stable", "accepted")


def test_a_confirmed_nodule_that_is_not_found_again_keeps_the_result_from_being_clear(reviewed):
    found = visit(2024, 8, 0).analysed(reviewed).findings
    assert (found["nodules"], found["clear"], len(found["comparison"]["gone"])) == ([], False, 1)
    assert "was not found again: check its place" in found["report_text"]["impression"]


def test_a_rejected_mark_that_has_grown_is_reported_and_says_so(reviewed):
    found = visit(2024, 11, 10).analysed(reviewed).findings
    assert [at(found["nodules"], place)["change"] for place in (MARKED, MISSED)] == ["growing"] * 2
    assert "it is marked again because it has grown" in found["report_text"]["findings"]


def test_growth_of_a_rejected_mark_adds_up_over_scans(second):
    """The mark is as in the prior, but was smaller when the reader saw it."""
    (entry,) = second.findings["comparison"]["still_rejected"]
    smaller = entry | {"earlier_verdict": entry["earlier_verdict"] | {"volume_mm3": entry["volume_mm3"] / 2}}
    findings = second.findings | {"comparison": second.findings["comparison"] | {"still_rejected": [smaller]}}
    found = visit(2025).analysed(replace(second, findings=findings)).findings
    assert at(found["nodules"], MARKED)["earlier_verdict"]["verdict"] == "rejected"


def test_a_corrected_size_is_the_prior_size_and_cannot_hide_growth(first):
    larger = first.signed(review(ACCEPT | {"size": {"long_mm": 11.4, "short_mm": 11.1}}), kinds=())
    nodule = at(visit(2024, 11, 10).analysed(larger).findings["nodules"], MARKED)
    assert (nodule["prior"]["long_axis_mm"], nodule["prior"]["short_axis_mm"]) == (11.4, 11.1)
    assert nodule["history"][0]["mean_diameter_mm"] == larger.findings["nodules"][0]["mean_diameter_mm"]
    assert nodule["change"] == "indeterminate"


def test_an_added_nodule_is_sought_in_the_prior_if_its_images_are_at_hand(first):
    later = visit(2024, 11, 10).analysed(first)
    for scans, change in (("current", "prior"), "growing"), (("current",), None):
        later.measured = {}
        later.measured = {"r1": later.click(MISSED, scans).nodule}
        found = draft_view(Record.from_json(later.record), review(REJECT, added={"r1": {}}), later.measured)
        assert at(found.findings["nodules"], MISSED)["change"] == change
    later.prior = replace(first)
    later.prior.images = []
    signed = later.signed(review(ACCEPT), kinds=[ResultType.SC])
    assert (signed.findings["nodules"][0]["change"], len(signed.objects)) == ("growing", 2)


def test_a_prior_with_a_record_is_not_searched_again_and_gives_the_same_findings(first, searched):
    later = visit(2024, 11, 10)
    searched.clear()
    recalled = later.analysed(first).findings
    assert searched == [later.stack.study_uid]
    assert later.analysed(replace(first, record="{}")).findings == recalled
    assert first.stack.study_uid in searched


def test_a_record_stands_in_only_for_the_same_pixels_weights_and_options(first):
    record = Record.from_json(first.record)
    same = record.stack, record.examination.checksum, Options(), first.findings["model_digest"]
    assert record.would_repeat(*same)
    for index, other in enumerate([record.stack.keeping(range(100)), 0, Options(min_confidence=0.3), "0"]):
        assert not record.would_repeat(*same[:index], other, *same[index + 1 :])
