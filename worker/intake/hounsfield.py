"""Check that a scan's values are Hounsfield units, by where its air, fat and muscle lie.

Scanners are calibrated to air and water, so air is the surest landmark, and the only one that a thin patient
or a phantom has too. Where a threshold cites a measurement, `benchmarks/plausibility.py` repeats it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.intake.pixels import AIR_HU, DENSEST_HU

_PREVIEW_MATRIX = 128  # averaging down to this takes out the noise of any kernel

AIR_OR_LUNG_HU = -600  # aerated lung lies below this even in expiration
_LOWEST_AIR_HU = -1085  # measured: -1045 with a sharp kernel, and above -1020 otherwise
_HIGHEST_AIR_HU = -930  # measured: -995
_HIGHEST_TRACHEA_HU = -850  # the body round it raises its air
_BODY_FIELD_MM = 300.0  # a field of view this wide shows air round the body
_CHEST_FIELD_MM = 260.0  # and one this wide shows the trachea
_CONSTANT_HU = 2  # padding varies no more than this, even after lossy compression
_EDGE_HU = 300  # noise varies less, and the edge of padding more

_EDGES_HU = (-385, -280)  # ground glass and edges fill this band as much as the next
_BELOW_FAT_HU = (-280, -175)  # no tissue lies here
_FAT_TAIL_HU = (-175, -135)  # noise puts more of true fat here than in the band before
_FAT_HU = (-160, -55)  # from 70 kV to 140 kV
_MUSCLE_HU = (25, 85)  # with blood and organs that hold no contrast
_RAISED_HU = (-40, 40), (50, 110), (130, 260)  # fat, the valley and muscle, if all read 80 to 140 too high
_SOFT_TISSUE_HU = (-200, 200)  # fat, muscle, and organs with contrast
_CORTICAL_BONE_HU = (700, DENSEST_HU)
_LOWEST_MUSCLE_HU = -35  # measured: 13 in a phantom of resin, and 48 or more in patients
_HIGHEST_FAT_HU = 50  # measured: -31 in a phantom, and -37 in a patient with next to no fat
_MAX_BONE_SHARE = 0.2  # with the intercept lost, air passes for soft tissue, but the body passes for bone
_MIN_SOFT_SHARE = 0.4  # of all that is denser than lung; real scans have 0.7 or more


@dataclass(frozen=True)
class Landmarks:
    """What the air and the tissue of some slices read, in ascending samples.

    `dark` is all that is no denser than lung, and `tissue` the rest. `air` and `plain_tissue` are their more
    uniform halves, which no edge blurs, and `air` leaves out padding. `saturated_air` and `saturated_lung`
    are the shares of what is dark, outside and inside the body, that lie at the very end of the scale.
    """

    dark: NDArray[np.int16]
    air: NDArray[np.int16]
    tissue: NDArray[np.int16]
    plain_tissue: NDArray[np.int16]
    saturated_air: float
    saturated_lung: float

    @classmethod
    def of(cls, previews: Sequence[NDArray[np.int16]]) -> "Landmarks":
        """Measure the previews of some slices, which must not have been clipped at the value of air."""
        blocks, square = np.array(previews).clip(max=DENSEST_HU), np.ones((3, 3), np.uint8)
        level = np.array([cv2.blur(each, square.shape) for each in blocks])
        spread = np.array([cv2.morphologyEx(each, cv2.MORPH_GRADIENT, square) for each in blocks])
        inside = reconstruction_circle(*blocks.shape[1:])
        dark, tissue = inside & (level <= AIR_OR_LUNG_HU), inside & (level > AIR_OR_LUNG_HU)

        def uniform_half(where: NDArray[np.bool_]) -> NDArray[np.int16]:
            return np.sort(
                level[where & (spread <= np.median(spread[where]))] if where.any() else level[where]
            )

        def saturated(where: NDArray[np.bool_]) -> float:
            at_the_end = where & (blocks == AIR_HU)
            return float(at_the_end.sum() / max(where.sum(), 0.05 * tissue.sum(), 1))

        enclosed = enclosed_by(tissue)
        return cls(
            dark=np.sort(level[dark]),
            air=uniform_half(dark & (spread > _CONSTANT_HU) & (spread < _EDGE_HU)),
            tissue=np.sort(blocks[tissue]),
            plain_tissue=uniform_half(tissue),
            saturated_air=saturated(dark & ~enclosed),
            saturated_lung=saturated(dark & enclosed),
        )

    @property
    def air_hu(self) -> int:
        """The level of free air, or of the darkest lung where there is none."""
        return _quantile(self.air, 0.1) if len(self.air) > 0.01 * len(self.tissue) else AIR_HU

    @property
    def darkest_hu(self) -> int:
        """The level of the darkest air, which may be as little as the trachea holds."""
        return _quantile(self.dark, 0.002) if len(self.dark) else _quantile(self.tissue, 0.001)

    @property
    def fat_hu(self) -> int:
        """The level of the least dense uniform tissue, however little fat there is."""
        return _quantile(self.plain_tissue, 0.02)

    @property
    def muscle_hu(self) -> int:
        """The level that the densest uniform tissue reaches, however much fat there is."""
        return _quantile(self.plain_tissue, 0.97)


def preview(image: NDArray[np.int16]) -> NDArray[np.int16]:
    """Average an image down to the few blocks on which its values are checked."""
    small: NDArray = image
    while max(small.shape) > _PREVIEW_MATRIX:  # halving is several times faster than any other ratio
        rows, columns = (min(side, max(side // 2, _PREVIEW_MATRIX)) for side in small.shape)
        small = cv2.resize(small, (columns, rows), interpolation=cv2.INTER_AREA)
    return small.copy()


def hounsfield_fault(
    previews: Sequence[NDArray[np.int16]],
    field_of_view_mm: float,
    *,
    usual_energy: bool = True,
    projection: bool = False,
) -> str | None:
    """Say, as a clause, what shows that slices of a body are not in Hounsfield units, if anything does.

    Fat and muscle move with a virtual energy, so they are placed only at a `usual_energy`. A `projection`
    shifts every level by the noise, so it is checked for gross faults alone.
    """
    found = Landmarks.of(previews)
    if fault := _gross_fault(found):
        return fault
    if projection:
        return None
    return _air_fault(found, field_of_view_mm) or (_tissue_fault(found) if usual_energy else None)


@cache
def reconstruction_circle(rows: int, columns: int) -> NDArray[np.bool_]:
    """Mark the part of an image that lies well inside the circle beyond which scanners pad."""
    y, x = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    return np.hypot(y, x) < 0.95


def enclosed_by(tissue: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark what has tissue to its left and right, and above and below it, in each slice."""
    sides = [np.maximum.accumulate(tissue, axis) for axis in (1, 2)]
    sides += [np.flip(np.maximum.accumulate(np.flip(tissue, axis), axis), axis) for axis in (1, 2)]
    return np.logical_and.reduce(sides)


def _gross_fault(found: Landmarks) -> str | None:
    if len(found.tissue) <= 0.01 * len(found.dark):
        return "next to nothing in them is as dense as tissue"
    if found.darkest_hu > AIR_OR_LUNG_HU:
        return f"the darkest parts read {found.darkest_hu}, so they show no lung and no air"
    if (bone := _share(found.tissue, _CORTICAL_BONE_HU)) > _MAX_BONE_SHARE:
        return f"{bone:.0%} of what is not air reads as dense as cortical bone"
    if _share(found.tissue, _SOFT_TISSUE_HU) < _MIN_SOFT_SHARE:
        return f"tissue reads about {_quantile(found.tissue, 0.5)}, where fat and muscle lie from -100 to 60"
    return None


def _air_fault(found: Landmarks, field_of_view_mm: float) -> str | None:
    if found.air_hu < _LOWEST_AIR_HU:
        return f"air reads about {found.air_hu}, not -1000"
    if found.saturated_lung > 0.5:
        return "the lungs read as nothing but air"
    fat_or_muscle = _share(found.plain_tissue, _FAT_HU) + _share(found.plain_tissue, _MUSCLE_HU)
    shows_free_air = field_of_view_mm >= _BODY_FIELD_MM
    if found.darkest_hu > _HIGHEST_AIR_HU and (shows_free_air or fat_or_muscle < 0.25):
        return f"air reads about {found.darkest_hu}, not -1000"
    if found.darkest_hu > _HIGHEST_TRACHEA_HU and field_of_view_mm >= _CHEST_FIELD_MM:
        return f"the trachea reads about {found.darkest_hu}, not -1000"
    return None


def _tissue_fault(found: Landmarks) -> str | None:
    """Place fat and muscle. This finds what air cannot: a scale that is right about air, or ends there."""

    def share(bounds: tuple[int, int]) -> float:
        return _share(found.plain_tissue, bounds)

    below_fat, edges = share(_BELOW_FAT_HU), share(_EDGES_HU)
    if found.saturated_air > 0.5:
        is_fat_too_low = below_fat + edges > 0.015 and share(_MUSCLE_HU) < 0.15
        if share(_FAT_HU) > max(0.5, 15 * share(_MUSCLE_HU)):  # measured: at most 5.3 times as much
            return "soft tissue reads as fat does, and next to nothing as muscle"
    else:  # air is in its place, so what lies below fat may well be dense lung
        is_peak = below_fat > max(0.01, share(_FAT_TAIL_HU), 3 * edges)
        is_fat_too_low = is_peak and min(share(_FAT_HU), share(_MUSCLE_HU)) < 0.1
    if is_fat_too_low:
        return "fat reads far below -100"
    if found.muscle_hu < _LOWEST_MUSCLE_HU:
        return f"the densest soft tissue reads about {found.muscle_hu}, where muscle lies at 50"
    if found.fat_hu > _HIGHEST_FAT_HU:
        return f"the least dense tissue reads about {found.fat_hu}, where fat lies at -100"
    # A patient without fat has no valley at 50 to 110, and a phantom of one material has no second peak.
    fat, valley, muscle = map(share, _RAISED_HU)
    if share(_FAT_HU) < 0.01 and min(fat, muscle) > max(0.12, valley):
        return "fat reads as water does, and muscle far above 50"
    return None


def _quantile(ascending: NDArray[np.int16], share: float) -> int:
    return int(ascending[int(share * (len(ascending) - 1))])


def _share(ascending: NDArray[np.int16], bounds: tuple[int, int]) -> float:
    first, last = np.searchsorted(ascending, (bounds[0], bounds[1] + 1))
    return float(last - first) / len(ascending)
