import math
import subprocess

import numpy as np
import pytest

from dicom_node.demo.phantom import NODULES, datasets, thorax
from tests.needs import program
from tests.worker.intake.headers import loaded


@pytest.fixture(scope="module")
def tilted():
    return thorax(matrix=192, slices=112, tilt_degrees=10, noise_hu=0)


@pytest.mark.parametrize("nodule", NODULES)
def test_nodules_have_their_size_and_place(tilted, nodule):
    indices = (
        np.round(tilted.to_index(nodule.center_mm)).astype(int) + np.indices((17,) * 3).reshape(3, -1).T - 8
    )
    points = tilted.to_patient(indices)
    near = np.linalg.norm(points - nodule.center_mm, axis=1) < nodule.diameter_mm / 2 + 1.8
    shares = (tilted.voxels[tuple(indices[near].T)] + 860) / (nodule.hu + 860)
    volume_mm3 = shares.sum() * tilted.voxel_volume_mm3
    assert (6 * volume_mm3 / math.pi) ** (1 / 3) == pytest.approx(nodule.diameter_mm, abs=0.2)
    assert np.average(points[near], axis=0, weights=shares) == pytest.approx(nodule.center_mm, abs=0.2)


def test_the_seed_fixes_the_pixels_and_the_uids():
    one, again, other = (datasets(thorax(matrix=16, slices=8, seed=seed), seed=seed) for seed in (1, 1, 2))
    assert one == again
    assert one[4].PixelData != other[4].PixelData and one[4].StudyInstanceUID != other[4].StudyInstanceUID


def test_the_images_are_valid_and_load_as_the_same_volume(tilted, tmp_path):
    images = datasets(tilted)
    scan = loaded(images)
    assert (scan.volume.voxels == tilted.voxels).all()
    assert np.allclose(scan.volume.affine, tilted.affine, atol=1e-4)
    images[0].save_as(tmp_path / "image")
    report = subprocess.run([program("dciodvfy"), tmp_path / "image"], capture_output=True, text=True).stderr
    assert "CTImage" in report and "Error" not in report
