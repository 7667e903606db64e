from dataclasses import replace

import numpy as np
import pytest

from worker.cad.anatomy.lungs import LEFT, RIGHT, Lungs
from worker.cad.detection.detect import Mark
from worker.cad.detection.diffuse import fold_diffuse, with_diffuse
from worker.cad.nodule import Side
from worker.cad.volume import Volume

CROWD = [Mark((30, 30 + 10 * i, 30), 6, 0.1 + 0.1 * i) for i in range(6)]


def box_lungs(lung_hu=-850, haze_hu=None):
    """Two boxes of 80 x 120 x 120 mm. Haze, if any, fills the lower half of the right one."""
    labels = np.broadcast_to(np.repeat(np.uint8([RIGHT, LEFT]), 40), (60, 60, 80))
    hu = np.full(labels.shape, lung_hu, np.int16)
    if haze_hu:
        hu[:30, :, :40] = haze_hu
    hu[13:18, 8:13, 28:33] = 30  # a solid nodule at (60, 20, 30) mm
    return Lungs(Volume.upright(labels, (0, 0, 0), 2), hu, hu < -400, labels == 0, np.full((60, 60), 40), ())


def test_marks_that_crowd_haze_become_one_opacity_and_their_strongest():
    left, (opacity,) = fold_diffuse(CROWD, box_lungs(haze_hu=-550))
    assert left == CROWD[-1:]
    assert opacity.side is Side.RIGHT
    assert opacity.volume_ml == pytest.approx(80 * 120 * 60 / 1000, rel=0.05)
    assert opacity.extent.at([opacity.center_mm, *(mark.center_mm for mark in CROWD)]).all()


def test_haze_that_a_known_opacity_covers_is_not_reported_twice():
    _, diffuse = fold_diffuse(CROWD, box_lungs(haze_hu=-550))
    assert with_diffuse([], diffuse) == with_diffuse(diffuse, diffuse) == tuple(diffuse)


def test_opacities_come_largest_first():
    lungs = box_lungs(haze_hu=-550)
    _, (diffuse,) = fold_diffuse(CROWD, lungs)
    small = replace(diffuse, volume_ml=5, extent=lungs.labels.crop(np.s_[-2:, :, :]))
    assert with_diffuse([small], [diffuse]) == (diffuse, small)


def test_a_likely_solid_nodule_a_mass_and_marks_in_clear_lung_stay():
    lungs = box_lungs(haze_hu=-550)
    solid, mass = Mark((60, 20, 30), 10, 0.55), Mark((40, 90, 30), 40, 0.2, lungs.labels)
    stay = [solid, mass, Mark((30, 50, 100), 5, 0.1), Mark((120, 50, 30), 5, 0.1)]
    assert fold_diffuse(CROWD + stay, lungs)[0] == CROWD[-1:] + stay


@pytest.mark.parametrize("lung_hu", [-850, -650], ids=["deep breath", "shallow breath"])
def test_many_nodules_in_even_lung_are_not_diffuse_disease(lung_hu):
    assert fold_diffuse(CROWD, box_lungs(lung_hu)) == (CROWD, [])


@pytest.mark.parametrize(("count", "left"), [(6, 6), (7, 1)])
def test_more_than_six_marks_need_only_a_little_haze_round_them(count, left):
    beside_haze = [Mark((30, 25 + 10 * i, 66), 6, 0.3) for i in range(count)]
    assert len(fold_diffuse(beside_haze, box_lungs(haze_hu=-550))[0]) == left


def test_two_marks_in_haze_are_not_a_crowd():
    assert fold_diffuse(CROWD[:2], box_lungs(haze_hu=-550)) == (CROWD[:2], [])


def test_a_faint_patch_beside_a_crowd_joins_it_but_a_far_or_small_one_stays():
    beside, far, small = Mark((30, 50, 79), 14, 0.3), Mark((30, 50, 110), 14, 0.9), Mark((30, 70, 74), 5, 0.9)
    crowd = [replace(mark, center_mm=(*mark.center_mm[:2], 40)) for mark in CROWD]
    left, (opacity,) = fold_diffuse([*crowd, beside, far, small], box_lungs(haze_hu=-550))
    assert left == [crowd[-1], far, small]
    assert opacity.extent.at([beside.center_mm]).all()


@pytest.mark.parametrize(("thickness", "stays"), [(1, False), (3, True)], ids=["vessel", "solid part"])
def test_a_large_likely_patch_stays_for_a_solid_part_but_not_for_a_vessel(thickness, stays):
    lungs, large = box_lungs(haze_hu=-550), Mark((50, 80, 30), 20, 0.55)
    lungs.hu[12:19, 40 : 40 + thickness, 25 : 25 + thickness] = 30
    assert (large in fold_diffuse([*CROWD, large], lungs)[0]) == stays


def test_a_few_hazy_marks_are_folded_only_if_the_other_lung_holds_a_crowd():
    lungs = box_lungs(haze_hu=-550)
    lungs.hu[:30, :, 40:] = -550
    few = [Mark((120, 30 + 10 * i, 66), 6, 0.3) for i in range(3)]
    assert fold_diffuse(few, lungs) == (few, [])
    assert fold_diffuse(CROWD + few, lungs)[0] == [CROWD[-1], few[0]]
