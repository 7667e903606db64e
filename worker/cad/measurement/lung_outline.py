"""A scan's lungs and lobes in little space, so that a nodule can be placed without the whole scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage, special

from worker.cad.anatomy.lobes import LobeMap
from worker.cad.anatomy.lungs import LABELS, Lungs
from worker.cad.examination import LungOutline
from worker.cad.morphology import bounding_box
from worker.cad.nodule import Lobe, Side
from worker.cad.volume import Volume

_STEP = 3  # voxels of the lung mask, which is about the step of the network's own output
_STEPS_PER_UNIT, _LEAST = 8, -100  # of the logarithm of a probability


def outline_lungs(lungs: Lungs, lobes: LobeMap | None) -> LungOutline:
    """Keep the lungs' mask and, if they are given, a coarse map of the lobes."""
    if not lobes:
        return LungOutline(lungs.labels, lungs.divide, lungs.cut_off)
    maps = {}
    for side, label in LABELS.items():
        if (lung := lungs.labels.voxels == label).any():
            box = lungs.labels.crop(bounding_box(lung, _STEP))
            grid = Volume(box.voxels[::_STEP, ::_STEP, ::_STEP], box.affine @ np.diag([_STEP] * 3 + [1]))
            places_mm = grid.to_patient(np.indices(grid.voxels.shape).reshape(3, -1).T)
            logarithms = _STEPS_PER_UNIT * np.log(lobes.probabilities(side, places_mm).T + 1e-9)
            steps = np.rint(logarithms.clip(_LEAST)).astype(np.int8).reshape(-1, *grid.voxels.shape)
            maps[side] = tuple(Volume(each, grid.affine) for each in steps)
    return LungOutline(lungs.labels, lungs.divide, lungs.cut_off, maps, lobes.lost_lobe_side)


def restore_lungs(outline: LungOutline, scan: Volume) -> tuple[Lungs, LobeMap]:
    """Give lungs and lobes that can place a nodule. They hold no attenuation, and no airway."""
    labels = outline.labels
    hu, airway = np.zeros(labels.voxels.shape, np.int16), np.zeros(labels.voxels.shape, bool)
    lungs = Lungs(labels, hu, labels.voxels > 0, airway, outline.divide, outline.cut_off)
    return lungs, _KeptLobes(scan, lungs, lambda batch: (), outline=outline)


@dataclass(frozen=True, eq=False, kw_only=True)
class _KeptLobes(LobeMap):
    """Lobes that are looked up in an outline, and unknown where it has none."""

    outline: LungOutline

    @cached_property
    def lost_lobe_side(self) -> Side | None:
        return self.outline.lost_lobe_side

    def lobes_at(self, center_mm: ArrayLike, radius_mm: float = 0.0) -> tuple[Lobe, ...]:
        return super().lobes_at(center_mm, radius_mm) if self.outline.lobes else ()

    def fissure_distance_mm(self, point_mm: ArrayLike) -> float | None:
        return super().fissure_distance_mm(point_mm) if self.outline.lobes else None

    def probabilities(self, side: Side, points_mm: NDArray) -> NDArray:
        lobes = self.outline.lobes[side]
        indices = lobes[0].to_index(points_mm).T
        steps = [ndimage.map_coordinates(e.voxels, indices, float, order=1, mode="nearest") for e in lobes]
        return special.softmax(np.divide(steps, _STEPS_PER_UNIT), axis=0).T
