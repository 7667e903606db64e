"""Random views of a place in an image, as other patients and other scanners would give."""

import functools

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

from worker.cad.detection.sampling import sample
from worker.cad.resample import patch_corner


def random_grid(
    rng: Generator, center: NDArray, size: int, zoom: float = 1.0, spread: float = 0.2
) -> NDArray:
    """Draw the source indices, as (size, size, size, 3), of a mirrored, turned and scaled cube.

    A third stay on the source's own voxels: interpolating twice blurs, and the product never does.
    """
    matrix = np.diag(rng.choice([-1.0, 1.0], 3))
    matrix = matrix[rng.permutation(3) if rng.random() < 0.2 else [0, *rng.permutation([1, 2])]]
    if zoom == 1 and rng.random() < 1 / 3:
        center = patch_corner(center, size) + (size - 1) / 2
    else:
        turn = Rotation.from_rotvec([rng.uniform(-np.pi, np.pi), 0, 0])
        tilt = Rotation.from_rotvec(np.array([0, *rng.normal(0, 0.25, 2)]))
        scale = zoom * np.exp(rng.uniform(-spread, spread) + rng.uniform(-spread, spread, 3) / 2)
        matrix = (turn * tilt).as_matrix() @ (matrix * scale)
    z, y, x = (matrix.T[:, :, None] * (np.arange(size) - (size - 1) / 2)).astype(np.float32)
    planes = (
        (z + center.astype(np.float32)[:, None])[:, :, None, None] + y[:, None, :, None] + x[:, None, None]
    )
    return np.moveaxis(planes, 0, -1)


def zoom_of(grid: NDArray) -> float:
    """Return the number of source voxels in one step of a grid."""
    return float(np.cbrt(abs(np.linalg.det([grid[1, 0, 0], grid[0, 1, 0], grid[0, 0, 1]] - grid[0, 0, 0]))))


def mirrored(grid: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Fold indices back into an array, as `sample` does."""
    last = np.array(shape, np.float32) - 1
    return last - np.abs(last - np.abs(grid))


def smooth_noise(rng: Generator, grid: NDArray, grain: float) -> NDArray:
    """Draw a random field of about unit variance on a grid, with blobs some three times `grain` across."""
    return sample(_noise_volume(), grid * np.float32(1 / grain) + rng.uniform(12, 36, 3).astype(np.float32))


@functools.cache
def _noise_volume() -> NDArray:
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((48,) * 3, np.float32), 0.8)
    return noise / noise.std()


def rescanned(rng: Generator, hu: NDArray, slice_spacing_mm: float, voxel_mm: float = 1.0) -> NDArray:
    """Simulate the same anatomy under another breath, contrast, kernel, dose and slice thickness."""
    hu = np.maximum(hu, -1024)
    if rng.random() < 0.3:  # a shallower breath makes the lung denser
        hu = hu + np.clip(-hu, 0, None) * rng.uniform(-0.04, 0.16)
    if rng.random() < 0.25:
        hu = hu + np.clip(hu, 0, 200) * rng.uniform(-0.6, 1.0)
    if rng.random() < 0.45:
        hu = hu + (hu - _blurred_in_plane(hu, 0.9 / voxel_mm)) * rng.uniform(-0.7, 1.2)
    if rng.random() < 0.6:
        noise = _blurred_in_plane(rng.standard_normal(hu.shape, np.float32), rng.uniform(0.3, 0.8))
        hu = hu + noise * (min(rng.exponential(25), 110) / voxel_mm / noise.std())
    if rng.random() < 0.3:
        thickness_mm = rng.uniform(3, 5) if rng.random() < 0.3 else rng.uniform(2, 3)
        if thickness_mm > 1.3 * slice_spacing_mm:
            hu = thickened(hu, thickness_mm / voxel_mm, rng.random())
    return (hu + rng.normal(0, 10)).astype(np.float32)


def maybe_thickened(rng: Generator, hu: NDArray, slice_spacing_mm: float, is_nodule: bool) -> NDArray:
    """Simulate slices of 2 to 5.5 mm on some volumes at 1 mm.

    Nodules get them more often. Many negatives come from scans that really have thick slices, and the
    thickness alone must not speak against a nodule.
    """
    thickness_mm = rng.uniform(2, 5.5)
    if rng.random() < (0.45 if is_nodule else 0.3) and thickness_mm > 1.3 * slice_spacing_mm:
        return thickened(np.maximum(hu, -1024).astype(np.float32), thickness_mm, rng.random())
    return hu


def thickened(voxels: NDArray, thickness: float, phase: float) -> NDArray:
    """Simulate contiguous slices of `thickness` voxels, interpolated back to the same grid."""
    positions = np.arange(len(voxels))
    centers = (np.arange(-1, len(voxels) / thickness + 1) + phase) * thickness
    distance = np.abs(centers[:, None] - positions)
    average = np.clip(thickness / 2 + 0.5 - distance, 0, 1) + np.exp(-distance) * 1e-6
    interpolate = np.clip(1 - distance.T / thickness, 0, 1)
    matrix = interpolate @ (average / average.sum(axis=1, keepdims=True))
    return np.tensordot(matrix.astype(np.float32), voxels, 1)


def _blurred_in_plane(voxels: NDArray, sigma: float) -> NDArray:
    padded = np.pad(voxels.astype(np.float32), ((0, 0), (2, 2), (0, 0)), mode="reflect")
    return cv2.GaussianBlur(padded.reshape(-1, padded.shape[2]), (5, 5), sigma).reshape(padded.shape)[:, 2:-2]
