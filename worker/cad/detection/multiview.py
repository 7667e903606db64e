"""A 2D network sees each candidate whole, with 48 mm of its surroundings.

It looks along three axes, as in Setio et al., IEEE TMI 2016. Each view is a stack of five planes through a
fisheye: pixels are 1 mm at the centre and 2.5 mm at the rim.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.cad.detection.sampling import sample
from worker.cad.networks import Network

PIXELS = 32
RADIUS_MM = 24  # what a training cube holds
DEPTHS_MM = (-5, -2, 0, 2, 5)
INPUT_SHAPE = (3 * len(DEPTHS_MM), PIXELS, PIXELS)
BATCH = 8
UPRIGHT = (np.eye(3),)
OBLIQUE = tuple(
    cv2.Rodrigues(axis * np.pi / 4)[0] * mirror
    for axis, mirror in zip(np.eye(3), [(-1, 1, -1), (1, -1, -1), (-1, -1, 1)], strict=True)
)


def _view_offsets() -> NDArray:
    """Return each pixel's place in mm from the candidate, as (3, pixels)."""
    rows, columns = np.indices((PIXELS, PIXELS)) - (PIXELS - 1) / 2
    radius = np.hypot(rows, columns)
    stretch = np.minimum(1 + 2 * (radius / PIXELS) ** 2, RADIUS_MM / radius)
    axial = np.broadcast_arrays(np.reshape(DEPTHS_MM, (-1, 1, 1)), rows * stretch, columns * stretch)
    return np.hstack([np.roll(axial, axis, 0).reshape(3, -1) for axis in range(3)]).astype(np.float32)


_OFFSETS = _view_offsets()


def view_grid(center: NDArray, pose: NDArray) -> NDArray:
    """Return the indices, as (*INPUT_SHAPE, 3), of the three views round `center` under a 3 x 3 `pose`."""
    indices = pose.astype(np.float32) @ _OFFSETS + center.astype(np.float32)[:, None]
    return np.moveaxis(indices.reshape(3, *INPUT_SHAPE), 0, -1)


def view_candidates(voxels: NDArray, indices: NDArray, network: Network, poses: Sequence[NDArray]) -> NDArray:
    """Estimate rows of a logit, ln(diameter / 8 mm) and the offset to the lesion's centre for (n, 3) places.

    The image is upright at 1 mm. Each row is the mean over `poses`.
    """
    outputs = np.zeros((len(indices), 5))
    for pose in poses:
        for start in range(0, len(indices), BATCH):
            views = [sample(voxels, view_grid(index, pose)) for index in indices[start : start + BATCH]]
            batch = network(np.array(views, np.float32))[0]
            outputs[start : start + BATCH] += np.hstack([batch[:, :2], batch[:, 2:] @ pose.T]) / len(poses)
    return outputs
