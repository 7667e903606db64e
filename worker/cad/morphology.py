"""Binary morphology for whole scans, many times faster than SciPy's general routines."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

IN_PLANE = np.array([np.zeros((3, 3)), [[0, 1, 0], [1, 1, 1], [0, 1, 0]], np.zeros((3, 3))], bool)
"""Connects the voxels of one slice only."""


def disc(radius: int) -> NDArray[np.uint8]:
    """Make a disc-shaped structuring element for OpenCV."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def per_slice(mask: NDArray, operation: Callable[[NDArray], NDArray]) -> NDArray[np.bool_]:
    """Apply an OpenCV operation, which takes and gives 0 or 1 as uint8, to each slice."""
    return np.stack([operation(plane) for plane in mask.view(np.uint8)]).view(np.bool_)


def dilated(mask: NDArray, steps: int) -> NDArray[np.bool_]:
    """Grow a mask over its voxels' faces, by one voxel for each step."""
    for _ in range(steps):
        source, mask = mask, mask.copy()
        for axis in range(3):
            grown, before = np.moveaxis(mask, axis, 0), np.moveaxis(source, axis, 0)
            grown[1:] |= before[:-1]
            grown[:-1] |= before[1:]
    return mask


def eroded(mask: NDArray, steps: int) -> NDArray[np.bool_]:
    """Shrink a mask by one voxel for each step, but not from the array's border."""
    return ~dilated(~mask, steps)


def closed(mask: NDArray, radius: int) -> NDArray[np.bool_]:
    """Close each slice with a disc, and fill its holes."""
    element, margin = disc(radius), radius + 1

    def close(plane: NDArray) -> NDArray:
        x, y, width, height = cv2.boundingRect(plane)
        if not width:
            return plane
        part = cv2.copyMakeBorder(plane[y : y + height, x : x + width], *[margin] * 4, cv2.BORDER_CONSTANT)
        part = cv2.morphologyEx(part, cv2.MORPH_CLOSE, element)
        edges, _ = cv2.findContours(part, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return cv2.drawContours(plane.copy(), edges, -1, 1, cv2.FILLED, offset=(x - margin, y - margin))

    return per_slice(mask, close)


def bounding_box(mask: NDArray, margin: int = 0) -> tuple[slice, ...]:
    """Find the box round a mask that is not empty, with a margin that is clipped to the array."""
    spans = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    return tuple(
        slice(max(0, int(span[0]) - margin), min(size, int(span[-1]) + 1 + margin))
        for span, size in zip(spans, mask.shape, strict=True)
    )
