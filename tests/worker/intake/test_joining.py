"""Which series are joined. The field cases take joined ones as far as their volume."""

import random

import pytest

from tests.worker.intake.headers import series
from worker.intake.selection import select_series


def joins(headers):
    return [stack for stack in select_series(headers).stacks if stack.other_series_uids]


@pytest.mark.parametrize(
    "other",
    [
        {"start": 0},
        {"start": 20, "length": 100},
        {"start": 200},
        {"start": 151, "corner": (-160.0, -175.0)},
        {"start": 151, "width": 400},
        {"start": 151, "series_description": "Expiration"},
        {"start": 151, "series_description": "VNC"},
        {"start": 151, "image_type": ("DERIVED", "SECONDARY", "MIP")},
        {"start": 0.5},
    ],
    ids=str,
)
def test_what_does_not_plainly_continue_a_series_is_not_joined_to_it(other):
    assert not joins(series(2, length=150) + series(3, **{"length": 150} | other))


def test_parts_that_are_alike_go_together_in_any_order():
    facts = [(2, 0, "B30f"), (3, 0, "B70f"), (4, 151, "B70f"), (5, 151, "B30f")]
    study = [
        each
        for number, start, kernel in facts
        for each in series(number, start=start, length=150, kernel=kernel)
    ]
    assert [stack.series_uids for stack in joins(study)] == [("1.2.2", "1.2.5"), ("1.2.3", "1.2.4")]
    assert select_series(random.Random(0).sample(study, len(study))) == select_series(study)
    assert select_series(study).stacks[0].complete


def test_one_series_that_may_hold_the_chest_is_tried_before_a_join():
    choice = select_series(series(2, start=280) + series(3))
    assert [len(stack.series_uids) for stack in choice.stacks] == [1, 1, 2]
    assert choice.candidates("1.2.3") == choice.stacks[1:2]
