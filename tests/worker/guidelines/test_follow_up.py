"""Each guideline over several visits. A course gives the nodule's size by day."""

from dataclasses import replace

import pytest

from tests.worker.guidelines.made import UNSURE, followed
from worker.cad.measurement.growth import doubling_time
from worker.cad.nodule import Change, Observation
from worker.guidelines import advise
from worker.priors.timeline import with_observations


def at_each_visit(guideline, course):
    visits = list(course.items())
    return [
        advise(guideline, [followed(dict(visits[:n]))], age_years=60)
        for n in range(1, len(visits) + 1)
        if visits[n - 1][1]
    ]


def of_volume(mm3):
    return (6 * mm3 / 3.14159265) ** (1 / 3)


@pytest.mark.parametrize(
    ("course", "categories"),
    [
        ({0: 6.0, 182: 7.5}, "3 2"),
        ({0: 6.0, 182: 7.6}, "3 4A"),
        ({0: 6.3, 182: 7.8}, "3 2"),
        ({0: 8.1, 91: 9.3, 274: 10.8}, "4A 3 4B"),
        ({0: 8.1, 91: 9.3, 274: 10.8, 639: 12.3, 1004: 13.8}, "4A 3 4B 4B 4B"),
        ({0: 9, 91: 9, 274: 9, 639: 9}, "4A 3 2 2"),
        ({0: 9, 60: 9, 91: 9, 200: 9, 274: 9}, "4A 4A 3 3 2"),  # time in a category adds up
        ({0: 7, 160: 7}, "3 3"),
        ({0: 9, 365: 9}, "4A 3"),
        ({0: 9, 730: 9}, "4A 2"),
        ({0: 16, 182: 16, 912: 16}, "4B 4B 4B"),
        ({0: 7.5, 182: 8.0}, "3 4A"),  # past a threshold
        ({0: 6.0, 182: 5.9, 547: 6.0}, "3 2 2"),  # but not each time that it wavers round one
        ({0: 6.6, 182: 5.9, 912: 6.3}, "3 2 2"),
        ({0: 4.0, 365: 5.6}, "2 4A"),
        ({0: 4.0, 395: 5.6}, "2 4A"),  # no jump at a late visit
        ({0: 4.0, 182: 4.8, 395: 5.6}, "2 2 4A"),
        ({0: 4.0, 365: 4.8, 730: 5.6}, "2 2 4B"),  # slowly, over several exams
        ({0: 4.0, 365: 5.6, 456: 5.6, 639: 5.6}, "2 4A 3 2"),  # growth that has stopped
        ({0: None, 365: 3.9}, "2"),
        ({0: None, 365: 4.0, 456: 4.0, 547: 4.0}, "3 3 2"),
        ({0: None, 365: 6.0, 456: 6.0}, "4A 3"),
        ({0: None, 365: 8.0}, "4B"),
        ({0: None, 365: (5, 2)}, "3"),
        ({0: None, 365: (10, 3.9)}, "4A"),
        ({0: None, 365: (10, 4)}, "4B"),
        ({0: (12, 2), 182: (12, 3.6)}, "3 4A"),
        ({0: (12, 2), 182: (12, 4)}, "3 4B"),
        ({0: (8, 5), 182: (14, 5)}, "3 3"),  # only the ground glass grows
        ({0: (12, 0), 365: (14, 2)}, "2 4A"),
        ({0: (31, 0), 182: (31, 0)}, "3 2"),
        ({0: (31, 0), 182: (31, 0), 912: (33.5, 0)}, "3 2 2"),
        ({0: (31, 0), 182: (34, 0)}, "3 3"),
        ({0: (12, 0), 365: (20, 0)}, "2 2"),
    ],
)
def test_lung_rads(course, categories):
    assert " ".join(advice.category for advice in at_each_visit("lung-rads", course)) == categories


def test_lung_rads_keeps_a_higher_category_that_the_priors_result_gave():
    assert advise("lung-rads", [followed({0: 5, 91: 5}, category="3")]).category == "3"
    assert advise("lung-rads", [followed({0: 9, 30: 9}, category="2")]).category == "4A"


def test_a_texture_that_flips_in_an_unchanged_nodule_is_no_new_solid_part():
    flipped = followed({0: (9, 0), 365: (9, 2)}, gain=0.0)
    assert (flipped.change, advise("lung-rads", [flipped]).category) == (Change.STABLE, "2")
    assert advise("fleischner", [flipped]).category != "Growing"


def test_lung_rads_names_signs_of_infection():
    many = [replace(followed({0: None, 365: 5}), number=number) for number in range(1, 8)]
    assert (advise("lung-rads", many).category, advise("lung-rads", many[:6]).category) == ("0", "3")
    large = advise("lung-rads", [*many, replace(followed({0: None, 40: 9}), number=8)])
    assert (
        large.category == "4B" and "More than six" in large.caveats[0] and "weeks (no. 8)" in large.caveats[1]
    )


@pytest.mark.parametrize(
    ("course", "actions"),
    [
        ({0: 7, 274: 7, 730: 7}, ["CT at 6-12", "CT at 18-24", "no further"]),
        ({0: 7, 60: 7}, ["CT at 6-12", "CT at 6-12"]),
        ({0: 6, 274: 7.0, 600: 7.9}, ["CT at 6-12", "consider CT at 3", "consider CT at 3"]),
        ({0: 10, 91: 10.7, 365: 11.5}, ["consider CT at 3"] * 3),
        ({0: 3.5, 180: 5}, ["no routine", "consider CT at 3"]),
        ({0: 5, 180: 5}, ["no routine"] * 2),
        (
            {0: (9, 0), 274: (9, 0), 1000: (9, 0), 1830: (9, 0)},
            ["CT at 6-12", *["CT every 2"] * 2, "no further"],
        ),
        ({0: (12, 3), 120: (12, 3), 485: (12, 5)}, ["CT at 3-6", "CT yearly", "PET/CT, biopsy"]),
        ({0: (12, 7), 120: (12, 7)}, ["CT at 3-6", "the solid part persists, so PET/CT"]),
    ],
)
def test_fleischner(course, actions):
    given = [advice.action.partition(": ")[2] for advice in at_each_visit("fleischner", course)]
    assert [action[: len(start)] for action, start in zip(given, actions, strict=True)] == actions


@pytest.mark.parametrize(
    ("course", "category"),
    [
        ({0: 100, 90: 124.9}, "Solid, stable so far"),
        ({0: 100, 90: 125.1}, "Doubling in 400 days or less"),
        ({0: 100, 400: 200}, "Doubling in 400 days or less"),
        ({0: 100, 401: 200}, "Doubling in 400 to 600 days"),
        ({0: 100, 600: 200}, "Doubling in 400 to 600 days"),
        ({0: 100, 601: 200}, "Doubling in over 600 days"),
        ({0: 100, 365: 160}, "Doubling in 400 to 600 days"),
        ({0: 100, 365: 130}, "Doubling in over 600 days"),
        ({0: 100, 180: 125.1}, "Doubling in over 400 days"),
        ({0: 100, 334: 100}, "Solid, stable so far"),
        ({0: 100, 335: 100}, "Solid, stable at 1 year"),
        ({0: 100, 74: 100}, "Solid, from 6 mm or 80 mm3"),
        ({0: 100, 75: 100}, "Solid, stable so far"),
        ({0: 150, 91: 150, 365: 150}, "Solid, stable at 1 year"),  # the year counts from the baseline
        ({0: 150, 91: 184, 365: 229}, "Doubling in 400 to 600 days"),  # under 25 % at each step
        ({0: 150, 640: 150, 730: 220}, "Doubling in 400 days or less"),  # late growth is not averaged away
        ({0: None, 365: 150, 456: 150}, "Solid, stable so far"),
        ({0: 8000, 91: 8000}, "Solid, from 8 mm or 300 mm3"),
        ({0: 14, 91: 45}, "Doubling in 400 days or less"),
    ],
)
def test_bts_goes_by_volume_since_the_baseline(course, category):
    course = {day: mm3 and of_volume(mm3) for day, mm3 in course.items()}
    assert advise("bts", [followed(course)]).category == category


@pytest.mark.parametrize(
    ("course", "categories"),
    [
        (
            {0: (9, 0), 91: (9, 0), 730: (9, 0), 1460: (9, 0)},
            ["from 5 mm", *["persistent"] * 2, "stable at 4 years"],
        ),
        ({0: (9, 0), 91: (9.5, 0), 730: (11, 0)}, ["from 5 mm", "persistent", "growing"]),
    ],
)
def test_bts_subsolid(course, categories):
    assert [
        advice.category.removeprefix("Subsolid, ") for advice in at_each_visit("bts", course)
    ] == categories


@pytest.mark.parametrize("course", [{0: 4.0, 91: 4.45}, {0: 6, 91: 6.5}])
def test_bts_asks_for_no_definitive_management_within_measurement_error(course):
    advice = advise("bts", [followed(course)])
    assert "definitive" not in advice.action
    assert "within measurement error" in advice.caveats[0]


def test_oncology_states_the_change_since_the_baseline_and_the_prior():
    advices = at_each_visit("oncology", {0: 20, 90: 14, 180: 14, 270: 18})
    assert [advice.category for advice in advices] == [
        "Growth unknown",
        "Shrinking",
        "Stable",
        "Growing",
    ]
    assert "long axis -10 % in 270 days; long axis +29 % in 90 days" in advices[-1].rule
    assert advise("oncology", [followed({0: None, 90: 6})]).category == "New"


@pytest.mark.parametrize("guideline", ["fleischner", "lung-rads", "bts", "oncology"])
@pytest.mark.parametrize("course", [{0: 7, 730: 7 * 3 ** (1 / 3)}, {0: 9, 730: 7}])
def test_a_change_that_the_voxels_do_not_bear_out_is_never_reassuring(guideline, course):
    doubtful, stable = followed(course, gain=0.0), followed({0: 7, 730: 7})
    advice = advise(guideline, [doubtful])
    assert doubtful.change is Change.INDETERMINATE
    assert advice.urgency > advise(guideline, [stable]).urgency
    assert any("could not be measured reliably" in caveat for caveat in advice.caveats)


def test_growth_too_slow_for_one_interval_shows_against_the_baseline():
    creeping = followed({0: 10, 365: 10.7, 730: 11.4})
    assert (creeping.change, creeping.history.since.days) == (Change.GROWING, 730)
    assert doubling_time(creeping, 365).days == pytest.approx(1287, abs=1)
    assert followed({0: 8, 365: 11.4, 730: 11.4}).change is Change.STABLE
    assert followed({0: 8, 365: 11.4, 366: 11.4}).change is Change.GROWING


def test_a_scan_of_the_same_visit_that_misses_the_nodule_does_not_hide_its_growth():
    grown = followed({0: 6, 365: 9})
    missed = Observation("2.25.1", None, 0, None, Change.NEW)
    both = with_observations(grown, [*grown.observations, missed], "2.25.0")
    assert advise("bts", [both]).category == "Doubling in 400 days or less"


def test_sizes_that_other_models_measured_are_not_judged():
    assert advise("lung-rads", [followed({0: 4, 365: 5.8}, same_models=False)]).category == "2"


def test_measured_growth_that_lung_rads_does_not_count_is_said():
    assert "does not count as growth" in advise("lung-rads", [followed({0: 6, 182: 7.5})]).caveats[0]


def test_a_small_possible_mark_that_grows_is_named_beside_the_advice():
    advice = advise("fleischner", [replace(followed({0: 3.5, 180: 5}), confidence=UNSURE)])
    assert advice.driver is None and "despite its low confidence: consider CT at 3" in advice.caveats[-1]
