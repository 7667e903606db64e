"""Smoothing, and grey levels sampled round candidates."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

RAYS = 72
SHELLS = np.array([0.35, 0.7, 1.0, 1.3, 1.7, 2.2, 2.8, 3.5])  # in radii
WIDEST_STEP_MM = 4  # beyond a candidate's edge; keeps the outermost shell inside a training cube
RANKS = np.rint(np.array([0, 0.25, 0.5, 0.7, 0.85, 0.95, 1]) * (RAYS - 1)).astype(int)


def blurred(voxels: NDArray, sigma: float) -> NDArray[np.float32]:
    """Smooth with a 3D Gaussian, some five times faster than SciPy does."""
    kernel = cv2.getGaussianKernel(2 * round(3.5 * sigma) + 1, sigma, cv2.CV_32F)
    result: NDArray = np.empty(voxels.shape, np.float32)
    for plane, target in zip(voxels, result, strict=True):
        cv2.sepFilter2D(plane, cv2.CV_32F, kernel, kernel, target)
    for row in range(result.shape[1]):
        result[:, row] = cv2.sepFilter2D(result[:, row], -1, np.ones(1, np.float32), kernel)
    return result


def grey_levels(hu: NDArray, places: NDArray) -> NDArray[np.float32]:
    """Sample an image at (..., 3) fractional indices, scaled to 0 for air and 1 for water."""
    sampled = ndimage.map_coordinates(hu, places.reshape(-1, 3).T, np.float32, order=1, mode="nearest")
    return sampled.reshape(places.shape[:-1]) / 1000 + 1


def lattice(*counts: int) -> NDArray:
    """Make the offsets of a centred grid, as (*counts, 3)."""
    return np.moveaxis(np.indices(counts), 0, -1) - (np.array(counts) - 1) / 2


def directions(count: int) -> NDArray:
    """Spread unit vectors evenly over the sphere, on a Fibonacci spiral."""
    height, turn = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - 5**0.5) * np.arange(count)
    ring = np.sqrt(1 - height**2)
    return np.column_stack([height, ring * np.sin(turn), ring * np.cos(turn)])


def surroundings(hu: NDArray, indices: NDArray, diameters_mm: NDArray) -> NDArray:
    """Describe how each candidate ends on every side, whichever way it is turned.

    None of the papers has this. Along a ray, the least grey level so far stays high only in a vessel or a
    wall that the candidate is part of. Each shell gives quantiles of that level, its asymmetry, its principal
    moments, and plain grey levels.
    """
    radii = np.clip(diameters_mm / 2, 1.5, 15)[:, None]
    reach = radii * np.minimum(SHELLS, 1) + np.minimum(radii, WIDEST_STEP_MM) * np.maximum(SHELLS - 1, 0)
    rays = directions(RAYS)
    grey = grey_levels(hu, indices[:, None, None] + reach[..., None, None] * rays)
    unbroken = np.minimum.accumulate(grey, axis=1)
    excess = unbroken - unbroken.mean(axis=2, keepdims=True)
    moments = (excess @ (rays[:, :, None] * rays[:, None]).reshape(RAYS, 9)).reshape(*reach.shape, 3, 3)
    lean = excess @ rays
    per_shell = [
        np.sort(unbroken)[..., RANKS],
        np.sort(grey)[..., RANKS[[2, 4, 6]]],
        np.linalg.norm(lean, axis=-1, keepdims=True) / RAYS,
        np.linalg.eigvalsh(moments)[..., ::2] / RAYS,
    ]
    return np.concatenate(per_shell, axis=-1).reshape(len(indices), -1)
