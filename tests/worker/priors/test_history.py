"""A phantom's nodule through several visits, from the images to the advice."""

import json
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache

import numpy as np
import pytest

from dicom_node.demo import phantom
from worker import pipeline
from worker.cad.nodule import Certainty, Change
from worker.cad.volume import Volume
from worker.intake.header import ImageHeader
from worker.intake.selection import select_series
from worker.priors.reported import reported_nodules
from worker.priors.selection import OfferedStacks, choose_priors
from worker.protocol.findings import PriorStatus
from worker.protocol.options import Options
from worker.results.findings_json import findings_json

PLACE_MM = (-82.0, 22.0, 48.0)


@cache
def chest(mm):
    return phantom.thorax([phantom.Sphere(PLACE_MM, mm)] if mm else [], matrix=256, slices=186)


@dataclass
class Visit:
    day: int
    mm: float
    time: str = "120000"
    result: dict | None = None

    def __post_init__(self):
        self.attributes = {
            "seed": self.day * 1_000_000 + int(self.time),
            "PatientID": "P1",
            "StudyDate": f"{date(2024, 1, 1) + timedelta(self.day):%Y%m%d}",
            "StudyTime": self.time,
            "StudyDescription": "CT lung screening",
        }
        self.images = phantom.datasets(chest(self.mm), **self.attributes)
        self.header = self.images[0]

    def labels(self):
        return self.header.StudyDescription

    def open(self):
        return OfferedStacks(select_series(map(ImageHeader.from_dataset, self.images)).stacks)

    def reported(self):
        return reported_nodules(self.result) if self.result else ()


def analysed(visit, *earlier):
    """The findings, which the visit then keeps as its result."""
    stacks = visit.open().stacks
    images = [image for each in (visit, *earlier) for image in each.images]
    analysis = pipeline.analyse(
        stacks,
        lambda stack: [image for image in images if image.SeriesInstanceUID == stack.series_uid],
        Options(),
        priors=choose_priors(visit.header, stacks[0], earlier) if earlier else None,
    )
    visit.result = json.loads(json.dumps(findings_json(analysis.findings, analysis.scan)))
    return analysis.findings


@pytest.fixture(scope="module")
def memo():
    yield {}
    chest.cache_clear()


@pytest.fixture(autouse=True)
def examined(monkeypatch, memo):
    """The UID of each study that is searched for nodules. Equal images are searched only once."""
    calls, examine = [], pipeline.examine

    def remembering(scan, lungs, options):
        calls.append(scan.stack.study_uid)
        key = hash(scan.volume.voxels.tobytes())
        return memo.get(key) or memo.setdefault(key, examine(scan, lungs, options))

    monkeypatch.setattr(pipeline, "examine", remembering)
    return calls


def test_growth_that_each_interval_hides_is_4b_with_or_without_the_earlier_results(examined):
    first, second, third = Visit(0, 8.3), Visit(91, 9.4), Visit(274, 10.7)
    measured = analysed(third, first, second)
    assert len(examined) == 3
    assert (measured.advice.guideline, measured.advice.category) == ("lung-rads", "4B")
    history = third.result["nodules"][0]["history"]
    assert [each["study_date"] for each in history] == ["2024-01-01", "2024-04-01"]
    assert [each["mean_diameter_mm"] for each in history] == pytest.approx([8.3, 9.4], abs=0.5)

    assert analysed(second, first).advice.category == "3"
    examined.clear()
    recalled = analysed(third, first, second)
    assert first.header.StudyInstanceUID not in examined
    assert (recalled.advice.category, recalled.advice.rule) == ("4B", measured.advice.rule)
    assert [each["mean_diameter_mm"] for each in third.result["nodules"][0]["history"]] == [
        each["mean_diameter_mm"] for each in history
    ]

    second.result["model_digest"] = "other weights"
    analysed(third, first, second)
    assert first.header.StudyInstanceUID in examined


def test_last_years_scan_is_the_prior_beside_one_from_ten_minutes_ago():
    findings = analysed(Visit(365, 10.7), Visit(365, 10.7, time="115000"), Visit(0, 8.3))
    (nodule,) = findings.nodules
    assert (findings.comparison.days, nodule.change) == (365, Change.GROWING)
    assert [each.days for each in nodule.observations] == [365, 0]


def test_a_prior_that_cannot_be_read_is_named_and_the_one_before_it_serves():
    damaged = Visit(91, 9.4)
    for image in damaged.images:
        image.PixelData = image.PixelData[:100]
    comparison = analysed(Visit(274, 10.7), damaged, Visit(0, 8.3)).comparison
    assert (comparison.status, comparison.days) == (PriorStatus.COMPARED, 274)
    assert any("Passed over: the study of 2024-04-01" in caution for caution in comparison.cautions)


def test_the_pixels_choose_the_priors_chest_over_its_longer_abdomen():
    prior, whole = Visit(0, 8.3), chest(8.3)
    voxels = np.concatenate([np.repeat(whole.voxels[:1], 160, axis=0), whole.voxels[:50]])
    voxels = voxels + np.random.default_rng(0).integers(-9, 9, voxels.shape, np.int16)
    affine = whole.affine.copy()
    affine[:3, 3] = whole.to_patient([-160, 0, 0])
    chest_uid = prior.header.SeriesInstanceUID
    prior.images = phantom.datasets(Volume(voxels, affine), series=2, **prior.attributes) + prior.images
    assert analysed(Visit(274, 10.7), prior).comparison.scan.stack.series_uid == chest_uid


def test_both_scans_are_called_clear_only_if_both_were_seen_whole():
    prior = Visit(0, 0)
    assert analysed(Visit(365, 0), prior).comparison.both_clear
    prior.images = prior.images[:140]
    partial = analysed(Visit(365, 0), prior).comparison
    assert (partial.status, partial.both_clear) == (PriorStatus.COMPARED, False)


def test_a_possible_mark_of_the_prior_that_is_still_there_is_not_lost(monkeypatch):
    now, prior, examine = Visit(365, 8.3), Visit(0, 8.3), pipeline.examine

    def doubting(scan, lungs, options):
        found = examine(scan, lungs, options)
        is_prior = scan.stack.study_uid == prior.header.StudyInstanceUID
        faint = [replace(mark, confidence=0.01) for mark in found.marks]
        return replace(found, marks=faint, nodules=(replace(found.nodules[0], confidence=0.2),) * is_prior)

    monkeypatch.setattr(pipeline, "examine", doubting)
    findings = analysed(now, prior)
    assert [(each.certainty, each.change) for each in findings.nodules] == [
        (Certainty.POSSIBLE, Change.STABLE)
    ]
    assert not findings.comparison.both_clear
