"""Firmino et al., BioMedical Engineering OnLine 2016: watershed, three rules, HOG, PCA and an SVM."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed

from worker.cad.methods.blobs import Blobs, steps
from worker.cad.methods.masks import CLOSING_MM, Lung
from worker.cad.methods.method import Candidates, Published
from worker.cad.methods.sampling import blurred, grey_levels, lattice, surroundings
from worker.cad.morphology import closed, dilated, eroded

LUNG_HU = -200
SEED_HU = -600
# Smoothing in mm; the HU over parenchyma under which the background's basin lies; the smallest basin in mm³.
FINE = 1.0, 90, 7
COARSE = 2.0, 50, 60  # for ground glass, and for large nodules that the fine flood breaks up
FLAT_HU_PER_MM = 25  # minima that a lower ridge parts are one basin
LEAST_ROUNDNESS = 0.55
MOST_ELONGATION = 3.5
MOST_ENERGY = 0.75
GREY_STEP_HU = 100
SIDE, CELL, BINS = 16, 4, 8
HOG_LENGTH = 3 * (SIDE // CELL) ** 2 * BINS


def grown_air(hu: NDArray, territory: NDArray) -> NDArray[np.bool_]:
    """Curvature flow and region growing at 2 mm. Every voxel deep in the lung's air is a seed."""
    import SimpleITK  # slow to load, and no other method needs it

    coarse = SimpleITK.GetImageFromArray(hu[::2, ::2, ::2].astype(np.float32))
    flow = SimpleITK.CurvatureFlowImageFilter()
    flow.SetNumberOfIterations(2)
    flow.SetTimeStep(0.1)
    flow.SetNumberOfThreads(1)
    smooth, within = SimpleITK.GetArrayFromImage(flow.Execute(coarse)), territory[::2, ::2, ::2]
    regions, count = ndimage.label((smooth < LUNG_HU) & within)
    seeded = np.bincount(regions[eroded((smooth < SEED_HU) & within, 1)], minlength=count + 1) > 0
    near = dilated(seeded[regions], 1).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    return near[tuple(map(slice, hu.shape))] & (hu < (LUNG_HU + SEED_HU) / 2) & territory


def segment(hu: NDArray, territory: NDArray) -> NDArray[np.bool_]:
    """Closed in axial and in coronal planes."""
    air = grown_air(hu, territory)
    return closed(air, CLOSING_MM) | closed(air.swapaxes(0, 1), CLOSING_MM).swapaxes(0, 1)


def basins(lung: Lung, sigma_mm: float, over_parenchyma_hu: int, smallest_mm3: int) -> Blobs:
    """The watershed of the gradient's magnitude, flooded only in and round what is denser than lung."""
    smooth = blurred(lung.alone(), sigma_mm)
    dense = (smooth > lung.parenchyma_hu + over_parenchyma_hu) & lung.mask
    values, flat, strides = smooth.ravel(), np.flatnonzero(dense), steps(smooth)
    slope = np.full(smooth.size, np.inf, np.float32)
    slope[flat] = np.sqrt(sum((values[flat + step] - values[flat - step]) ** 2 for step in strides)) / 2
    # A minimum counts only where the image curves down, inside a structure; the rest is background.
    crest = sum(values[flat + step] + values[flat - step] for step in strides) < 6 * values[flat] + 10
    minima = peaks = flat[crest]  # at a peak the gradient vanishes between voxels
    for offset in lattice(3, 3, 3).reshape(-1, 3).astype(int) @ strides:
        minima = minima[slope[minima] <= slope[minima + offset]]
        peaks = peaks[values[peaks] >= values[peaks + offset]]
    seeds = np.zeros(smooth.size, bool)
    seeds[minima] = seeds[peaks] = seeds[flat[crest & (slope[flat] < FLAT_HU_PER_MM)]] = True
    markers, count = ndimage.label(seeds.reshape(smooth.shape), np.ones((3, 3, 3)))
    shore = dilated(dense, 1) & ~dense
    markers[shore] = count + 1
    slope[shore.ravel()] = 0
    labels = watershed(slope.reshape(smooth.shape), markers, mask=dense | shore)
    own = labels.ravel()[flat]
    keep = (own > 0) & (own <= count) & (np.bincount(own)[own] >= smallest_mm3)
    return Blobs.of(lung.image.voxels, labels, flat[keep])


def roundness(blobs: Blobs) -> NDArray:
    """Area of the sphere of equal volume over the blob's. Voxel faces overstate an area by a half."""
    return np.pi * blobs.diameters_mm**2 / (blobs.each(np.add, blobs.faces.sum(axis=1)) / 1.5)


def elongation(blobs: Blobs) -> NDArray:
    least, _, most = np.linalg.eigvalsh(blobs.moments).T
    return np.sqrt(most / least)


def energy(blobs: Blobs) -> NDArray:
    """Root of the summed squares of the co-occurrence matrix of each voxel and the next in its row."""
    here, beside = ((blobs.hu.ravel()[blobs.flat + step] + 1000) // GREY_STEP_HU for step in (0, 1))
    cells, counts = np.unique(blobs.owner * 256 + here * 16 + beside, return_counts=True)
    return np.sqrt(np.bincount(cells // 256, counts**2)) / blobs.size


def find(lung: Lung) -> Candidates:
    """A candidate's features are its principal axes, along which `views` cuts it, and the rules' values."""
    blobs = Blobs.joined(basins(lung, *scale) for scale in (FINE, COARSE))
    measured = roundness(blobs), elongation(blobs), energy(blobs)
    rules = {
        "roundness": measured[0] >= LEAST_ROUNDNESS,
        "elongation": measured[1] <= MOST_ELONGATION,
        "energy": measured[2] <= MOST_ENERGY,
    }
    axes = np.linalg.eigh(blobs.moments).eigenvectors.swapaxes(1, 2).reshape(-1, 9)
    features = np.column_stack([axes, *measured, np.log(blobs.size)])
    return Candidates(blobs.centers, blobs.diameters_mm, features, rules)


def hog(planes: NDArray) -> NDArray:
    """Histograms of oriented gradients of (n, planes, SIDE, SIDE) images; one block per candidate."""
    dy, dx = np.gradient(planes, axis=(2, 3))
    direction = np.rint(np.arctan2(dy, dx) * (BINS / 2 / np.pi)).astype(int) % BINS
    across = SIDE // CELL
    cell = np.arange(SIDE) // CELL
    plane = np.arange(planes[..., 0, 0].size).reshape(*planes.shape[:2], 1, 1)
    bins = ((plane * across + cell[:, None]) * across + cell) * BINS + direction
    sums = np.bincount(bins.ravel(), np.hypot(dy, dx).ravel(), plane.size * across**2 * BINS)
    sums = sums.reshape(len(planes), -1)
    return np.sqrt(sums / (sums.sum(axis=1, keepdims=True) + 1e-6))


def views(lung: Lung, candidates: Candidates) -> NDArray:
    hu, square = lung.image.voxels, lattice(1, SIDE, SIDE).reshape(-1, 3) / (SIDE / 2)
    planes = np.vstack([np.roll(square, turn, axis=1) for turn in range(3)])
    radii = candidates.diameters_mm[:, None, None] / 2
    offsets = (radii + np.minimum(radii + 2, 7)) * planes @ candidates.features[:, :9].reshape(-1, 3, 3)
    grey = grey_levels(hu, candidates.indices[:, None] + offsets).reshape(-1, 3, SIDE, SIDE)
    around = surroundings(hu, candidates.indices, candidates.diameters_mm)
    return np.hstack([hog(grey), candidates.features[:, 9:], around])[:, None]


FIRMINO = Published("firmino", "Firmino et al. 2016", segment, find, views, grader="firmino-malignancy")
