import numpy as np
import pytest

from tests.worker.cad.methods.shapes import X, ball, painted
from worker.cad.detection.detect import lung_region
from worker.cad.methods import PUBLISHED, firmino
from worker.cad.methods.masks import boxes, iterative_threshold, rolling_ball
from worker.cad.morphology import closed

WALL = X >= 30
BUMP = ball(5, (24, 24, 29)) & ~WALL


def test_the_iterative_threshold_lies_midway_however_unequal_the_classes():
    hu = np.where(X > 40, 50, -850) + np.random.default_rng(0).normal(0, 40, X.shape)
    assert iterative_threshold(hu) == pytest.approx(-400, abs=5)
    assert np.isfinite(iterative_threshold(np.zeros((9, 9, 9))))


def test_the_rolling_ball_recovers_a_pleural_bump_with_a_straight_bridge():
    air = ~WALL & ~BUMP
    mended = rolling_ball(air, 15)
    assert mended[BUMP & (X < 29)].all()  # to within a voxel of the wall
    assert mended[BUMP].sum() > closed(air, 15)[BUMP].sum()
    assert not mended[WALL].any()


@pytest.mark.parametrize("name", PUBLISHED)
def test_every_mask_keeps_a_nodule_on_the_wall_and_leaves_the_wall(name):
    mask = PUBLISHED[name].segment(painted(WALL | BUMP), np.ones(X.shape, bool))
    assert mask[BUMP].mean() > 0.7
    assert not mask[X > 30].any()


def test_the_median_filter_keeps_noise_in_the_wall_out_of_the_lung():
    hu = painted(WALL)
    hu[:, 2::5, 36::5] = -900
    assert not PUBLISHED["riccardi"].segment(hu, np.ones(X.shape, bool))[X > 30].any()


def test_region_growing_finds_its_seeds_and_leaves_other_air():
    pocket = ball(1.5, (24, 24, 40))
    air = firmino.grown_air(painted(WALL & ~pocket, 0), np.ones(X.shape, bool))
    assert np.array_equal(air, ~WALL)


def test_each_lung_is_searched_apart_and_without_the_trachea(lidc_0003):
    _, scan, lungs = lidc_0003
    airway = lungs.labels.to_patient(np.argwhere(lungs.airway))
    trachea = airway[airway[:, 2] > np.median(airway[:, 2])]
    right = []
    for box, territory in boxes(lung_region(scan, lungs), lungs.search_parts()):
        right.append(lungs.is_right(box.to_patient(np.argwhere(territory)[::500])).mean())
        assert type(box)(territory, box.affine).at(trachea).mean() < 0.1
    assert right == pytest.approx([1, 0], abs=0.02)
