import numpy as np
import pytest
from scipy import ndimage

from tests.worker.cad.methods.shapes import MIDDLE, X, Y, Z, ball, blobs_of, lung_with, near, painted, tube
from worker.cad.methods import alilou, armato
from worker.cad.methods.blobs import multiple_thresholds
from worker.cad.methods.sampling import SHELLS, blurred, surroundings

BRICK = (abs(Z - 24) <= 1) & (abs(Y - 24) <= 2) & (abs(X - 24) <= 7)


def test_a_brick_is_measured_exactly():
    brick = blobs_of(BRICK)
    assert (brick.size, brick.extents.tolist(), brick.centers.tolist()) == (225, [[3, 5, 15]], [list(MIDDLE)])
    assert brick.moments[0] == pytest.approx(np.diag([9, 25, 225]) / 12)
    sections, owners = brick.sections
    assert (sections.size.tolist(), owners.tolist()) == ([75] * 3, [0] * 3)
    assert sections.perimeter_mm == pytest.approx([40 * np.pi / 4] * 3)


@pytest.mark.parametrize(
    ("step", "ten", "six"), [((0, 0, 1), 1, 1), ((1, 0, 0), 1, 1), ((0, 1, 1), 1, 2), ((1, 1, 0), 2, 2)]
)
def test_connectivity(step, ten, six):
    hu = np.zeros((5, 5, 5))
    hu[2, 2, 2] = hu[tuple(np.add(2, step))] = 1
    for connectivity, count in ((armato.TEN_POINT, ten), (alilou.SIX_POINT, six)):
        assert len(next(multiple_thresholds(hu, hu, [0], connectivity, (1, 9)))) == count


def test_a_structure_is_taken_when_it_breaks_free_and_again_only_when_much_smaller():
    hu = np.where(ball(4), 100, np.where(ball(6), -100, np.where(ball(20), -500, -900)))
    levels = multiple_thresholds(hu, hu, range(-600, 101, 100), armato.TEN_POINT, armato.VOLUMES_MM3)
    sizes = [level.size.tolist() for level in levels]
    assert sizes == [[], [ball(6).sum()], [], [], [], [ball(4).sum()], [], []]


def test_armatos_nine_features_of_a_ball():
    found = armato.features(blobs_of(ball(8), painted(ball(8), 0)), np.array([-300]))[0]
    assert found == pytest.approx([np.log(2145), 1, 8, 1, 1, 0, 30, 0, -300], abs=0.1)


def test_the_opening_frees_a_nodule_from_a_thin_vessel_and_does_not_move_it():
    opened = alilou.opened(painted(BRICK | tube(0), 0))
    assert np.array_equal(opened > -400, BRICK)


def test_the_size_rule_keeps_a_nodule_and_drops_a_vessel():
    found = alilou.find(lung_with(ball(4, (10, 10, 24)) | tube(2)))
    assert len(found) == len(near(found, (10, 10, 24))) > 0


def test_alilous_17_features_of_a_brick():
    found = alilou.features(blobs_of(BRICK, painted(BRICK, 0)), Z < 30)[0]
    solid = [*np.log([225, 3, 15, 5]), 1, 1 / 15, 4, 30, 30, 0]
    assert found == pytest.approx([*solid, np.log(75), 0.955, np.log(3), 12, 30, 30, 0], abs=0.001)


def test_the_fast_blur_is_a_gaussian():
    noise = np.random.default_rng(0).normal(0, 100, (12, 20, 16)).astype(np.float32)
    assert blurred(noise, 1.5) == pytest.approx(ndimage.gaussian_filter(noise, 1.5, mode="mirror"), abs=0.1)


def test_surroundings_tell_a_ball_from_a_vessel_however_it_is_turned():
    def brightest_unbroken_ray(tissue):
        return surroundings(painted(tissue), np.array([MIDDLE]), np.array([8])).reshape(len(SHELLS), -1)[4, 6]

    assert brightest_unbroken_ray(ball(4)) == pytest.approx(0.15, abs=0.01)
    assert all(brightest_unbroken_ray(tube(4).swapaxes(2, axis)) > 0.9 for axis in range(3))
