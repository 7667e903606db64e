from dataclasses import replace

import pytest

from tests.worker.guidelines.test_study import UNSURE, nodule
from worker.cad.nodule import Change, History, Texture
from worker.guidelines import advise, bts
from worker.guidelines.advice import RiskRange
from worker.guidelines.lesion import Lesion

GROWING, NEW, STABLE = Change.GROWING, Change.NEW, Change.STABLE


def seen(change, then_mm, now_mm, category=None, then=Texture.SOLID, **more):
    before = nodule(1, then_mm, texture=then) if then_mm else None
    return replace(nodule(1, now_mm, **more), history=History(change, (0, 0, 0), before, category=category))


@pytest.mark.parametrize(
    ("found", "days", "category"),
    [
        (seen(NEW, None, 3.9), 365, "2"),
        (seen(NEW, None, 4), 365, "3"),
        (seen(NEW, None, 8), 365, "4B"),
        (seen(None, None, 8), 365, "4A"),
        (seen(STABLE, 7, 7, "3"), 175, "2"),
        (seen(STABLE, 7, 7, "3"), 160, "3"),
        (seen(STABLE, 7, 7, "3"), None, "3"),
        (seen(GROWING, 6, 7.6), 180, "4A"),
        (seen(STABLE, 9, 9, "2", then=Texture.NON_SOLID, texture=Texture.PART_SOLID), 365, "2"),
        (seen(GROWING, 9, 9, "2", then=Texture.NON_SOLID, texture=Texture.PART_SOLID), 365, "4A"),
    ],
)
def test_lung_rads_reads_the_prior(found, days, category):
    assert advise("lung-rads", [found], days=days).category == category


def test_lung_rads_says_when_it_lacks_the_previous_category():
    advice = advise("lung-rads", [seen(STABLE, 7, 7)], days=183)
    assert (advice.category, "previous category is not known" in advice.rule) == ("3", True)


@pytest.mark.parametrize(
    ("after_mm3", "days", "category"),
    [
        (124.9, 90, "Solid, stable so far"),
        (125, 90, "Doubling in 400 days or less"),
        (200, 400, "Doubling in 400 days or less"),
        (200, 401, "Doubling in 400 to 600 days"),
        (200, 600, "Doubling in 400 to 600 days"),
        (200, 601, "Doubling in over 600 days"),
        (160, 365, "Doubling in 400 to 600 days"),
        (130, 365, "Doubling in over 600 days"),
        (125, 180, "Doubling in over 400 days"),
        (200, None, "Solid, growing"),
        (100, 334, "Solid, stable so far"),
        (100, 335, "Solid, stable at 1 year"),
        (100, 74, "Solid, from 6 mm or 80 mm3"),
        (100, 75, "Solid, stable so far"),
    ],
)
def test_bts_goes_by_volume_doubling_time(after_mm3, days, category):
    before, after = (Lesion(Texture.SOLID, 6, 6, volume) for volume in (100, after_mm3))
    assert bts.follow_up(before, after, days, RiskRange(0.01, 0.02), False).category == category


@pytest.mark.parametrize(
    ("found", "category"),
    [
        (seen(STABLE, 4, 4.4), "Under 5 mm"),
        (seen(GROWING, 3, 4.4), "Doubling in 400 days or less"),
        (seen(STABLE, 9, 9, texture=Texture.NON_SOLID), "Subsolid, persistent"),
        (seen(GROWING, 7, 9, texture=Texture.NON_SOLID), "Subsolid, growing"),
        (seen(STABLE, 25, 25), "Solid, from 8 mm or 300 mm3"),
        (seen(NEW, None, 7), "Solid, from 6 mm or 80 mm3"),
    ],
)
def test_bts_at_three_months(found, category):
    assert advise("bts", [found], days=91).category == category


def test_fleischner_never_dismisses_a_small_nodule_that_grows():
    assert "no routine follow-up" in advise("fleischner", [seen(STABLE, 5, 5)], days=180).action
    assert advise("fleischner", [seen(GROWING, 3.5, 5)], days=180).category == "Growing"
    assert advise("fleischner", [seen(GROWING, 3.5, 5, confidence=UNSURE)], days=180).driver is None


def test_where_guideline_and_measurement_disagree_on_growth_it_is_said():
    assert "within measurement error" in advise("bts", [seen(STABLE, 6, 6.6)], days=90).caveats[0]
    assert "does not count as growth" in advise("lung-rads", [seen(GROWING, 6, 7.5)], days=90).caveats[0]
    many = [replace(seen(NEW, None, 5), number=number) for number in range(1, 8)]
    assert "infection" in advise("lung-rads", many, days=90).caveats[0]
    assert not advise("lung-rads", many[:6], days=90).caveats
