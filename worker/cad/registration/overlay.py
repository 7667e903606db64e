"""One nodule's surroundings in two scans, laid over each other: what the voxels say, with no model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.cad.anatomy.lungs import AERATED_HU
from worker.cad.morphology import dilated
from worker.cad.nodule import Nodule
from worker.cad.registration.register import MAX_HU, block_shifts
from worker.cad.resample import AIR_HU, onto
from worker.cad.volume import Volume

SIDE = 40  # voxels, which are larger for a larger nodule
REACH = 3
MARGIN = 2  # takes in what a thicker slice smears out
MIN_CONTRAST_HU = 60


class Overlay(NamedTuple):
    """What the voxels say of one nodule in two scans. `place_mm` is its centre in the moving scan.

    `share` is how much of its density over the lung's shows there too. `gain` is how much more tissue
    the fixed scan holds round it than the moving one, as a share of the larger of the two nodules.
    """

    place_mm: NDArray
    share: float
    gain: float


def overlay(
    fixed: Volume, moving: Volume, nodule: Nodule, place_mm: NDArray, counterpart: Nodule | None = None
) -> Overlay:
    """Align the surroundings of a nodule of `fixed` with `moving` near `place_mm`, and compare the tissue."""
    largest_mm = max(each.measurements.long_axis.length_mm for each in (nodule, counterpart or nodule))
    step_mm = max(1.0, 2.2 * largest_mm / SIDE)

    def cube(volume: Volume, center_mm: NDArray, outside: float) -> NDArray[np.float32]:
        grid = Volume.upright(np.empty((SIDE,) * 3), center_mm - step_mm * (SIDE // 2), step_mm)
        return onto(volume, grid, outside, smooth=step_mm > 1).voxels.astype(np.float32)

    def hu(volume: Volume, center_mm: NDArray) -> NDArray[np.float32]:
        return cube(volume, center_mm, AIR_HU).clip(AIR_HU, MAX_HU + 100)

    center_mm = np.array(nodule.measurements.center_mm)
    fixed_hu, fixed_mask = hu(fixed, center_mm), cube(nodule.outline.on(fixed), center_mm, 0)
    around = dilated(fixed_mask > 0.3, MARGIN)
    # The nodule is left out of the match, since it may be all that has changed.
    surroundings = np.where(around, fixed_hu[~around].mean(), fixed_hu)
    shift = block_shifts(
        surroundings, hu(moving, place_mm), np.full((1, 3), SIDE // 2), SIDE - 2 * REACH, REACH
    )
    place_mm = place_mm + step_mm * shift[0, ::-1]
    moving_hu = hu(moving, place_mm)
    moving_mask = cube(counterpart.outline.on(moving), place_mm, 0) if counterpart else fixed_mask
    around |= dilated(moving_mask > 0.3, MARGIN)

    shell = dilated(around, 3) & ~around
    # A mean over the same voxels, because a sharper kernel shifts every percentile.
    both = fixed_hu + moving_hu
    lung = shell & (both <= max(2 * AERATED_HU, float(np.percentile(both[shell], 10))))
    fixed_hu, moving_hu = (each - each[lung].mean() for each in (fixed_hu, moving_hu))
    min_tissue = MIN_CONTRAST_HU * fixed_mask.sum() + 1e-6
    tissue = max((fixed_hu * fixed_mask).sum(), min_tissue)
    larger = max(fixed_hu[fixed_mask > 0.3].sum(), moving_hu[moving_mask > 0.3].sum(), min_tissue)
    return Overlay(
        place_mm,
        float((moving_hu * fixed_mask).sum() / tissue),
        float((fixed_hu - moving_hu)[around].sum() / larger),
    )
