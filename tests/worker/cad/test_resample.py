import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from worker.cad.morphology import dilated, eroded
from worker.cad.resample import patch, upright
from worker.cad.volume import Volume

SLOPE = np.array([3.0, -5.0, 7.0])


def ramp(turn, shear=0.0):
    """A volume whose value is a linear function of the patient position, which linear resampling keeps."""
    affine = np.eye(4)
    affine[:3, :3] = turn @ np.array([[0, 0, 0.7], [shear, 0.8, 0], [2.5, 0, 0]])
    affine[:3, 3] = (-11.3, 4.1, 20.6)
    grid = Volume(np.empty((16, 50, 60)), affine)
    return Volume(np.rint(positions(grid) @ SLOPE).astype(np.int16), affine)


def positions(volume):
    return volume.to_patient(np.moveaxis(np.indices(volume.voxels.shape), 0, -1))


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize(
    "scan",
    [
        ramp(np.eye(3)),
        ramp(np.diag([-1, 1, -1])),
        ramp(np.diag([-1, -1, 1])),
        ramp(Rotation.from_euler("z", 90, degrees=True).as_matrix()),
        ramp(Rotation.from_euler("x", 15, degrees=True).as_matrix()),
        ramp(np.eye(3), shear=0.6),
    ],
    ids=["supine", "feet first", "prone", "on the side", "oblique", "tilted"],
)
def test_every_value_keeps_its_place_in_the_patient(scan, smooth):
    result = upright(scan, 1.5, smooth=smooth)
    indices = scan.to_index(positions(result))
    inside = ((indices > 2) & (indices < np.array(scan.voxels.shape) - 3)).all(axis=-1)
    assert inside.sum() > 5000
    assert np.abs(result.voxels - positions(result) @ SLOPE)[inside].max() < 1.6


def test_a_part_shares_its_voxels_with_the_whole():
    scan = ramp(np.eye(3))
    whole, part = upright(scan, 1), upright(scan, 1, [(0.4, 10.2, 30.7), (9, 22, 41)])
    assert np.abs(whole.at(positions(part).reshape(-1, 3)) - part.voxels.ravel()).max() <= 1


def test_a_patch_is_mirrored_at_the_border():
    voxels = np.arange(20**3).reshape(20, 20, 20)
    assert np.array_equal(
        patch(voxels, (1.5, 9.5, 18.5), 8), np.pad(voxels, 8, "reflect")[6:14, 14:22, 23:31]
    )


def test_fast_morphology_equals_scipy():
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(20, 21, 22)), 2) > 0
    assert np.array_equal(dilated(mask, 2), ndimage.binary_dilation(mask, iterations=2))
    assert np.array_equal(eroded(mask, 2), ndimage.binary_erosion(mask, iterations=2, border_value=1))
