"""Random shapes of tumours, effusions and consolidation, as shares of the voxels of an upright grid.

Each function takes one lung's share of each voxel, and leaves it to the caller to confine the shape to it.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation

NOISE_SIZE = 128
MASS_DIAMETER_MM = (22, 110)


@functools.cache
def _noise_bank(sigma: float) -> NDArray:
    white = np.random.default_rng(round(10 * sigma)).standard_normal((NOISE_SIZE,) * 3, np.float32)
    smooth = ndimage.gaussian_filter(white, sigma, mode="wrap")
    return smooth / smooth.std()


def noise(rng: Generator, shape: tuple[int, ...], sigma: float) -> NDArray:
    """Return noise of unit spread that is smooth over `sigma` voxels."""
    corner = rng.integers(NOISE_SIZE - np.array(shape) + 1)
    return _noise_bank(sigma)[tuple(slice(c, c + n) for c, n in zip(corner, shape, strict=True))]


def ramp(depth: NDArray, width: float = 1.0) -> NDArray:
    """Turn a depth below a surface into a share, rising from 0 to 1 over `width`."""
    return np.clip(depth / np.float32(width) + np.float32(0.5), 0, 1)


@dataclass(frozen=True, eq=False)
class OneLung:
    """One lung's `share` of each voxel, and a sample of its indices. `medial` is 1 or -1, along x."""

    share: NDArray
    points: NDArray
    medial: int
    spacing_mm: float

    @classmethod
    def of(cls, share: NDArray, medial: int, spacing_mm: float) -> "OneLung":
        """Sample the indices of a lung."""
        return cls(share, 2 * np.argwhere(share[::2, ::2, ::2] > 0.5), medial, spacing_mm)

    @property
    def hilum(self) -> NDArray:
        """The index at which the bronchus and vessels enter, roughly."""
        return self.points.mean(axis=0) + np.array([10, -5, 40 * self.medial]) / self.spacing_mm

    def on_pleura(self, rng: Generator, direction: NDArray) -> NDArray:
        """Return where a ray from a random place in the lung leaves it."""
        start = self.points[rng.integers(len(self.points))]
        ray = start + np.arange(80)[:, None] * direction / np.linalg.norm(direction)
        index = np.clip(np.rint(ray).astype(int), 0, np.array(self.share.shape) - 1)
        return index[np.argmax(self.share[tuple(index.T)] < 0.5)]


def _offsets(box: tuple[slice, ...], center: NDArray) -> list[NDArray]:
    return [(axis - at).astype(np.float32) for axis, at in zip(np.ogrid[box], center, strict=True)]


def _along(offsets: list[NDArray], direction: NDArray) -> NDArray:
    z, y, x = (offset * np.float32(part) for offset, part in zip(offsets, direction, strict=True))
    return z + y + x


def lumpy_ball(rng: Generator, shape: tuple[int, ...], center: NDArray, radii: NDArray) -> NDArray:
    """Draw an ellipsoid with lobules and a rough edge, turned at random. All lengths are in voxels."""
    low = np.clip(center - 1.4 * radii.max() - 2, 0, np.array(shape) - 1).astype(int)
    high = np.clip(center + 1.4 * radii.max() + 3, low + 1, shape).astype(int)
    box = tuple(map(slice, low, high))
    offsets, axes = _offsets(box, center), Rotation.random(rng=rng).as_matrix() / radii[:, None]
    radius = float(radii.min())
    depth = radius * (1 - np.sqrt(sum(_along(offsets, axis) ** 2 for axis in axes)))
    depth += noise(rng, depth.shape, 2.5) * (radius * rng.uniform(0, 0.17))
    depth += noise(rng, depth.shape, 1) * rng.uniform(0, 0.5)
    share = np.zeros(shape, np.float32)
    share[box] = ramp(depth, rng.uniform(1, 1.6))
    return share


def mass(rng: Generator, lung: OneLung) -> NDArray:
    """Draw a tumour: free in the lung, at the hilum, or on the mediastinum, apex, diaphragm or chest wall."""
    radius = np.exp(rng.uniform(*np.log(MASS_DIAMETER_MM))) / 2 / lung.spacing_mm
    place = rng.random()
    if place < 0.2:
        center = lung.points[rng.integers(len(lung.points))] + rng.normal(0, 1, 3)
    elif place < 0.35:
        center = lung.hilum + rng.normal(0, 13 / lung.spacing_mm, 3)
    else:
        towards = np.array([[0, 0, lung.medial], [1, 0, 0.3 * lung.medial], [-1, 0, 0], [0, 0, 0]])
        direction = towards[rng.choice(4, p=[0.4, 0.15, 0.15, 0.3])] + rng.normal(0, 0.25, 3)
        direction /= np.linalg.norm(direction)
        center = lung.on_pleura(rng, direction) - direction * radius * rng.uniform(0, 0.9)
    return lumpy_ball(rng, lung.share.shape, center, radius * np.exp(rng.normal(0, 0.17, 3)))


def effusion(rng: Generator, lung: OneLung) -> NDArray:
    """Draw fluid, which lifts the lung off the back of the chest and is deepest at its base."""
    shape = lung.share.shape
    depth = np.exp(rng.uniform(np.log(12), np.log(100))) / lung.spacing_mm
    back = np.array([np.percentile(lung.points[:, 0], 35), lung.points[:, 1].max(), lung.points[:, 2].mean()])
    offsets = _offsets(tuple(map(slice, shape)), back)
    level = _along(offsets, np.array([-rng.uniform(0, 0.5), 1, rng.normal(0, 0.12)])) + np.float32(depth)
    meniscus = offsets[2] ** 2 * np.float32(rng.uniform(0, 0.008) * lung.spacing_mm)
    return ramp(level + np.minimum(meniscus, 8) + noise(rng, shape, 5) * rng.uniform(0, 0.8))


def consolidation(rng: Generator, lung: OneLung) -> NDArray:
    """Draw a segment, a lobe or a whole lung that is filled or has collapsed."""
    shape, form = lung.share.shape, rng.random()
    if form < 0.06:
        return np.ones(shape, np.float32)
    offsets = _offsets(tuple(map(slice, shape)), lung.hilum + rng.normal(0, 2, 3))
    direction = lung.points[rng.integers(len(lung.points))] - lung.hilum + rng.normal(0, 1, 3)
    if form < 0.35:  # a collapsed lobe folds against the mediastinum
        direction[2] = rng.normal(0, 0.15) * np.linalg.norm(direction)
    direction /= np.linalg.norm(direction)
    along = _along(offsets, direction)
    if form < 0.75:  # a wedge with its tip at the hilum
        across = np.sqrt(np.maximum(sum(offset**2 for offset in offsets) - along**2, 0))
        angle = rng.uniform(0.25, 0.9)
        depth = along * float(np.sin(angle)) - across * float(np.cos(angle)) + rng.uniform(0, 2)
    else:  # all that lies beyond a fissure
        depth = along - rng.uniform(0, 70) / lung.spacing_mm
    depth += noise(rng, shape, 5) * rng.uniform(0, 1.5)
    if rng.random() < 0.4:  # patchy
        return ramp(np.minimum(depth, rng.uniform(1, 5)) + 2.5 * noise(rng, shape, 1.5) * (depth > -4), 2)
    return ramp(depth)


def lesions(rng: Generator, lungs: list[OneLung], masses: int) -> NDArray:
    """Draw the shares of mass, effusion and consolidation, within the lungs and without overlap."""
    shares = np.zeros((3, *lungs[0].share.shape), np.float32)
    free = np.ones(shares.shape[1:], np.float32)
    kinds = [1] * rng.choice(3, p=[0.82, 0.13, 0.05]) + [2] * (rng.random() < 0.25) + [0] * masses
    lungs = [lung for lung in lungs if len(lung.points) > 50]
    for kind in kinds if lungs else []:
        lung = lungs[rng.integers(len(lungs))]
        share = (mass, effusion, consolidation)[kind](rng, lung) * free
        free -= share * (lung.share > 0)
        shares[kind] += share * lung.share
    return shares
