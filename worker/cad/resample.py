"""Linear resampling between grids. The networks were trained on linear resampling and expect it."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from worker.cad.volume import Volume

AIR_HU = -1024


def bounds_mm(volume: Volume) -> NDArray[np.float64]:
    """Find the lowest and highest patient coordinates of any voxel's centre, as (2, 3)."""
    corners = volume.corners_mm
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def upright(
    volume: Volume, spacing_mm: float, within_mm: ArrayLike | None = None, *, smooth: bool = False
) -> Volume:
    """Resample a scan, or its part within (2, 3) bounds, to a cubic grid along the patient's axes.

    The grid starts a whole number of steps from the scan's corner, so any two parts share their voxels.
    """
    whole = bounds_mm(volume)
    low, high = whole if within_mm is None else np.clip(within_mm, whole[0], whole[1])
    origin = whole[0] + np.floor((low - whole[0]) / spacing_mm) * spacing_mm
    shape = np.floor((high - origin) / spacing_mm + 1e-3).astype(int)[::-1] + 1
    return onto(volume, Volume.upright(np.empty(shape, np.bool_), origin, spacing_mm), AIR_HU, smooth=smooth)


def onto(volume: Volume, grid: Volume, outside: float, *, smooth: bool = False) -> Volume:
    """Resample `volume` at the voxel centres of `grid`.

    `smooth` first averages in plane over a voxel of `grid`.
    """
    to_source = np.linalg.inv(volume.affine) @ grid.affine
    slices_are_parallel = np.abs(to_source[0, 1:3] * grid.voxels.shape[1:]).sum() < 0.05
    slices_are_stacked = np.abs(to_source[1:3, 0] * len(grid.voxels)).sum() < 0.05
    source = volume.voxels
    width = max(1, round(grid.spacing_mm[2] / volume.spacing_mm[2])) if smooth else 1
    if slices_are_parallel and slices_are_stacked:
        return Volume(_slice_by_slice(source, to_source, grid.voxels.shape, outside, width), grid.affine)
    if width > 1:
        source = np.stack([_averaged(plane, width) for plane in source])
    voxels = ndimage.affine_transform(
        source, to_source, output_shape=grid.voxels.shape, order=1, mode="grid-constant", cval=outside
    )
    return Volume(voxels, grid.affine)


def _averaged(plane: NDArray, width: int) -> NDArray:
    """Apply a box filter that, unlike OpenCV's, stays centred when its width is even."""
    weights = np.ones(width | 1, np.float32)
    weights[[0, -1]] = 1 if width % 2 else 0.5
    return cv2.sepFilter2D(plane, -1, weights / width, weights / width)


def _slice_by_slice(
    source: NDArray, to_source: NDArray, shape: tuple[int, ...], outside: float, width: int
) -> NDArray:
    """Resample parallel slices, some twenty times faster than the general routine."""
    result = np.full(shape, outside, source.dtype)
    in_plane = to_source[np.ix_([2, 1], [2, 1, 3])]
    for index, position in enumerate(to_source[0, 0] * np.arange(shape[0]) + to_source[0, 3]):
        if not -0.5 <= position <= len(source) - 0.5:
            continue
        below, share = divmod(min(max(position, 0), len(source) - 1), 1)
        above = min(int(below) + 1, len(source) - 1)
        plane = cv2.addWeighted(source[int(below)], 1 - share, source[above], share, 0, dtype=cv2.CV_32F)
        plane = cv2.warpAffine(
            _averaged(plane, width) if width > 1 else plane,
            in_plane,
            shape[:0:-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=outside,
        )
        result[index] = plane if result.dtype.kind == "f" else np.rint(plane)
    return result


def downsample_by_two(hu: Volume) -> Volume:
    """Downsample to the means of 2 x 2 x 2 voxels."""
    z, y, x = (n // 2 * 2 for n in hu.voxels.shape)
    voxels = hu.voxels[:z, :y, :x].astype(np.float32)
    voxels = voxels[::2] + voxels[1::2]
    voxels = voxels[:, ::2] + voxels[:, 1::2]
    return Volume.upright(
        (voxels[..., ::2] + voxels[..., 1::2]) / 8, hu.to_patient([0.5] * 3), 2 * hu.spacing_mm
    )


def patch(voxels: NDArray, center: ArrayLike, size: int) -> NDArray:
    """Cut the cube of `size` voxels round an index, mirrored where it leaves the array."""
    start = patch_corner(center, size)
    low = np.clip(start, 0, np.array(voxels.shape) - 1)
    high = np.clip(start + size, low + 1, voxels.shape)
    part = voxels[tuple(map(slice, low, high))]
    if part.shape == (size,) * 3:
        return part
    before = np.clip(low - start, 0, size - np.array(part.shape))
    return np.pad(part, list(zip(before, size - before - part.shape, strict=True)), mode="reflect")


def patch_corner(center: ArrayLike, size: int) -> NDArray[np.int_]:
    """Give the index of the first voxel of the cube that `patch` cuts."""
    return np.floor(np.asarray(center) - size / 2 + 1).astype(int)
