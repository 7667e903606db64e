"""What the network for lobes is shown of a lung: its bounding box, in a fixed number of sagittal slabs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.cad.nodule import Side
from worker.cad.resample import AIR_HU, onto
from worker.cad.volume import Volume

SHAPE = (96, 208, 160)  # of the network's view of a lung: lateral to medial, foot to head, front to back
STRIDE = 4  # from that view to the network's output
COARSE = tuple(size // STRIDE for size in SHAPE)
MARGIN_MM = 8
MIN_BOX_MM = (110, 150, 200)  # in x, y and z; a part of a lung is not stretched to the size of a whole one


def lung_box_mm(points_mm: NDArray) -> NDArray:
    """Return the (2, 3) bounds that the network is shown of a lung, given (n, 3) positions that span it."""
    low, high = points_mm.min(axis=0), points_mm.max(axis=0)
    size = np.maximum(high - low + 2 * MARGIN_MM, MIN_BOX_MM)
    return (low + high) / 2 + np.outer([-0.5, 0.5], size)


def sagittal_grid(box_mm: NDArray, side: Side, shape: tuple[int, ...] | NDArray) -> Volume:
    """Fill a box with sagittal slices, which run from lateral to medial so that both lungs look alike."""
    start, end = box_mm.copy()
    if side is Side.LEFT:
        start[0], end[0] = end[0], start[0]
    step = (end - start) / np.take(shape, [0, 2, 1])
    affine = np.eye(4)
    affine[:3, :3] = np.diag(step)[:, [0, 2, 1]]
    affine[:3, 3] = start + step / 2
    return Volume(np.empty(shape, np.bool_), affine)


def sagittal_hu(scan: Volume, grid: Volume) -> NDArray[np.int16]:
    """Resample a scan to a sagittal grid, by way of axial slices, which is far faster."""
    axial = Volume(grid.voxels.transpose(1, 2, 0), grid.affine[:, [1, 2, 0, 3]])
    corners = scan.to_index(grid.corners_mm)
    low = np.clip(corners.min(axis=0) - 2, 0, np.array(scan.voxels.shape) - 1).astype(int)
    high = np.maximum(corners.max(axis=0) + 4, low + 1).astype(int)
    hu = onto(scan.crop(tuple(map(slice, low, high))), axial, AIR_HU, smooth=True).voxels
    return cv2.transpose(hu.reshape(-1, hu.shape[2])).reshape(grid.voxels.shape)


def network_input(slabs: NDArray) -> NDArray[np.float32]:
    """Group slabs, each the mean HU of two slices of `SHAPE`, in pairs, with density and fine contrast.

    A fissure stands only some 20 HU above the lung beside it, and would be lost in the density alone.
    """
    density = np.clip(slabs.reshape(-1, SHAPE[2]), -1050, 200).astype(np.float32)
    density = cv2.log((density + 1150) / 400)
    lung = np.minimum(density, 0.3)  # -610 HU, so that a vessel casts little shadow
    contrast = np.clip((lung - cv2.blur(lung, (7, 7))) * 7, -2, 2)
    return np.concatenate([part.reshape(-1, 2, *SHAPE[1:]) for part in (density, contrast)], axis=1)
