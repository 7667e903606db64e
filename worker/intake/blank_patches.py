"""Find lung that has been painted over within a slice, as by an anonymiser that hides burned-in text."""

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.intake.hounsfield import AIR_OR_LUNG_HU, enclosed_by, reconstruction_circle
from worker.intake.pixels import AIR_HU

_PATCH_BLOCKS = 5  # of a preview, so about 14 mm; noise leaves no area of this width at one value
_LUNG_HU = (-990, -500)
_SOFT_TISSUE_HU = -200


def has_blank_patch(preview: NDArray[np.int16]) -> bool:
    """Tell whether an area of one value lies inside the body, in or against the lung."""
    cores = _filtered(preview, cv2.MORPH_GRADIENT, _PATCH_BLOCKS) == 0
    if not (cores & reconstruction_circle(*preview.shape)).any():
        return False
    noisy = _filtered(preview, cv2.MORPH_GRADIENT, 3) > 0
    elsewhere = _filtered(cores.view(np.uint8), cv2.MORPH_DILATE, _PATCH_BLOCKS) == 0
    tissue = elsewhere & (_filtered(preview, cv2.MORPH_ERODE, 3) > _SOFT_TISSUE_HU)
    if np.count_nonzero(tissue & noisy) <= 0.9 * np.count_nonzero(tissue):  # a drawn test object
        return False
    lung = noisy & (preview > _LUNG_HU[0]) & (preview < _LUNG_HU[1])
    in_body = enclosed_by(preview[None] > AIR_OR_LUNG_HU)[0]
    _, areas, boxes, _ = cv2.connectedComponentsWithStats(cores.view(np.uint8))
    for label in np.setdiff1d(areas[cores], areas[cores & ~in_body]):
        patch, (_, _, width, height, size) = areas == label, boxes[label]
        # Air that reads below the end of the scale has one value too, but never a box's shape.
        if preview[patch][0] <= AIR_HU and not (size == width * height and min(width, height) >= 3):
            continue
        inner, outer = (_filtered(patch.view(np.uint8), cv2.MORPH_DILATE, _PATCH_BLOCKS + n) for n in (2, 6))
        if lung[outer > inner].mean() > 0.3:
            return True
    return False


def _filtered(image: NDArray, operation: int, blocks: int) -> NDArray:
    return cv2.morphologyEx(image, operation, np.ones((blocks, blocks), np.uint8))
