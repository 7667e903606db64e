"""Riccardi's thesis, chapters 3 and 5 to 8: round signals in slices, linked, cut and put to an SVM."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import sparse, spatial

from worker.cad.methods.blobs import best_of_each
from worker.cad.methods.masks import Lung, thresholded_and_closed
from worker.cad.methods.method import Candidates, Published
from worker.cad.methods.sampling import grey_levels, lattice
from worker.cad.morphology import disc

RADII_MM = (2, 3, 5, 8, 12)
SECOND_RADII_MM = (1, 2, 3)  # the first transform leaves narrow peaks
FULL_COUNT = 9.9  # Loy and Zelinsky's normalising factor
SLOPE_FLOOR = 25.0  # HU per mm
SYMMETRY_FLOOR = 2.0
RESONANCE_FLOOR_HU = 15.0
SIGMAS_MM = 0.9 * 2 ** (np.arange(11) / 2.5)
SLAB = 8  # slices filtered as one tall image, which saves calls and stays in cache
LINK_MM = 2.3
LONGEST_MM = 40
STEEPEST_DEGREES = {2: 70, 3: 65, 4: 60, 5: 55, 6: 50}  # by length in slices
SIGMA_VOLUME_MM2 = 400
SIDE = 11
ROTATIONS = 24


def segment(hu: NDArray, territory: NDArray) -> NDArray[np.bool_]:
    """Segment a lung by thresholding and closing, after a median filter."""
    return thresholded_and_closed(np.stack([cv2.medianBlur(plane, 3) for plane in hu]), territory)


def fast_radial(plane: NDArray, radii: tuple[int, ...], floor: float) -> NDArray:
    """Apply Loy and Zelinsky's transform for bright radial symmetry.

    As in the thesis, votes are kept from radius to radius.
    """
    dy, dx = (cv2.Sobel(plane, cv2.CV_32F, *order, scale=1 / 8).ravel() for order in ((0, 1), (1, 0)))
    voters = np.flatnonzero(dy * dy + dx * dx > floor**2)
    dy, dx = dy[voters], dx[voters]
    slope = np.hypot(dy, dx)
    count, weight, total = np.zeros((3, plane.size), np.float32)
    for radius in radii:
        jump = np.rint(radius * dy / slope) * plane.shape[1] + np.rint(radius * dx / slope)
        targets = np.clip(voters + jump.astype(int), 0, plane.size - 1)
        np.add.at(count, targets, np.float32(1 / FULL_COUNT))
        np.add.at(weight, targets, slope / np.float32(FULL_COUNT))
        symmetry = (weight * np.minimum(count, 1) ** 2).reshape(plane.shape)
        total += cv2.GaussianBlur(symmetry, (0, 0), max(radius / 4, 0.5)).ravel()
    return total.reshape(plane.shape) / len(radii)


def resonances(plane: NDArray) -> NDArray:
    """Find the maxima of the difference of Gaussians over place and scale.

    Each row holds row, column, sigma and strength. A disc of radius r resonates at a sigma of r over root
    two.
    """
    added = np.sqrt(np.diff(SIGMAS_MM**2, prepend=0))
    levels = [plane]
    for sigma in added:
        levels.append(cv2.GaussianBlur(levels[-1], (2 * round(3 * sigma) + 1,) * 2, sigma))
    differences = -np.diff(levels[1:], axis=0)
    best = differences.max(axis=0)
    rows, columns = np.nonzero((best > RESONANCE_FLOOR_HU) & (best == cv2.dilate(best, np.ones((3, 3)))))
    sigmas = np.sqrt(SIGMAS_MM[1:] * SIGMAS_MM[:-1])[differences[:, rows, columns].argmax(axis=0)]
    return np.column_stack([rows, columns, sigmas, best[rows, columns]])


def signals(lung: Lung) -> NDArray:
    """Keep the resonances that the twice applied radial transform confirms.

    Each row holds index, sigma, strength and symmetry.
    """
    alone, found = lung.alone(), [np.empty((0, 6))]
    for first in range(0, len(alone), SLAB):
        tall = alone[first : first + SLAB].reshape(-1, alone.shape[2])
        twice = fast_radial(fast_radial(tall, RADII_MM, SLOPE_FLOOR), SECOND_RADII_MM, 1)
        row, column, sigma, strength = resonances(tall).T
        symmetry = cv2.dilate(twice, disc(2))[row.astype(int), column.astype(int)]
        z, y = np.divmod(row, alone.shape[1])
        rows = np.column_stack([first + z, y, column, sigma, strength, symmetry])
        found.append(rows[symmetry > SYMMETRY_FLOOR])
    return np.vstack(found)


def link(indices: NDArray, sigmas: NDArray) -> NDArray:
    """Give each signal its object's number. Signals of like size join across a gap of one slice."""
    pairs = spatial.KDTree(indices * (LINK_MM / 2, 1, 1)).query_pairs(LINK_MM, np.inf, output_type="ndarray")
    a, b = pairs[np.abs(np.diff(np.log(sigmas[pairs])))[:, 0] < 0.4].T
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), (len(indices),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1]


def cuts(indices: NDArray, sigmas: NDArray, objects: NDArray) -> dict[str, NDArray]:
    """Tell which objects are neither single, long, inclined nor bulky."""

    def mean(values: NDArray) -> NDArray:
        return np.bincount(objects, values) / np.bincount(objects)

    z, y, x = (along - mean(along)[objects] for along in indices.T)
    length = z[best_of_each(objects, z)] - z[best_of_each(objects, -z)] + 1
    inclination = np.degrees(np.arctan2(np.hypot(mean(z * y), mean(z * x)), mean(z * z)))
    steepest = np.interp(length, list(STEEPEST_DEGREES), list(STEEPEST_DEGREES.values()))
    return {
        "length": (length > 1.5) & (length <= LONGEST_MM),
        "inclination": inclination <= steepest,
        "sigma-volume": mean(sigmas) * length <= SIGMA_VOLUME_MM2,
    }


def find(lung: Lung) -> Candidates:
    """Find candidates as the strongest signal of each linked object."""
    found = signals(lung)
    indices, sigmas, strengths = found[:, :3], found[:, 3], found[:, 4]
    objects = link(indices, sigmas)
    best = best_of_each(objects, strengths * np.sqrt(sigmas))
    return Candidates(indices[best], 8**0.5 * sigmas[best], found[best, 4:], cuts(indices, sigmas, objects))


def views(lung: Lung, candidates: Candidates) -> NDArray:
    """Sample a square round each signal, and the same square above and below, turned 24 ways."""
    angles = 2 * np.pi * np.arange(ROTATIONS // 4)[:, None, None, None] / ROTATIONS
    z, y, x = np.moveaxis(lattice(3, SIDE, SIDE) / (1, SIDE // 2, SIDE // 2), -1, 0)
    cos, sin = np.cos(angles), np.sin(angles)
    turned = np.stack(np.broadcast_arrays(0.75 * z, y * cos - x * sin, y * sin + x * cos), axis=-1)
    reach = np.minimum(1.05 * candidates.diameters_mm, candidates.diameters_mm / 2 + 6).clip(5)
    places = candidates.indices[:, None] + reach[:, None, None] * turned.reshape(-1, 3)
    grey = grey_levels(lung.image.voxels, places).reshape(len(candidates), *turned.shape[:-1])
    squares = np.concatenate([np.rot90(grey, quarter, (3, 4)) for quarter in range(4)], axis=1)
    return squares.reshape(len(candidates), ROTATIONS, -1)


RICCARDI = Published("riccardi", "Riccardi's thesis", segment, find, views)
