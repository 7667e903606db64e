"""From the nodules' rulings to the advice for a study."""

from dataclasses import replace

import pytest

from tests.worker.guidelines.made import UNSURE, nodule, opacity
from worker.cad.nodule import Axis, Form, Lobe, OpacityKind, Texture
from worker.cad.verdicts import Confirmation
from worker.guidelines import advise
from worker.protocol.options import Guideline

each_guideline = pytest.mark.parametrize("guideline", ["fleischner", "lung-rads", "bts"])
with_oncology = pytest.mark.parametrize("guideline", list(Guideline))
NEGATIVE = ("1", "No nodule", "No likely nodule")


@each_guideline
def test_the_most_urgent_nodule_drives_and_every_nodule_is_advised_if_confirmed(guideline):
    advice = advise(guideline, [nodule(1, 25, texture=Texture.NON_SOLID), nodule(2, 18), nodule(3, 4)])
    assert (advice.driver, advice.applies, advice.category) == (2, True, advice.nodules[1].category)
    assert advice.action.startswith("If nodule 2 is confirmed")
    assert "solid nodule" in advice.rule.lower() and "18" in advice.rule
    assert all(each.action.startswith("If confirmed") and each.brock for each in advice.nodules)
    assert repr(advice).isascii()


@with_oncology
def test_a_small_possible_mark_changes_nothing_for_the_study(guideline):
    alone, beside = (advise(guideline, [nodule(1, 5), *more]) for more in ([], [nodule(2, 7.9, UNSURE)]))
    assert (beside.category, beside.action, beside.driver) == (alone.category, alone.action, 1)
    assert [each.counted for each in beside.nodules] == [True, False]
    assert "Possible marks under 8 mm (no. 2)" in beside.caveats[0]


@with_oncology
def test_small_possible_marks_alone_set_no_category_but_are_not_hidden(guideline):
    advice = advise(guideline, [nodule(1, 7, UNSURE)])
    assert advice.driver is None and advice.category in ("1", "No likely nodule")
    assert advice.action.startswith("If no mark is confirmed")


@with_oncology
@pytest.mark.parametrize("mm", [8, 27, 50])
@pytest.mark.parametrize("texture", list(Texture))
@pytest.mark.parametrize("calcified", [False, True])
def test_a_possible_mark_from_8_mm_is_never_beside_a_negative_category(guideline, mm, texture, calcified):
    advice = advise(guideline, [nodule(1, mm, 0.05, texture, calcified)])
    assert (advice.driver, advice.nodules[0].counted) == (1, True)
    assert advice.category not in NEGATIVE
    assert advice.if_rejected.category in NEGATIVE


def test_the_advice_says_what_follows_if_its_mark_is_rejected():
    advice = advise("lung-rads", [nodule(1, 7), nodule(2, 27, 0.32)])
    assert (advice.category, advice.driver, advice.if_rejected.category) == ("4B", 2, "3")
    assert advice.if_rejected.action == (
        "If nodule 2 is rejected and nodule 1 is confirmed: category 3, low-dose CT at 6 months."
    )
    assert advise("fleischner", [nodule(1, 7), nodule(2, 6)]).if_rejected.category == "Single solid, 6-8 mm"
    assert advise("lung-rads", [nodule(1, 9)], partial=True).if_rejected.category == "0"
    assert advise("lung-rads", []).if_rejected is None


@with_oncology
@pytest.mark.parametrize("kind", list(OpacityKind))
@pytest.mark.parametrize("nodules", [[], [nodule(1, 4)], [nodule(1, 7)]])
def test_an_opacity_sets_the_category_unless_a_nodule_needs_a_work_up(guideline, kind, nodules):
    advice = advise(guideline, nodules, opacities=[opacity(kind)])
    assert (advice.category, advice.driver) == ("0" if guideline == "lung-rads" else "Opacity", None)
    assert advice.if_rejected.category == advise(guideline, nodules).category


@each_guideline
def test_neither_an_opacity_nor_a_nodule_hides_the_other(guideline):
    haze = [opacity(OpacityKind.CONSOLIDATION)]
    large = advise(guideline, [nodule(1, 25)], opacities=haze)
    assert large.driver == 1 and "Also review the consolidation" in large.caveats[0]
    assert advise(guideline, [nodule(1, 7)], opacities=haze).caveats[0].startswith("Also, if nodule 1 is")


@pytest.mark.parametrize(
    ("guideline", "mark", "category", "option", "words"),
    [
        ("lung-rads", nodule(1, 9, form=[Form.PERIFISSURAL_NODE]), "4A", "2", "perifissural"),
        ("lung-rads", nodule(1, 7, form=[Form.JUXTAPLEURAL_NODE]), "3", "2", "juxtapleural"),
        ("lung-rads", nodule(1, 9, form=[Form.SPICULATION]), "4A", "4X", "work-up"),
        ("lung-rads", nodule(1, 16, form=[Form.FAT]), "4B", "1", "hamartoma"),
        ("lung-rads", nodule(1, 7, form=[Form.CAVITY]), "3", "4A", "thick-walled"),
        ("lung-rads", nodule(1, 12, calcified=True), "2", "1", "popcorn"),
        ("fleischner", nodule(1, 7, form=[Form.PERIFISSURAL_NODE]), "6-8", "Perifissural", "no routine"),
        ("fleischner", nodule(1, 7, form=[Form.SPICULATION]), "6-8", "6-8", "high risk"),
        ("fleischner", nodule(1, 12, solid=3, form=[Form.CAVITY]), "part-solid", "part-solid", "resection"),
        ("bts", nodule(1, 9, form=[Form.PERIFISSURAL_NODE]), "from 8 mm", "Perifissural", "discharge"),
        ("bts", nodule(1, 16, form=[Form.FAT]), "from 8 mm", "Fat", "discharge"),
    ],
)
def test_form_is_an_option_for_the_reader_and_changes_no_category(guideline, mark, category, option, words):
    advice = advise(guideline, [mark])
    offered = advice.nodules[0].options[0]
    assert category in advice.category and option in offered.category and words in offered.action


@each_guideline
def test_a_plain_nodule_has_no_options(guideline):
    assert advise(guideline, [nodule(1, 9)]).nodules[0].options == ()


def test_a_nodule_that_is_taller_than_wide_is_offered_the_category_of_its_longest_diameter():
    tall = nodule(1, 13.5)
    tall = replace(tall, measurements=replace(tall.measurements, longest_axis=Axis((0, 0, 0), (0, 0, 19))))
    advice = advise("lung-rads", [tall])
    (option,) = advice.nodules[0].options
    assert (advice.category, option.category, "19.0 mm" in option.action) == ("4A", "4B", True)


def test_a_lesion_that_is_over_30_mm_only_from_head_to_foot_is_a_mass_once_it_is_confirmed():
    tall = nodule(1, 27)
    tall = replace(tall, measurements=replace(tall.measurements, longest_axis=Axis((0, 0, 0), (0, 0, 35))))
    assert not tall.is_mass
    assert [each.category for each in advise("fleischner", [tall]).nodules[0].options] == ["Mass"]
    confirmed = replace(tall, confirmation=Confirmation("1"))
    assert (confirmed.is_mass, advise("fleischner", [confirmed]).category) == (True, "Mass")


def test_oncology_gives_the_size_and_no_interval():
    advice = advise("oncology", [nodule(1, 35), nodule(2, 6)], age_years=12)
    assert (advice.applies, advice.driver, advice.nodules[1].brock) == (True, 1, None)
    assert "35.0 x 35.0 mm" in advice.rule
    assert "month" not in repr(advice) and "year" not in repr(advice)


@pytest.mark.parametrize(
    ("lobes", "percent", "assumed"),
    [((Lobe.LUL,), 2.57, False), ((Lobe.LLL,), 1.345, False), ((Lobe.LUL, Lobe.LLL), 2.57, True)],
)
def test_brock_gives_one_figure_by_the_lobe_and_names_what_it_assumes(lobes, percent, assumed):
    marks = [nodule(number, 8, lobes=lobes) for number in range(1, 5)]
    risk = advise("bts", marks, age_years=62, sex="M").nodules[0].brock
    assert 100 * risk.estimate == pytest.approx(percent, abs=0.01)
    assert risk.assumptions == ("no family history", "no emphysema", *["upper lobe"] * assumed)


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
    advice = advise("fleischner", [nodule(1, 14), nodule(2, 4), nodule(3, 3)])
    assert advice.action.startswith("If nodule 1 is confirmed: consider CT at 3 months, PET/CT or tissue")


@each_guideline
def test_no_nodules(guideline):
    advice = advise(guideline, [])
    assert advice.category in ("1", "No nodule") and (advice.driver, advice.caveats) == (None, ())


@each_guideline
@pytest.mark.parametrize(
    "nodules", [[], [nodule(1, 4)], [nodule(1, 9, calcified=True)], [nodule(1, 7, UNSURE)]]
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
    advice = advise(guideline, [nodule(1, 4), nodule(2, 4, UNSURE), nodule(3, 7.5, UNSURE)], age_years=60)
    assert advice.caveats[-1].startswith("If nodule 3 is confirmed despite its low confidence: ")
    assert "despite" not in str(advise(guideline, [nodule(1, 20), nodule(2, 7, UNSURE)]).caveats)
