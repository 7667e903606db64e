import math

import pytest

from worker.cad.measurement.growth import doubling_days
from worker.cad.nodule import Size, Texture
from worker.guidelines import brock, bts, fleischner, lung_rads
from worker.guidelines.advice import RiskRange
from worker.guidelines.lesion import Benign, Lesion
from worker.guidelines.lung_rads import State


def solid(mm, volume_mm3=0, **facts):
    return Lesion(Size(Texture.SOLID, mm, mm, volume_mm3, mm, mm), **facts)


def part_solid(mm, solid_mm, **facts):
    return Lesion(Size(Texture.PART_SOLID, mm, mm, 0, solid_mm, solid_mm), **facts)


def non_solid(mm, **facts):
    return Lesion(Size(Texture.NON_SOLID, mm, mm, 0), **facts)


@pytest.mark.parametrize(
    ("make", "state", "bound", "below", "above"),
    [
        (solid, State.BASELINE, 6, "2", "3"),
        (solid, State.BASELINE, 8, "3", "4A"),
        (solid, State.BASELINE, 15, "4A", "4B"),
        (solid, State.NEW, 4, "2", "3"),
        (solid, State.NEW, 6, "3", "4A"),
        (solid, State.NEW, 8, "4A", "4B"),
        (solid, State.GROWING, 8, "4A", "4B"),
        (lambda mm: part_solid(mm, 2), State.BASELINE, 6, "2", "3"),
        (lambda mm: part_solid(20, mm), State.BASELINE, 6, "3", "4A"),
        (lambda mm: part_solid(20, mm), State.BASELINE, 8, "4A", "4B"),
        (lambda mm: part_solid(mm, 2), State.NEW, 6, "3", "4A"),
        (lambda mm: part_solid(20, mm), State.NEW, 4, "4A", "4B"),
        (lambda mm: part_solid(20, mm), State.GROWING, 4, "4A", "4B"),
        (non_solid, State.BASELINE, 30, "2", "3"),
        (non_solid, State.NEW, 30, "2", "3"),
        (non_solid, State.GROWING, 30, "2", "3"),
    ],
)
def test_lung_rads_boundaries(make, state, bound, below, above):
    sizes = bound - 0.1, bound - 0.051, bound - 0.05, bound
    assert [lung_rads.by_size(make(mm).size, state).category for mm in sizes] == [below, below, above, above]


@pytest.mark.parametrize(
    ("lesion", "category"),
    [
        (solid(9, benign=Benign.LYMPH_NODE), "2"),
        (solid(9.9, benign=Benign.LYMPH_NODE, is_new=True), "2"),
        (solid(10, benign=Benign.LYMPH_NODE), "4A"),
        (solid(10, benign=Benign.LYMPH_NODE, is_new=True), "4B"),
        (solid(9), "4A"),
        (solid(7, benign=Benign.CALCIFIED), "1"),
        (solid(20, benign=Benign.FAT, is_large=True), "1"),
        (Lesion(Size(Texture.PART_SOLID, 15, 12, 0, 8.2, 5.0)), "4A"),
    ],
)
def test_lung_rads_benign_features_and_the_solid_parts_mean(lesion, category):
    assert lung_rads.ruling(lesion).category == category


def test_each_guideline_rounds_for_itself():
    lesion = Lesion(Size(Texture.SOLID, 6.2, 5.0, 90))
    assert fleischner.ruling(lesion).category == "Single solid, 6-8 mm"
    assert lung_rads.ruling(lesion).category == "2"
    assert fleischner.ruling(Lesion(Size(Texture.SOLID, 9.7, 7.3, 300))).category == "Single solid, >8 mm"


@pytest.mark.parametrize(
    ("lesion", "multiple", "category", "action"),
    [
        (solid(5.4), False, "Single solid, <6 mm", "no routine follow-up if low risk; optional CT at 12"),
        (solid(5.5), False, "Single solid, 6-8 mm", "CT at 6-12 months, then at 18-24"),
        (solid(8.4), False, "Single solid, 6-8 mm", "CT at 6-12"),
        (solid(8.5), False, "Single solid, >8 mm", "consider CT at 3 months, PET/CT or tissue sampling"),
        (solid(5.4), True, "Multiple solid, <6 mm", "no routine follow-up if low risk; optional CT at 12"),
        (solid(5.5), True, "Multiple solid, 6-8 mm", "CT at 3-6 months, then at 18-24"),
        (solid(8.4), True, "Multiple solid, 6-8 mm", "CT at 3-6"),
        (solid(8.5), True, "Multiple solid, >8 mm", "consider CT at 3 months, PET/CT"),
        (non_solid(5.4), False, "Single ground-glass, <6 mm", "no routine follow-up"),
        (non_solid(5.5), False, "Single ground-glass, 6 mm or more", "CT at 6-12 months, then every 2 years"),
        (part_solid(5.4, 2), False, "Single part-solid, <6 mm", "no routine follow-up"),
        (part_solid(5.5, 2), False, "Single part-solid, 6 mm or more", "CT at 3-6 months, then yearly"),
        (part_solid(12, 5.4), False, "Single part-solid, 6 mm or more", "CT at 3-6 months, then yearly"),
        (part_solid(12, 5.5), False, "Single part-solid, 6 mm or more", "CT at 3-6 months; a solid part"),
        (part_solid(28, 8.4), False, "Single part-solid, 6 mm or more", "CT at 3-6 months; a solid part"),
        (part_solid(28, 8.5), True, "Multiple subsolid, 6 mm or more", "PET/CT, biopsy or resection"),
        (part_solid(28, 20), False, "Single part-solid, 6 mm or more", "PET/CT, biopsy or resection"),
        (non_solid(5.4), True, "Multiple subsolid, <6 mm", "CT at 3-6 months; if stable"),
        (non_solid(5.5), True, "Multiple subsolid, 6 mm or more", "CT at 3-6 months, then follow the most"),
        (solid(12, benign=Benign.CALCIFIED), False, "Calcified", "no routine follow-up"),
        (solid(7, benign=Benign.LYMPH_NODE), False, "Perifissural", "no routine follow-up"),
    ],
)
def test_fleischner(lesion, multiple, category, action):
    ruling = fleischner.ruling(lesion, multiple)
    assert ruling.category == category
    assert ruling.action.startswith(action)


@pytest.mark.parametrize(
    ("lesion", "risk", "action"),
    [
        (solid(4.9), (0, 0), "discharge"),
        (solid(5), (0, 0), "CT at 12 months"),
        (solid(5.9, volume_mm3=79), (0, 0), "CT at 12 months"),
        (solid(5.9, volume_mm3=80), (0, 0), "CT at 3 and 12"),
        (solid(6), (0, 0), "CT at 3 and 12"),
        (solid(7.9, volume_mm3=299), (0.5, 0.5), "CT at 3 and 12"),
        (solid(7.9, volume_mm3=300), (0.5, 0.5), "PET-CT"),
        (solid(8), (0.1, 0.5), "PET-CT"),
        (solid(8), (0.01, 0.099), "CT at 3 and 12"),
        (solid(8), (0.099, 0.1), "complete the Brock model"),
        (non_solid(4.9), (0, 0), "discharge"),
        (non_solid(5), (0, 0), "CT at 3 months; if it persists"),
        (part_solid(20, 10), (0.5, 0.5), "CT at 3 months; if it persists"),
        (solid(20, benign=Benign.CALCIFIED), (0.5, 0.5), "discharge"),
        (solid(9.9, benign=Benign.LYMPH_NODE), (0.5, 0.5), "discharge"),
        (solid(10, benign=Benign.LYMPH_NODE), (0.5, 0.5), "PET-CT"),
    ],
)
def test_bts(lesion, risk, action):
    assert bts.ruling(lesion, RiskRange(*risk)).action.startswith(action)


@pytest.mark.parametrize(
    ("after", "days", "doubling"),
    [(200, 100, 100), (400, 300, 150), (125, 90, 279.6), (160, 365, 538.3), (130, 365, 964.3)],
)
def test_doubling_time(after, days, doubling):
    assert doubling_days(100, after, days) == pytest.approx(doubling, abs=0.05)


def test_there_is_no_doubling_time_without_growth():
    assert doubling_days(100, 100, 90) is doubling_days(100, 80, 90) is None
    with pytest.raises(ValueError, match="interval"):
        doubling_days(100, 200, 0)


@pytest.mark.parametrize(
    ("age", "mm", "texture", "count", "present", "x", "percent"),
    [
        (62, 4, Texture.SOLID, 1, False, -6.5420, 0.14),
        (62, 8, Texture.SOLID, 4, False, -4.2952, 1.345),
        (70, 10, Texture.PART_SOLID, 2, True, -0.2646, 43.42),
        (55, 10, Texture.NON_SOLID, 1, False, -3.7408, 2.318),
    ],
)
def test_brock(age, mm, texture, count, present, x, percent):
    factors = dict.fromkeys(["female", "family_history", "emphysema", "upper_lobe", "spiculated"], present)
    risk = brock.risk(mm, texture, counts=(count, count), age_years=age, **factors)
    assert (risk.high, risk.estimate, risk.unknown) == (risk.low, risk.low, ())
    assert math.log(risk.low / (1 - risk.low)) == pytest.approx(x, abs=1e-4)
    assert 100 * risk.low == pytest.approx(percent, abs=0.005)


def test_brock_spans_whatever_is_unknown():
    risk = brock.risk(10, Texture.PART_SOLID, counts=(2, 4), age_years=70)
    least = dict.fromkeys(["female", "family_history", "emphysema", "upper_lobe", "spiculated"], False)
    assert risk.low == brock.risk(10, Texture.PART_SOLID, counts=(4, 4), age_years=70, **least).low
    assert (risk.low, risk.high) == pytest.approx((0.045, 0.434), abs=0.001)
    assert risk.estimate == brock.risk(10, Texture.PART_SOLID, counts=(2, 2), age_years=70, **least).low
    assert risk.unknown == ("nodule count", "sex", "family history", "emphysema", "lobe", "spiculation")
