from dataclasses import replace

import pytest

from tests.worker.guidelines.made import nodule
from worker.cad.measurement.growth import classify_change, doubling_time, volume_error
from worker.cad.nodule import Change, History, Texture


@pytest.mark.parametrize(
    ("ratio", "thickness_mm", "gain", "change"),
    [
        (1.28, 1, 0.3, Change.STABLE),
        (1.32, 1, 0.3, Change.GROWING),
        (1.4, 5, 0.3, Change.STABLE),
        (3, 1, 0.0, Change.INDETERMINATE),
        (0.5, 1, 0.0, Change.INDETERMINATE),
        (1, 1, 0.6, Change.INDETERMINATE),
        (0.7, 1, -0.3, Change.SHRINKING),
        (0.8, 1, -0.3, Change.STABLE),
    ],
)
def test_a_change_must_pass_the_error_and_show_in_the_voxels(ratio, thickness_mm, gain, change):
    before, after = nodule(1, 8).size, nodule(1, 8 * ratio ** (1 / 3)).size
    assert classify_change(before, after, volume_error(before, after, thickness_mm), gain) is change


def test_half_a_millimetre_is_within_the_error_of_a_small_nodule():
    before, after = nodule(1, 4).size, nodule(1, 4.45).size
    assert classify_change(before, after, volume_error(before, after, 1), 0.3) is Change.STABLE


def test_ground_glass_that_gains_a_solid_part_grows_and_has_no_doubling_time():
    before, after = nodule(1, 12, texture=Texture.NON_SOLID), nodule(1, 12, texture=Texture.PART_SOLID)
    after = replace(after, character=replace(after.character, solid_part_mm=5))
    changes = [classify_change(before.size, after.size, 1.4, gain) for gain in (0.5, 0.3, 0.1)]
    assert changes == [Change.GROWING, Change.INDETERMINATE, Change.STABLE]
    assert doubling_time(replace(after, history=History(changes[0], (0, 0, 0), before, 1.4)), 100) is None


def test_the_doubling_time_has_the_range_of_the_error():
    grown = replace(nodule(1, 16), history=History(Change.GROWING, (0, 0, 0), nodule(1, 8), error=2))
    assert doubling_time(grown, 300) == pytest.approx((100, 75, 150))
    assert doubling_time(grown, None) is doubling_time(grown, 0) is None
