"""Firmino et al., BioMedical Engineering OnLine 2016: watershed, three rules, HOG, PCA and an SVM."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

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
MIN_ROUNDNESS = 0.55
MAX_ELONGATION = 3.5
MAX_ENERGY = 0.75
GREY_STEP_HU = 100
SIDE, CELL, BINS = 16, 4, 8
HOG_LENGTH = 3 * (SIDE // CELL) ** 2 * BINS


def curvature_flow(image: NDArray, iterations: int, time_step: float) -> NDArray[np.float32]:
    """Smooth an image along its contours and not across them (Sethian 1999), in voxel units."""
    image = image.astype(np.float32)
    for _ in range(iterations):
        image += time_step * _curvature_times_gradient(image)
    return image


def _curvature_times_gradient(image: NDArray[np.float32]) -> NDArray[np.float32]:
    padded, unit = np.pad(image, 1, "edge"), np.eye(3, dtype=int)

    def at(offset: NDArray) -> NDArray[np.float32]:
        return padded[tuple(slice(1 + o, 1 + o + n) for o, n in zip(offset, image.shape, strict=True))]

    first = [(at(axis) - at(-axis)) / 2 for axis in unit]
    second = [at(axis) - 2 * image + at(-axis) for axis in unit]
    speed = np.zeros_like(image)
    for i, j in combinations(range(3), 2):
        both, opposed = unit[i] + unit[j], unit[i] - unit[j]
        mixed = (at(both) + at(-both) - at(opposed) - at(-opposed)) / 4
        speed += second[i] * first[j] ** 2 + second[j] * first[i] ** 2 - 2 * first[i] * first[j] * mixed
    return speed / np.maximum(first[0] ** 2 + first[1] ** 2 + first[2] ** 2, 1e-9)


def grown_air(hu: NDArray, territory: NDArray) -> NDArray[np.bool_]:
    """Find the lung's air by curvature flow and region growing at 2 mm, seeded deep in that air."""
    smooth = curvature_flow(hu[::2, ::2, ::2], iterations=2, time_step=0.1)
    within = territory[::2, ::2, ::2]
    regions, count = ndimage.label((smooth < LUNG_HU) & within)
    seeded = np.bincount(regions[eroded((smooth < SEED_HU) & within, 1)], minlength=count + 1) > 0
    near = dilated(seeded[regions], 1).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    return near[tuple(map(slice, hu.shape))] & (hu < (LUNG_HU + SEED_HU) / 2) & territory


def segment(hu: NDArray, territory: NDArray) -> NDArray[np.bool_]:
    """Segment a lung by region growing, and close it in axial and in coronal planes."""
    air = grown_air(hu, territory)
    return closed(air, CLOSING_MM) | closed(air.swapaxes(0, 1), CLOSING_MM).swapaxes(0, 1)


def watershed(heights: NDArray, markers: NDArray) -> NDArray:
    """Flood the voxels that have no marker, none of which may lie on a face of the array.

    The basins are the trees of a minimum spanning forest that is rooted in the markers (Cousty et al. 2009).
    """
    heights, labels = heights.ravel(), markers.ravel().copy()
    open_voxels = np.flatnonzero(labels == 0)
    neighbours = open_voxels[:, None] + np.outer(steps(markers), (-1, 1)).ravel()
    # A node for each label, with 0 as the root, and then one for each open voxel.
    nodes, first_open = labels.copy(), labels.max() + 1
    nodes[open_voxels] = first_open + np.arange(len(open_voxels))
    size = first_open + len(open_voxels)

    # A step costs the height of its upper end; of equal steps, the one that descends furthest is taken.
    here, there = heights[open_voxels, None].astype(float), heights[neighbours].astype(float)
    costs = 2 + np.maximum(here, there) + 1e-6 * np.minimum(here, there)
    is_open = labels[neighbours] == 0
    wanted = is_open & (there <= here)
    # Of the steps to a marker, only the cheapest can be in the forest.
    cheapest = np.where(is_open, np.inf, costs).argmin(axis=1, keepdims=True)
    wanted |= ~is_open & (np.arange(6) == cheapest)
    starts = np.append(nodes[open_voxels].repeat(wanted.sum(axis=1)), np.zeros(first_open, nodes.dtype))
    ends = np.append(nodes[neighbours[wanted]], np.arange(first_open, dtype=nodes.dtype))
    graph = sparse.csr_array((np.append(costs[wanted], np.ones(first_open)), (starts, ends)), (size, size))
    forest = sparse.csgraph.minimum_spanning_tree(graph, overwrite=True)[1:, 1:]
    count, trees = sparse.csgraph.connected_components(forest, directed=False)

    label_of_tree = np.zeros(count, labels.dtype)
    label_of_tree[trees[: first_open - 1]] = np.arange(1, first_open)
    labels[open_voxels] = label_of_tree[trees[first_open - 1 :]]
    return labels.reshape(markers.shape)


def basins(lung: Lung, sigma_mm: float, over_parenchyma_hu: int, smallest_mm3: int) -> Blobs:
    """Find the watershed basins of the gradient's magnitude, in and round what is denser than lung."""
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
    markers[~dense] = count + 1
    slope[~dense.ravel()] = 0
    labels = watershed(slope, markers)
    own = labels.ravel()[flat]
    keep = (own > 0) & (own <= count) & (np.bincount(own)[own] >= smallest_mm3)
    return Blobs.of(lung.image.voxels, labels, flat[keep])


def roundness(blobs: Blobs) -> NDArray:
    """Divide the area of the sphere of equal volume by each structure's own.

    Voxel faces overstate an area by a half.
    """
    return np.pi * blobs.diameters_mm**2 / (blobs.each(np.add, blobs.faces.sum(axis=1)) / 1.5)


def elongation(blobs: Blobs) -> NDArray:
    """Divide each structure's longest principal axis by its shortest."""
    least, _, most = np.linalg.eigvalsh(blobs.moments).T
    return np.sqrt(most / least)


def energy(blobs: Blobs) -> NDArray:
    """Measure each structure's uniformity, from the co-occurrence of each voxel and the next in its row."""
    here, beside = ((blobs.hu.ravel()[blobs.flat + step] + 1000) // GREY_STEP_HU for step in (0, 1))
    cells, counts = np.unique(blobs.owner * 256 + here * 16 + beside, return_counts=True)
    return np.sqrt(np.bincount(cells // 256, counts**2)) / blobs.size


def find(lung: Lung) -> Candidates:
    """Find candidates as watershed basins at two scales, with the paper's three rules.

    A candidate's features are its principal axes, along which `views` cuts it, and the rules' values.
    """
    blobs = Blobs.joined(basins(lung, *scale) for scale in (FINE, COARSE))
    measured = roundness(blobs), elongation(blobs), energy(blobs)
    rules = {
        "roundness": measured[0] >= MIN_ROUNDNESS,
        "elongation": measured[1] <= MAX_ELONGATION,
        "energy": measured[2] <= MAX_ENERGY,
    }
    axes = np.linalg.eigh(blobs.moments).eigenvectors.swapaxes(1, 2).reshape(-1, 9)
    features = np.column_stack([axes, *measured, np.log(blobs.size)])
    return Candidates(blobs.centers, blobs.diameters_mm, features, rules)


def hog(planes: NDArray) -> NDArray:
    """Compute histograms of oriented gradients of (n, planes, SIDE, SIDE) images, a block for each."""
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
    """Give each candidate one view: the HOG of its principal planes, its features and its surroundings."""
    hu, square = lung.image.voxels, lattice(1, SIDE, SIDE).reshape(-1, 3) / (SIDE / 2)
    planes = np.vstack([np.roll(square, turn, axis=1) for turn in range(3)])
    radii = candidates.diameters_mm[:, None, None] / 2
    offsets = (radii + np.minimum(radii + 2, 7)) * planes @ candidates.features[:, :9].reshape(-1, 3, 3)
    grey = grey_levels(hu, candidates.indices[:, None] + offsets).reshape(-1, 3, SIDE, SIDE)
    around = surroundings(hu, candidates.indices, candidates.diameters_mm)
    return np.hstack([hog(grey), candidates.features[:, 9:], around])[:, None]


FIRMINO = Published("firmino", "Firmino et al. 2016", segment, find, views, grader="firmino-malignancy")
