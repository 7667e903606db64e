"""Air, fat and muscle as landmarks, on a real chest. `benchmarks/plausibility.py` tries every other."""

import numpy as np
import pytest

from tests.worker.intake.scales import REAL_VARIATIONS, WRONG_SCALES, fault_of, without_fat


@pytest.fixture(scope="module")
def chest(lidc_0003):
    return lidc_0003[1].voxels[::12, ::2, ::2].astype(float)


@pytest.mark.parametrize("name", WRONG_SCALES)
@pytest.mark.parametrize("thin", [False, True])
@pytest.mark.parametrize("padding_stays", [False, True])
def test_values_on_another_scale_are_found_out(chest, name, thin, padding_stays):
    hu = without_fat(chest) if thin else chest
    images = np.where((hu == -1024).all(axis=0) & padding_stays, -1024, WRONG_SCALES[name](hu))
    assert fault_of(images, 420)


@pytest.mark.parametrize("name", REAL_VARIATIONS)
def test_what_real_scans_may_be_passes(chest, name):
    images = REAL_VARIATIONS[name](chest)
    assert not fault_of(images, 420 * images.shape[1] / chest.shape[1])


def test_the_reason_says_what_air_reads(chest):
    assert fault_of(chest - 120, 420).startswith("air reads about -11")
