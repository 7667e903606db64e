"""One nodule's surroundings in two scans, laid over each other: what the voxels say, with no model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.cad.anatomy.lungs import AERATED_HU
from worker.cad.morphology import dilated
from worker.cad.nodule import Nodule
from worker.cad.registration.register import DENSEST_HU, block_shifts
from worker.cad.resample import AIR_HU, onto
from worker.cad.volume import Volume

SIDE = 40  # voxels, which are larger for a larger nodule
REACH = 3
MARGIN = 2  # takes in what a thicker slice smears out
LEAST_CONTRAST_HU = 60


class Overlay(NamedTuple):
    """`place_mm` is the nodule's centre in the other scan.

    `share` is how much of its density over the lung's shows there too. `gain` is how much more tissue
    this scan holds round it than the other, as a share of the larger of the two nodules.
    """

    place_mm: NDArray
    share: float
    gain: float


def overlay(
    scan: Volume, other: Volume, nodule: Nodule, place_mm: NDArray, counterpart: Nodule | None = None
) -> Overlay:
    largest_mm = max(each.measurements.long_axis.length_mm for each in (nodule, counterpart or nodule))
    step_mm = max(1.0, 2.2 * largest_mm / SIDE)

    def cube(volume: Volume, center_mm: NDArray, outside: float) -> NDArray[np.float32]:
        grid = Volume.upright(np.empty((SIDE,) * 3), center_mm - step_mm * (SIDE // 2), step_mm)
        return onto(volume, grid, outside, smooth=step_mm > 1).voxels.astype(np.float32)

    def hu(volume: Volume, center_mm: NDArray) -> NDArray[np.float32]:
        return cube(volume, center_mm, AIR_HU).clip(AIR_HU, DENSEST_HU + 100)

    center_mm = np.array(nodule.measurements.center_mm)
    here, own = hu(scan, center_mm), cube(nodule.outline.on(scan), center_mm, 0)
    around = dilated(own > 0.3, MARGIN)
    # The nodule is left out of the match, since it may be all that has changed.
    surroundings = np.where(around, here[~around].mean(), here)
    shift = block_shifts(
        surroundings, hu(other, place_mm), np.full((1, 3), SIDE // 2), SIDE - 2 * REACH, REACH
    )
    place_mm = place_mm + step_mm * shift[0, ::-1]
    there = hu(other, place_mm)
    theirs = cube(counterpart.outline.on(other), place_mm, 0) if counterpart else own
    around |= dilated(theirs > 0.3, MARGIN)

    shell = dilated(around, 3) & ~around
    # A mean over the same voxels, because a sharper kernel shifts every percentile.
    both = here + there
    lung = shell & (both <= max(2 * AERATED_HU, float(np.percentile(both[shell], 10))))
    here, there = (each - each[lung].mean() for each in (here, there))
    least = LEAST_CONTRAST_HU * own.sum() + 1e-6
    tissue = max((here * own).sum(), least)
    larger = max(here[own > 0.3].sum(), there[theirs > 0.3].sum(), least)
    return Overlay(
        place_mm, float((there * own).sum() / tissue), float((here - there)[around].sum() / larger)
    )
