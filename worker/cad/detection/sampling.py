"""Interpolation at arbitrary places in an array."""

import cv2
import numpy as np
from numpy.typing import NDArray


def sample(voxels: NDArray, grid: NDArray) -> NDArray:
    """Interpolate an array linearly at the indices of a grid, mirroring it at its border."""
    places, lows = [], []
    for axis, size in enumerate(voxels.shape):
        place = np.maximum(size - 1 - np.abs(size - 1 - np.abs(grid[..., axis])), 0).reshape(len(grid), -1)
        lows.append(slice(int(place.min()), int(place.max()) + 2))
        places.append(place - lows[-1].start)
    # With the slices laid one under the other, OpenCV's 2D routine beats the 3D ones threefold.
    part = voxels[tuple(lows)].astype(np.float32)
    z, y, x = places
    below = np.floor(z)
    lower, upper = (
        cv2.remap(part.reshape(-1, part.shape[2]), x, y + plane * part.shape[1], cv2.INTER_LINEAR)
        for plane in (below, below + 1)
    )
    return (lower + (upper - lower) * (z - below)).reshape(grid.shape[:3])
