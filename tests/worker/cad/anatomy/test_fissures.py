import numpy as np
import pytest

from worker.cad.anatomy.fissures import distance_to_seen_fissure_mm
from worker.cad.volume import Volume

NORMAL = np.array([0.2, -0.6, 0.6]) / np.linalg.norm([0.2, -0.6, 0.6])
GRID = Volume.upright(np.empty((60, 80, 80)), (-32, -32, -37), (1.25, 0.8, 0.8))
PLACES = GRID.to_patient(np.moveaxis(np.indices(GRID.voxels.shape), 0, -1))
HEIGHT = PLACES @ NORMAL


def distance_in(added_hu, point_mm, border_mm=0.0):
    hu = -850 + added_hu + np.random.default_rng(0).normal(0, 20, HEIGHT.shape)
    scan = Volume(hu.astype(np.int16), GRID.affine)
    return distance_to_seen_fissure_mm(scan, lambda points: (points @ NORMAL < border_mm) * 1, point_mm)


@pytest.mark.parametrize("border_mm", [-3, 0, 3])
@pytest.mark.parametrize("height_mm", [0, 2, -7])
def test_the_distance_is_to_the_plate_and_not_to_where_it_was_expected(height_mm, border_mm):
    found = distance_in(60 * np.exp(-(HEIGHT**2) / 2), NORMAL * height_mm, border_mm)
    assert found == pytest.approx(abs(height_mm), abs=0.8)


def test_a_nodule_on_the_fissure_does_not_hide_it():
    nodule = 850 * (np.linalg.norm(PLACES, axis=-1) < 5)
    assert distance_in(60 * np.exp(-(HEIGHT**2) / 2) + nodule, np.zeros(3)) < 0.8


@pytest.mark.parametrize(
    "added_hu",
    [0, 80 * (HEIGHT > 0), 250 * (np.hypot(HEIGHT, PLACES[..., 0]) < 1.5)],
    ids=["nothing", "a denser lobe", "a vessel"],
)
def test_a_border_without_a_plate_is_no_seen_fissure(added_hu):
    assert distance_in(added_hu, NORMAL * 2) is None
