"""Reads many marks in hazy lung, as in pneumonia, as one diffuse process."""

import math
from collections.abc import Sequence
from typing import NamedTuple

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
SECOND_CROWD = (3, 0.03)  # enough in either lung, once one of them holds a crowd
HAZE_FROM_HU = -720  # about where ground glass begins
HAZE_OVER_LUNG_HU = 150  # over the lung's lower quartile, so that a shallow breath is not haze
SURROUNDINGS_MM = (3, 15)  # from the mark's surface
SOLID_HU = -200
THICK_CORE_FROM_MM = 14  # from this size on, the solid nodules of the train split have one
PATCH_FROM_MM = 8  # a smaller mark that is faint may be a solid nodule in partial volume
FRINGE_MM = 30  # between surfaces: a faint patch this near a crowd's mark belongs to the same process


def fold_diffuse(marks: Sequence[Mark], lungs: Lungs) -> tuple[list[Mark], list[Opacity]]:
    """Replace the marks that crowd a hazy lung by one opacity. Return the marks left, and the opacities.

    A cancer can lie in pneumonia, so the lung's strongest such mark stays, and so do masses and likely solid
    nodules. Marks in clear lung, away from the crowd, always stay, however many they are.
    """
    hazy = [found for side in Side if (found := _hazy_lung(side, marks, lungs))]
    is_diseased = any(_crowd(lung.shares, CROWDS) for lung in hazy)
    left, opacities = list(marks), []
    for lung in hazy if is_diseased else []:
        if crowd := _crowd(lung.shares, (SECOND_CROWD,)):
            crowd = _with_fringe(crowd, [mark for mark in lung.shares if _is_faint_patch(mark, lungs)])
            strongest = max(crowd, key=lambda mark: mark.confidence)
            left = [mark for mark in left if mark is strongest or mark not in crowd]
            opacities.append(_opacity(lung.side, lung.haze, crowd))
    return left, opacities


def with_diffuse(known: Sequence[Opacity], diffuse: Sequence[Opacity]) -> tuple[Opacity, ...]:
    """Add to the `known` opacities each diffuse one that they do not already cover, largest first."""
    added = [opacity for opacity in diffuse if not _is_covered(opacity, known)]
    return tuple(sorted([*known, *added], key=lambda opacity: -opacity.volume_ml))


class _HazyLung(NamedTuple):
    """A lung's haze, and for each mark that may be folded the share of haze round it."""

    side: Side
    haze: Volume
    shares: dict[Mark, float]


def _hazy_lung(side: Side, marks: Sequence[Mark], lungs: Lungs) -> _HazyLung | None:
    own = [mark for mark in marks if lungs.is_right(mark.center_mm) == (side is Side.RIGHT)]
    own = [mark for mark in own if mark.extent is None]
    own = [mark for mark in own if mark.confidence < LIKELY or not _is_solid(mark, lungs)]
    if len(own) < SECOND_CROWD[0] or not (lung := lungs.labels.voxels == LABELS[side]).any():
        return None
    box = bounding_box(lung)
    tissue = Volume(lung, lungs.labels.affine).crop(box)
    haze = _haze(lungs.hu[box], tissue.voxels)
    shares = {mark: _hazy_share(mark, tissue, haze) for mark in own}
    return _HazyLung(side, Volume(haze, tissue.affine), shares)


def _crowd(hazy_shares: dict[Mark, float], kinds: Sequence[tuple[int, float]]) -> list[Mark]:
    for count, least_share in kinds:
        if len(marks := [mark for mark, share in hazy_shares.items() if share >= least_share]) >= count:
            return marks
    return []


def _with_fringe(crowd: list[Mark], patches: list[Mark]) -> list[Mark]:
    def is_near(mark: Mark, other: Mark) -> bool:
        radii_mm = (mark.diameter_mm + other.diameter_mm) / 2
        return math.dist(mark.center_mm, other.center_mm) < radii_mm + FRINGE_MM

    return crowd + [mark for mark in patches if mark not in crowd and any(is_near(mark, m) for m in crowd)]


def _is_faint_patch(mark: Mark, lungs: Lungs) -> bool:
    return mark.diameter_mm >= PATCH_FROM_MM and not _is_solid(mark, lungs)


def _is_solid(mark: Mark, lungs: Lungs) -> bool:
    """Tell whether a mark has a solid core. A large one needs 4 mm, which a crossing vessel lacks."""
    center = lungs.labels.to_index(mark.center_mm)
    if mark.diameter_mm < THICK_CORE_FROM_MM:
        return bool(patch(lungs.hu, center, 2).max() > SOLID_HU)
    middle = patch(lungs.hu, center, round(mark.diameter_mm / 2 / GRID_MM))
    return bool(ndimage.minimum_filter(middle, 2, mode="constant", cval=SOLID_HU).max() > SOLID_HU)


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
