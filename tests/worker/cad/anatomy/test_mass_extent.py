"""A coarse extent that holds one ball of tissue, beside a second ball that the models are unsure of."""

import numpy as np
import pytest

from tests.worker.cad.paint import distances_mm
from worker.cad.anatomy.lungs import Lungs
from worker.cad.anatomy.mass_extent import traced_extent
from worker.cad.volume import Volume

GRID = Volume.upright(np.empty((60, 60, 60)), (-60, -60, -60), 2)
MASS = distances_mm(GRID, (0, 0, 0)) < 18


def traced(hu, probability=0.3):
    lungs = Lungs(GRID, hu.astype(np.int16), hu < -400, hu < -2000, np.zeros((60, 60), int), ())
    coarse = Volume(MASS.astype(np.float32), GRID.affine)
    return traced_extent(coarse, Volume(np.full(MASS.shape, probability, np.float32), GRID.affine), lungs)


@pytest.mark.parametrize(
    ("distance_mm", "hu", "probability", "is_taken_in"),
    [(24, 50, 0.3, True), (32, 50, 0.3, False), (24, 200, 0.3, False), (24, 50, 0.02, False)],
    ids=["broadly joined", "only touching", "full of contrast", "surely an organ"],
)
def test_a_mass_takes_in_the_tissue_that_it_is_joined_to(distance_mm, hu, probability, is_taken_in):
    beside = distances_mm(GRID, (distance_mm, 0, 0)) < 14
    extent = traced(np.where(MASS, 40, np.where(beside, hu, -850)), probability)
    assert (extent.at([(0, 0, 0), (distance_mm + 6, 0, 0)]) > 0.5).tolist() == [True, is_taken_in]


def test_a_cavity_stays_part_of_its_mass():
    extent = traced(np.where(MASS & (distances_mm(GRID, (0, 0, 0)) > 7), 40, -900))
    assert extent.voxels.sum() == pytest.approx(MASS.sum(), rel=0.1)


def test_a_lesion_that_is_mostly_air_keeps_its_coarse_extent():
    assert traced(np.where(MASS, -400, -850)).voxels.sum() == MASS.sum()
