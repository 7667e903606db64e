"""Looks in the image for the fissure where two lobes meet, and measures the distance to it."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.volume import Volume

REACH_MM = 15  # a border between lobes that is further away is not examined
PATCH_MM = 12  # radius of the piece of fissure that is examined; over more it is no longer flat
GRID_MM = 2.5  # at which the border is found
SHIFT_MM = 0.5
SHIFTS_MM = np.arange(-15, 16) * SHIFT_MM  # across the border, which may be some mm off the fissure
FLANK = 5  # shifts from a fissure to the clear lung on either side
TILTS = np.array(list(product((-0.3, -0.15, 0, 0.15, 0.3), repeat=2)))
LUNG_HU = -550  # denser places are vessels, nodules or chest wall, and have no vote
MIN_VOTES = 40
MIN_AGREEMENT = 0.63  # in the training scans, 1 in 100 places far from any fissure reaches it by chance

_STEPS = np.arange(-PATCH_MM, PATCH_MM + 1, 2)
_DISC_MM = np.array([place for place in product(_STEPS, repeat=2) if np.linalg.norm(place) <= PATCH_MM])


def distance_to_seen_fissure_mm(
    scan: Volume, lobe_indices: Callable[[NDArray], NDArray], point_mm: NDArray
) -> float | None:
    """Measure from a place to the nearest fissure that shows as a thin bright plate, if any does.

    `lobe_indices` gives the lobe, 0 to 2, of (n, 3) positions, and -1 outside the lung.
    """
    distances = []
    for border_mm in _borders(lobe_indices, point_mm):
        nearest = border_mm[np.linalg.norm(border_mm - point_mm, axis=1).argmin()]
        patch = border_mm[np.linalg.norm(border_mm - nearest, axis=1) <= PATCH_MM]
        if np.linalg.norm(nearest - point_mm) > REACH_MM or len(patch) < 20:
            continue
        axes = np.linalg.svd(patch - patch.mean(axis=0), full_matrices=False)[2]  # the last is the normal
        center = nearest - axes[2] * (axes[2] @ (nearest - patch.mean(axis=0)))
        agreement, tilt, shift_mm = _best_plate(scan, center, axes)
        if agreement >= MIN_AGREEMENT:
            *along, above = axes @ (point_mm - center)
            across_mm = (above - shift_mm - tilt @ along) / np.hypot(1, np.hypot(*tilt))
            distances.append(float(np.hypot(across_mm, max(np.hypot(*along) - GRID_MM, 0))))
    return min(distances, default=None)


def _borders(lobe_indices: Callable[[NDArray], NDArray], point_mm: NDArray) -> list[NDArray]:
    """Return, for each pair of lobes that meet near a place, (n, 3) positions on their border."""
    half = round((REACH_MM + PATCH_MM) / GRID_MM)
    places = point_mm + (np.moveaxis(np.indices((2 * half + 1,) * 3), 0, -1) - half) * GRID_MM
    lobes = lobe_indices(places.reshape(-1, 3)).reshape(places.shape[:3])
    middles, pairs = [], []
    for axis in range(3):
        lobe, place = lobes.swapaxes(0, axis), places.swapaxes(0, axis)
        meet = (lobe[1:] != lobe[:-1]) & (np.minimum(lobe[1:], lobe[:-1]) >= 0)
        middles.append((place[1:][meet] + place[:-1][meet]) / 2)
        pairs.append((lobe[1:] + lobe[:-1])[meet])
    middle, pair = np.vstack(middles), np.concatenate(pairs)
    return [middle[pair == each] for each in np.unique(pair)]


def _best_plate(scan: Volume, center_mm: NDArray, axes: NDArray) -> tuple[float, NDArray, float]:
    """Find the disc, near the given one, with the largest share of places brighter than both flanks.

    Return that share, the disc's slopes and its shift. A vessel lights up only a line of the disc, and the
    edge of a denser lobe is brighter than only one flank.
    """
    places = center_mm + (_DISC_MM @ axes[:2])[:, None] + np.outer(SHIFTS_MM, axes[2])
    indices = np.moveaxis(scan.to_index(places), -1, 0)
    hu = ndimage.map_coordinates(scan.voxels, indices, np.float32, order=1)
    rows = np.arange(len(hu))[:, None]
    best = 0.0, TILTS[0], 0.0
    for tilt in TILTS:
        moved = np.arange(len(SHIFTS_MM)) + np.rint(_DISC_MM @ tilt / SHIFT_MM).astype(int)[:, None]
        profiles = hu[rows, np.clip(moved, 0, len(SHIFTS_MM) - 1)]
        plate, flank = (
            profiles[:, FLANK:-FLANK],
            np.maximum(profiles[:, : -2 * FLANK], profiles[:, 2 * FLANK :]),
        )
        votes = np.maximum(plate, flank) < LUNG_HU
        agreement = ((plate > flank) & votes).sum(axis=0) / np.maximum(votes.sum(axis=0), MIN_VOTES)
        if agreement.max() > best[0]:
            best = float(agreement.max()), tilt, float(SHIFTS_MM[FLANK + agreement.argmax()])
    return best
