"""MAGIC-5: peaks of Li, Sone and Doi's dot filter, and a neural network that classifies their voxels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from worker.cad.methods.blobs import steps
from worker.cad.methods.masks import Lung, thresholded_and_closed
from worker.cad.methods.method import Candidates, Published
from worker.cad.methods.sampling import blurred, directions, grey_levels, lattice

DIAMETERS_MM = np.geomspace(4, 24, 5)
FLOOR_HU = 16.0  # of the response, where the list of peaks is cut
NEIGHBOURS = lattice(3, 7, 7).reshape(-1, 3)
VOTERS = np.vstack([np.zeros(3), directions(14) * 0.3])  # in radii from the peak


def dot_response(smooth: NDArray, sigma: float, floor: float) -> tuple[NDArray, NDArray]:
    """Apply the dot filter at one scale, and return the flat indices and responses over `floor`.

    The response is sigma² |λ3|² / |λ1| where all eigenvalues of the Hessian are negative.
    """
    # The response is at most the least curvature along any axis, which rules out nearly every voxel.
    values, least = smooth.ravel(), floor / sigma**2
    strides = steps(smooth)
    edge = sum(strides)
    below, middle, above = (values[edge + shift : shift - edge] for shift in (-strides[0], 0, strides[0]))
    curvature = below + above - middle - middle
    flat = edge + np.flatnonzero(curvature < -least)
    for step in strides[1:]:
        flat = flat[values[flat - step] + values[flat + step] - 2 * values[flat] < -least]
    hessian = np.empty((len(flat), 3, 3))
    for i, a in enumerate(strides):
        hessian[:, i, i] = values[flat - a] + values[flat + a] - 2 * values[flat]
        for j, b in enumerate(strides[:i]):
            across = values[flat + a + b] + values[flat - a - b] - values[flat + a - b] - values[flat - a + b]
            hessian[:, i, j] = across / 4
    steepest, _, flattest = np.linalg.eigvalsh(hessian, "L").T
    response = sigma**2 * np.minimum(flattest, 0) ** 2 / -steepest
    return flat[response > floor], response[response > floor]


def dot_filter(hu: NDArray, floor: float = FLOOR_HU) -> tuple[NDArray, NDArray]:
    """Find each voxel's highest response over the scales, and the number of the scale that gave it.

    A response under `floor` is 0.
    """
    best, scale = np.zeros(hu.size, np.float32), np.zeros(hu.size, np.uint8)
    smooth, before = hu, 0.0
    for number, sigma in enumerate(DIAMETERS_MM / 4):
        smooth, before = blurred(smooth, np.sqrt(sigma**2 - before**2)), sigma
        flat, response = dot_response(smooth, sigma, floor)
        better = response > best[flat]
        best[flat[better]], scale[flat[better]] = response[better], number
    return best.reshape(hu.shape), scale.reshape(hu.shape)


def find(lung: Lung) -> Candidates:
    """Find candidates as the local maxima of the dot filter."""
    response, scale = dot_filter(lung.alone())
    values, flat = response.ravel(), np.flatnonzero((response > 0) & lung.mask)
    for offset in lattice(3, 3, 3).reshape(-1, 3).astype(int) @ steps(response):
        flat = flat[values[flat] >= values[flat + offset]]
    indices = np.column_stack(np.unravel_index(flat, response.shape)).astype(float)
    return Candidates(indices, DIAMETERS_MM[scale.ravel()[flat]], values[flat, None])


def grey_views(lung: Lung, candidates: Candidates) -> NDArray:
    """Sample, for each voting voxel, 7 x 7 neighbours in 3 slices, spaced to span the candidate."""
    radii = candidates.diameters_mm[:, None, None, None] / 2
    pitch = np.minimum(0.6 + 0.3 * radii, 4) * (3, 1, 1)
    places = candidates.indices[:, None, None] + radii * VOTERS[:, None] + pitch * NEIGHBOURS
    return grey_levels(lung.image.voxels, places)


def views(lung: Lung, candidates: Candidates) -> NDArray:
    """Give each voting voxel its 147 grey levels and the eigenvalues of its gradient matrix and Hessian."""
    radii = candidates.diameters_mm[:, None, None, None, None, None] / 2
    places = candidates.indices[:, None, None, None, None] + radii * (
        VOTERS[:, None, None, None] + 0.5 * lattice(5, 5, 5)
    )
    slopes = np.stack([*np.gradient(grey_levels(lung.image.voxels, places), axis=(2, 3, 4))], axis=-1)
    core = slopes[:, :, 1:4, 1:4, 1:4].reshape(*slopes.shape[:2], 27, 3)
    hessian = lattice(3, 3, 3).reshape(27, 3).T @ core / 18  # least squares
    gradient = np.sqrt(np.abs(np.linalg.eigvalsh(core.swapaxes(-1, -2) @ core / 27)))
    curvature = np.linalg.eigvalsh(hessian + hessian.swapaxes(-1, -2)) / 2
    return np.concatenate([grey_views(lung, candidates), gradient, curvature], axis=-1)


MAGIC5 = Published("magic5", "the MAGIC-5 project", thresholded_and_closed, find, views)
MAGIC5_147 = replace(MAGIC5, name="magic5-147", views=grey_views)
