"""Made lesions of the kinds that LIDC has too few of, and made pneumonia, painted on views of real lung."""

from enum import Enum

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage, special

from worker.training.data.augment import smooth_noise

LUNG_TO_TISSUE_HU = 830


class LesionType(Enum):
    """What a real nodule's shape is filled with."""

    GROUND_GLASS = 0
    PART_SOLID = 1
    CAVITY = 2
    SOLID = 3


def signed_depth(mask: NDArray) -> NDArray:
    """Return each voxel's distance inside a soft mask's surface, negative outside it."""
    inside = mask >= min(0.5, mask.max())
    depth = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    return ndimage.gaussian_filter((depth - np.sign(depth) / 2).astype(np.float32), 0.6)


def with_ground_glass(
    rng: Generator, hu: NDArray, depth_mm: NDArray, lumps: NDArray, diameter_mm: float, solid_core: bool
) -> NDArray:
    """Paint patchy haze with a soft edge where `depth_mm` is positive. `lumps` is smooth noise."""
    edge = (depth_mm + lumps * diameter_mm * rng.uniform(0, 0.06)) / rng.uniform(0.4, 0.6 + diameter_mm / 16)
    haze = special.expit(edge) * np.clip(1 + lumps * rng.uniform(0, 0.3), 0.2, 2)
    added = haze * log_uniform(rng, 120, 450) * max(8 / diameter_mm, 1) ** 0.7  # or a small one would vanish
    if solid_core:
        core = depth_mm - depth_mm.max() * rng.uniform(0.4, 0.8) + lumps * diameter_mm * 0.06
        added = np.maximum(added, LUNG_TO_TISSUE_HU * special.expit(core / 0.7))
    return _into_air(hu, added)


def with_nodule(hu: NDArray, depth_mm: NDArray, donor_hu: NDArray) -> NDArray:
    """Paste a real nodule, with the spicules in the 3 mm round it."""
    return hu + np.clip((depth_mm + 4) / 2.5, 0, 1) * np.maximum(donor_hu - hu, 0)


def hollowed(rng: Generator, hu: NDArray, depth_mm: NDArray, lumps: NDArray) -> NDArray:
    """Turn a nodule into a cavity, whose uneven wall may be as thin as a cyst's."""
    wall_mm = rng.uniform(0.8, max(1, 0.55 * depth_mm.max())) - np.minimum(lumps, 0.5) * rng.uniform(0, 1.2)
    return hu + special.expit((depth_mm - wall_mm) / 0.4) * (rng.uniform(-980, -850) - hu)


def with_infiltrate(rng: Generator, hu: NDArray, grid: NDArray, densest_hu: float) -> NDArray:
    """Paint patches all over a view, as in pneumonia. `grid` is in mm from the view's centre."""
    fine = smooth_noise(rng, grid, 2.5)
    patches = smooth_noise(rng, grid, rng.uniform(3, 8)) + fine * rng.uniform(0.1, 0.6)
    cover = special.expit((patches + rng.uniform(-0.5, 0.7)) * rng.uniform(1.5, 4))
    return _into_air(hu, cover * log_uniform(rng, 150, densest_hu) * (1 + 0.15 * fine))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _into_air(hu: NDArray, added_hu: NDArray) -> NDArray:
    """Add haze to air, leaving vessels and the chest wall as they are."""
    return hu + added_hu * np.clip(-hu / 800, 0, 1)
