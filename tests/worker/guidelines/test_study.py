import math

import numpy as np
import pytest

from worker.cad.nodule import (
    LIKELY,
    Axis,
    Characteristics,
    Location,
    Measurements,
    Nodule,
    Outline,
    Side,
    Texture,
    Zone,
)
from worker.guidelines import advise
from worker.protocol.options import Guideline

UNSURE = LIKELY - 0.01
each_guideline = pytest.mark.parametrize("guideline", list(Guideline))


def nodule(number, mm, confidence=LIKELY, texture=Texture.SOLID, calcified=False):
    axis = Axis((0, 0, 0), (mm, 0, 0))
    return Nodule(
        number,
        confidence,
        Outline((0, 0, 0), np.ones((1, 1, 1), bool)),
        Measurements((0, 0, 0), 0, axis, axis, math.pi * mm**3 / 6, 30),
        Location(Side.LEFT, Zone.UPPER, False),
        Characteristics(
            texture, mm * (texture is Texture.SOLID), calcified, {"spiculation": 1.0}, (0, 0, 1, 0, 0)
        ),
    )


@each_guideline
def test_the_most_urgent_nodule_drives_and_every_nodule_is_advised_if_confirmed(guideline):
    advice = advise(guideline, [nodule(1, 25, texture=Texture.NON_SOLID), nodule(2, 18), nodule(3, 4)])
    assert (advice.driver, advice.applies, advice.category) == (2, True, advice.nodules[1].category)
    assert advice.action.startswith("If nodule 2 is confirmed")
    assert "solid nodule" in advice.rule.lower() and "18" in advice.rule
    assert all(each.action.startswith("If confirmed") and each.brock for each in advice.nodules)
    assert repr(advice).isascii()


@each_guideline
@pytest.mark.parametrize("mm", [20, 50])
def test_a_low_confidence_mark_changes_nothing_for_the_study(guideline, mm):
    alone, beside = (advise(guideline, [nodule(1, 7), *more]) for more in ([], [nodule(2, mm, UNSURE)]))
    assert (beside.category, beside.action, beside.driver) == (alone.category, alone.action, 1)
    assert [each.counted for each in beside.nodules] == [True, False]
    assert "Low-confidence marks (2)" in beside.caveats[0]


@each_guideline
def test_low_confidence_marks_alone_set_no_category_but_are_not_hidden(guideline):
    advice = advise(guideline, [nodule(1, 20, UNSURE)])
    assert advice.driver is None and advice.category in ("1", "No likely nodule")
    assert advice.action.startswith("If no mark is confirmed")


@pytest.mark.parametrize(
    ("other", "category"),
    [
        (nodule(2, 4), "Multiple solid, 6-8 mm"),
        (nodule(2, 4, UNSURE), "Single solid, 6-8 mm"),
        (nodule(2, 4, calcified=True), "Single solid, 6-8 mm"),
    ],
)
def test_what_makes_multiple(other, category):
    assert advise("fleischner", [nodule(1, 7), other]).category == category


def test_a_small_companion_does_not_talk_down_a_large_nodule():
    assert "PET/CT or tissue sampling" in advise("fleischner", [nodule(1, 20), nodule(2, 4)]).action


@each_guideline
def test_no_nodules(guideline):
    advice = advise(guideline, [])
    assert advice.category in ("1", "No nodule") and (advice.driver, advice.caveats) == (None, ())


@each_guideline
@pytest.mark.parametrize(
    "nodules", [[], [nodule(1, 4)], [nodule(1, 9, calcified=True)], [nodule(1, 9, UNSURE)]]
)
def test_a_partial_analysis_never_reassures(guideline, nodules):
    advice = advise(guideline, nodules, partial=True)
    assert advice.category == ("0" if guideline == "lung-rads" else None)
    assert "discharge" not in advice.action and "no routine" not in advice.action
    assert "partly analysed" in advice.caveats[0]


@each_guideline
def test_a_partial_analysis_keeps_a_suspicious_nodule(guideline):
    whole, partial = (advise(guideline, [nodule(1, 9)], partial=partial) for partial in (False, True))
    assert (partial.category, partial.driver) == (whole.category, 1)


@pytest.mark.parametrize(("guideline", "age"), [("fleischner", 35), ("bts", 18), ("lung-rads", 18)])
def test_the_youngest_patient(guideline, age):
    assert advise(guideline, [nodule(1, 4)], age_years=age).applies
    advice = advise(guideline, [nodule(1, 4)], age_years=age - 1)
    assert (advice.applies, advice.category, advice.driver) == (False, None, None)
    assert f"does not apply under age {age}" in advice.action


@each_guideline
@pytest.mark.parametrize("age", [15, 60])
def test_a_mass_is_worked_up_at_any_age_even_if_calcified(guideline, age):
    advice = advise(guideline, [nodule(1, 12), nodule(2, 30.1, calcified=True)], age_years=age)
    assert advice.action.startswith("If mass 2 is confirmed") and "work-up" in advice.action
    assert advice.nodules[1].brock is None
    assert advise(guideline, [nodule(1, 30)]).category != "Mass"


def test_fleischner_says_what_it_assumes():
    assert advise("fleischner", [nodule(1, 7)], age_years=50, thickness_mm=1.5).caveats == ()
    age, slices = advise("fleischner", [nodule(1, 7)], thickness_mm=1.6).caveats
    assert "age is unknown" in age and "1.5 mm" in slices


def test_brock_uses_what_the_headers_give():
    (each,) = advise("bts", [nodule(1, 4)], age_years=62, sex="M").nodules
    assert each.brock.low == pytest.approx(0.00144, abs=1e-5)
    assert each.brock.unknown == ("family history", "emphysema", "lobe")


@each_guideline
def test_a_doubtful_mark_that_would_raise_the_advice_is_named_beside_it(guideline):
    advice = advise(guideline, [nodule(1, 4), nodule(2, 4, UNSURE), nodule(3, 20, UNSURE)], age_years=60)
    assert advice.caveats[-1].startswith("If nodule 3 is confirmed despite its low confidence: ")
    assert "despite" not in str(advise(guideline, [nodule(1, 20), nodule(2, 7, UNSURE)]).caveats)
