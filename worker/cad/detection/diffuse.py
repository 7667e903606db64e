"""Reads many marks in hazy lung, as in pneumonia, as one diffuse process."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.anatomy.lungs import GRID_MM, LABELS, VOXEL_ML, Lungs
from worker.cad.detection.detect import Mark
from worker.cad.morphology import bounding_box, dilated, eroded
from worker.cad.nodule import LIKELY, Opacity, OpacityKind, Side
from worker.cad.resample import patch
from worker.cad.volume import Volume, point

# A crowd is so many marks in one lung, each with such a share of haze in the lung round it: a few marks deep
# in haze, or more than six among scattered patches, the number from which Lung-RADS suspects infection.
CROWDS = ((7, 0.03), (3, 0.25))
HAZE_FROM_HU = -720  # about where ground glass begins
HAZE_OVER_LUNG_HU = 150  # over the lung's lower quartile, so that a shallow breath is not haze
SURROUNDINGS_MM = (3, 15)  # from the mark's surface
SOLID_HU = -200


def fold_diffuse(marks: Sequence[Mark], lungs: Lungs) -> tuple[list[Mark], list[Opacity]]:
    """Replace the marks that crowd a hazy lung by one opacity. Return the marks left, and the opacities.

    A cancer can lie in pneumonia, so the lung's strongest such mark stays, and so do masses and likely solid
    nodules. Marks in clear lung always stay, however many they are.
    """
    left, opacities = list(marks), []
    for side in Side:
        own = [mark for mark in marks if lungs.is_right(mark.center_mm) == (side is Side.RIGHT)]
        own = [mark for mark in own if mark.extent is None and not _is_likely_solid(mark, lungs)]
        lung = lungs.labels.voxels == LABELS[side]
        if len(own) < min(count for count, _ in CROWDS) or not lung.any():
            continue
        box = bounding_box(lung)
        tissue = Volume(lung, lungs.labels.affine).crop(box)
        haze = _haze(lungs.hu[box], tissue.voxels)
        if crowd := _crowd({mark: _hazy_share(mark, tissue, haze) for mark in own}):
            strongest = max(crowd, key=lambda mark: mark.confidence)
            left = [mark for mark in left if mark is strongest or mark not in crowd]
            opacities.append(_opacity(side, Volume(haze, tissue.affine), crowd))
    return left, opacities


def with_diffuse(known: Sequence[Opacity], diffuse: Sequence[Opacity]) -> tuple[Opacity, ...]:
    """Add to the `known` opacities each diffuse one that they do not already cover, largest first."""
    added = [opacity for opacity in diffuse if not _is_covered(opacity, known)]
    return tuple(sorted([*known, *added], key=lambda opacity: -opacity.volume_ml))


def _crowd(hazy_shares: dict[Mark, float]) -> list[Mark]:
    for count, least_share in CROWDS:
        if len(marks := [mark for mark, share in hazy_shares.items() if share >= least_share]) >= count:
            return marks
    return []


def _is_likely_solid(mark: Mark, lungs: Lungs) -> bool:
    core = patch(lungs.hu, lungs.labels.to_index(mark.center_mm), 2)
    return mark.confidence >= LIKELY and core.max() > SOLID_HU


def _is_covered(opacity: Opacity, others: Sequence[Opacity]) -> bool:
    places = opacity.extent.to_patient(np.argwhere(opacity.extent.voxels))
    return any(other.extent.at(places).mean() > 0.5 for other in others)


def _haze(hu: NDArray, lung: NDArray) -> NDArray:
    """Find lung that is too dense, in pieces thicker than a vessel."""
    dense = hu > max(HAZE_FROM_HU, np.percentile(hu[lung][::16], 25) + HAZE_OVER_LUNG_HU)
    return dilated(eroded(dense & lung, 1), 1)


def _near(mark: Mark, grid: Volume, reach_mm: float) -> tuple[tuple[slice, ...], NDArray]:
    """Return the box within reach of a mark's surface, and its voxels' distances from that surface."""
    center, reach = grid.to_index(mark.center_mm), (mark.diameter_mm / 2 + reach_mm) / GRID_MM
    low, high = np.clip([center - reach, center + reach + 1], 0, grid.voxels.shape).astype(int)
    offsets = np.moveaxis(np.indices(high - low), 0, -1) + low - center
    return tuple(map(slice, low, high)), GRID_MM * np.linalg.norm(offsets, axis=-1) - mark.diameter_mm / 2


def _hazy_share(mark: Mark, lung: Volume, haze: NDArray) -> float:
    nearest_mm, furthest_mm = SURROUNDINGS_MM
    box, distance_mm = _near(mark, lung, furthest_mm)
    around = lung.voxels[box] & (distance_mm > nearest_mm) & (distance_mm < furthest_mm)
    return float(haze[box][around].mean()) if around.any() else 0.0


def _opacity(side: Side, haze: Volume, crowd: list[Mark]) -> Opacity:
    """Join the pieces of haze that lie round the marks, and the marks themselves."""
    pieces, _ = ndimage.label(haze.voxels)
    extent, touched = np.zeros_like(haze.voxels), set()
    for mark in crowd:
        box, distance_mm = _near(mark, haze, SURROUNDINGS_MM[1])
        extent[box] |= distance_mm < 0
        touched |= set(pieces[box][distance_mm < SURROUNDINGS_MM[1]].tolist())
    extent |= np.isin(pieces, list(touched - {0}))
    inside = np.argwhere(extent)
    # The centroid of scattered patches may lie in clear lung.
    center = inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1).argmin()]
    mask = Volume(extent.astype(np.uint8), haze.affine).crop(bounding_box(extent, 1))
    return Opacity(
        OpacityKind.INDETERMINATE, side, point(haze.to_patient(center)), len(inside) * VOXEL_ML, mask
    )
