"""The papers' ways to a lung mask.

The body outline, the trachea and the left-right split come from `worker.cad.anatomy.lungs`, as each lung's
territory. Within it every method sets its own threshold and mends the wall in its own way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.cad.morphology import closed, eroded
from worker.cad.resample import bounds_mm, onto
from worker.cad.volume import Volume

HU_RANGE = (-1000, 400)  # beyond it, bone and padding only distort means and spreads
CLOSING_MM = 15  # radius of the largest nodule


@dataclass(frozen=True, eq=False)
class Lung:
    """An upright 1 mm box in HU, and where to search in it. The mask never touches the box's faces."""

    image: Volume
    mask: NDArray[np.bool_]

    @classmethod
    def within(cls, image: Volume, mask: NDArray) -> "Lung":
        """Make a lung from a mask, less its outer layer.

        There the pleura's partial volume would join all structures.
        """
        return cls(image, eroded(np.pad(mask, 1), 1)[1:-1, 1:-1, 1:-1].copy())

    @cached_property
    def parenchyma_hu(self) -> float:
        """The median attenuation within the mask."""
        return float(np.median(self.image.voxels[self.mask][::17]))

    def alone(self) -> NDArray[np.float32]:
        """Replace everything outside the mask with parenchyma, so that a nodule on the wall stands free."""
        return np.where(self.mask, self.image.voxels, np.float32(self.parenchyma_hu))


def boxes(image: Volume, parts: list[Volume] | None) -> Iterator[tuple[Volume, NDArray[np.bool_]]]:
    """Cut out each lung's box of the image, with its territory in that box.

    Without `parts`, the whole image is one box.
    """
    if parts is None:
        yield _clipped(image), np.ones(image.voxels.shape, bool)
    for part in parts or []:
        low, high = np.rint(image.to_index(bounds_mm(part))).astype(int)
        box = image.crop(tuple(map(slice, np.maximum(low - 4, 0), high + 5)))
        tight = eroded(np.pad(part.voxels, 1), 1)[1:-1, 1:-1, 1:-1]
        yield _clipped(box), onto(Volume(tight * np.uint8(255), part.affine), box, 0).voxels > 127


def _clipped(image: Volume) -> Volume:
    return Volume(np.clip(image.voxels, *HU_RANGE).astype(np.int16, copy=False), image.affine)


def iterative_threshold(hu: NDArray) -> float:
    """Find Ridler and Calvard's threshold, midway between the means of the two classes that it makes."""
    sample, threshold = hu[::3, ::3, ::3].ravel(), float(np.mean(HU_RANGE))
    for _ in range(50):
        dark = sample < threshold
        if dark.all() or not dark.any():
            break
        before, threshold = threshold, float(sample[dark].mean() + sample[~dark].mean()) / 2
        if abs(threshold - before) < 0.5:
            break
    return threshold


def thresholded_and_closed(hu: NDArray, territory: NDArray) -> NDArray[np.bool_]:
    """Segment a lung by the iterative threshold, then close each slice and fill its holes."""
    return closed((hu < iterative_threshold(hu)) & territory, CLOSING_MM)


def rolling_ball(air: NDArray, radius: int) -> NDArray[np.bool_]:
    """Bridge each slice's outline wherever a ball that rolls round it touches two places."""
    bridged = air.astype(np.uint8)
    for plane, touchable, track in zip(bridged, air, closed(air, radius), strict=True):
        edges, _ = cv2.findContours(track.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        for edge in edges:
            if len(touched := edge[touchable[edge[:, 0, 1], edge[:, 0, 0]]]):
                cv2.fillPoly(plane, [touched], 1)
        plane |= track
    return bridged.view(np.bool_)
