"""More size, more solid part or more growth never gives less urgent advice."""

import numpy as np
import pytest

from tests.worker.guidelines.made import followed, nodule
from worker.guidelines import advise
from worker.protocol.options import Guideline

CASES = 250
each_guideline = pytest.mark.parametrize("guideline", list(Guideline))


def urgencies(guideline, courses, companions=()):
    return [
        advise(guideline, [followed(each), *companions], age_years=62, sex="F").urgency for each in courses
    ]


def random_past(rng, is_solid):
    """Up to four earlier scans, the day of the current one, and the last size."""
    course, day, mm, share = {}, 0, np.exp(rng.uniform(np.log(3), np.log(30))), rng.choice([0, 0.2, 0.5])
    for visit in range(rng.integers(5)):
        is_absent = visit == 0 and rng.random() < 0.2
        course[day] = None if is_absent else mm if is_solid else (mm, share * mm)
        day += int(rng.choice([1, 30, 91, 182, 365, 395, 730]))
        mm *= rng.choice([0.9, 1, 1, 1.05, 1.2])
    return course, day, mm, share


@each_guideline
@pytest.mark.parametrize("is_solid", [True, False])
def test_more_size_is_never_less_urgent(guideline, is_solid):
    rng = np.random.default_rng(0)
    for _ in range(CASES):
        past, day, mm, share = random_past(rng, is_solid)
        sizes = np.sort(mm * rng.uniform(1, 1.5, 4) ** rng.choice([0.2, 1, 2]))
        courses = [past | {day: each if is_solid else (each, share * mm)} for each in sizes]
        found = urgencies(guideline, courses, [nodule(2, 4, solid=0)] * rng.integers(2))
        assert found == sorted(found), courses


@each_guideline
def test_more_solid_part_is_never_less_urgent(guideline):
    rng = np.random.default_rng(1)
    for _ in range(CASES):
        past, day, mm, share = random_past(rng, is_solid=False)
        courses = [past | {day: (mm, mm * each)} for each in (share, *np.sort(rng.uniform(share, 0.9, 3)))]
        found = urgencies(guideline, courses)
        assert found == sorted(found), courses


@each_guideline
@pytest.mark.parametrize("share", [None, 0, 0.4], ids=["solid", "non-solid", "part-solid"])
def test_more_growth_to_the_same_size_is_never_less_urgent(guideline, share):
    rng = np.random.default_rng(2)
    for _ in range(CASES):
        mm, day = np.exp(rng.uniform(np.log(3), np.log(35))), int(rng.choice([30, 91, 182, 365, 395, 730]))
        sizes = [
            each if share is None else (each, share * each)
            for each in mm / np.sort([1, *rng.uniform(1, 1.3, 3) ** 2])
        ]
        courses = [{0: before, day: sizes[0]} for before in sizes]
        found = urgencies(guideline, courses)
        assert found == sorted(found), courses
