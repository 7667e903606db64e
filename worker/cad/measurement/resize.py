"""A nodule at the size and texture that a reader gives it. Its outline, axes and volume all follow."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from worker.cad.measurement.overlap import shared_voxels
from worker.cad.nodule import Axis, Nodule, Outline, SolidPart, Texture
from worker.cad.volume import Volume, point

MAX_STRETCH = 2.0  # beyond it the measured outline was of something else, and an ellipsoid takes its place
_ROUNDS_UP_MM = 1e-7  # so that the mean of 6.0 and 5.9 mm is 6.0 in every object, as in the guidelines

AxesMm = tuple[float, float]
"""The lengths of a long and a short axis."""


def with_size(nodule: Nodule, grid: Volume, axes_mm: AxesMm, longest_mm: float | None = None) -> Nodule:
    """Give a nodule other axes. Across the slices it follows `longest_mm`, or else their mean."""
    measured, character = nodule.measurements, nodule.character
    whole = _whole(nodule)
    depth = sum(axes_mm) / 2 / measured.mean_diameter_mm
    longest = measured.longest_axis
    if longest_mm is None:
        longest_mm = depth * longest.length_mm if longest else 0
    elif longest:
        depth = longest_mm / longest.length_mm
    elif longest_mm > axes_mm[0]:
        depth = longest_mm / (nodule.outline.mask.any(axis=(1, 2)).sum() * grid.spacing_mm[0])
    whole = _reshaped(whole, grid, axes_mm, depth)
    if longest_mm > axes_mm[0]:
        direction = np.subtract(longest.end_mm, longest.start_mm) if longest else grid.affine[:3, 0]
        longest = _line(measured.center_mm, direction, longest_mm)
    else:
        longest = None
    measured = replace(
        measured,
        long_axis=whole.long_axis,
        short_axis=whole.short_axis,
        longest_axis=longest,
        volume_mm3=whole.volume_mm3,
    )
    return with_texture(
        replace(nodule, outline=whole.outline, measurements=measured), grid, character.texture
    )


def with_texture(nodule: Nodule, grid: Volume, texture: Texture, solid_mm: AxesMm | None = None) -> Nodule:
    """Give a nodule a texture and, if that is part-solid, a solid part with these axes.

    Without `solid_mm` it keeps the solid part that it has. If it has none, all of it counts as solid.
    """
    measured, character, solid = nodule.measurements, nodule.character, None
    long_mm = measured.long_axis.length_mm
    if texture is Texture.PART_SOLID:
        whole = _whole(nodule)
        solid = character.solid_part or whole
        if solid_mm:
            depth = sum(solid_mm) / (solid.long_axis.length_mm + solid.short_axis.length_mm)
            solid = _reshaped(solid, grid, solid_mm, depth)
        within = shared_voxels(solid.outline, nodule.outline)
        solid = replace(
            solid, outline=Outline(solid.outline.corner, within) if within.any() else nodule.outline
        )
    solid_long_mm = min(solid.long_axis.length_mm, long_mm) if solid else long_mm
    character = replace(
        character,
        texture=texture,
        solid_part=solid,
        solid_part_mm=0.0 if texture is Texture.NON_SOLID else solid_long_mm,
        calcified=character.calcified and texture is Texture.SOLID,
    )
    return replace(nodule, character=character)


def ball(grid: Volume, center_mm: ArrayLike, diameter_mm: float) -> SolidPart:
    """Outline a ball round a place, on the nearest slice."""
    index = grid.to_index(center_mm)
    center = grid.to_patient([round(index[0]), *index[1:]])
    frame = _frame(grid, grid.affine[:3, 2])
    return SolidPart(
        _ellipsoid(grid, center, frame, np.full(3, diameter_mm)),
        _line(center, frame[0], diameter_mm),
        _line(center, frame[1], diameter_mm),
        math.pi / 6 * diameter_mm**3,
    )


def _reshaped(part: SolidPart, grid: Volume, axes_mm: AxesMm, depth: float) -> SolidPart:
    """Stretch an outline to these axes, and by the factor `depth` across the slice that they lie on."""
    long, short = part.long_axis, part.short_axis
    frame, center = _frame(grid, np.subtract(long.end_mm, long.start_mm)), _middle(long)
    factors = np.array([axes_mm[0] / long.length_mm, axes_mm[1] / short.length_mm, depth])
    if np.abs(np.log(factors)).max() <= math.log(MAX_STRETCH):
        stretch = frame.T @ np.diag(factors) @ frame
        outline, volume_mm3 = (
            _stretched(part.outline, grid, center, stretch),
            part.volume_mm3 * factors.prod(),
        )
        crossing = center + stretch @ (_middle(short) - center)
    else:
        diameters_mm = np.array([*axes_mm, sum(axes_mm) / 2])
        outline, volume_mm3 = _ellipsoid(grid, center, frame, diameters_mm), math.pi / 6 * diameters_mm.prod()
        crossing = center
    axes = _line(center, frame[0], axes_mm[0]), _line(crossing, frame[1], axes_mm[1])
    return SolidPart(outline, *axes, float(volume_mm3))


def _stretched(outline: Outline, grid: Volume, center_mm: NDArray, stretch: NDArray) -> Outline:
    from scipy import ndimage  # which the node is spared until a size is corrected

    center, to_mm = grid.to_index(center_mm), grid.affine[:3, :3]
    forward = np.linalg.inv(to_mm) @ stretch @ to_mm
    corners = outline.corner + np.argwhere(np.ones((2, 2, 2))) * np.add(outline.mask.shape, 1) - 1
    low, shape = _box(grid, center, center + (corners - center) @ forward.T)
    back = np.linalg.inv(forward)
    share = ndimage.affine_transform(
        # Smoothed, so that the voxels can be ranked by their depth within the outline.
        ndimage.gaussian_filter(np.pad(outline.mask, 1).astype(np.float32), 0.5),
        back,
        center - outline.corner + 1 + back @ (low - center),
        shape,
        order=1,
    )
    count = int(np.clip(round(outline.mask.sum() * np.linalg.det(stretch)), 1, share.size))
    least = np.partition(share, share.size - count, axis=None)[share.size - count]
    return _outline(low, (share >= least) & (share > 0), center)


def _ellipsoid(grid: Volume, center_mm: NDArray, frame: NDArray, diameters_mm: NDArray) -> Outline:
    center = grid.to_index(center_mm)
    to_unit = (frame * 2 / diameters_mm[:, None]) @ grid.affine[:3, :3]
    reach = np.linalg.norm(np.linalg.inv(to_unit), axis=1)
    low, shape = _box(grid, center, np.array([center - reach, center + reach]))
    first = np.moveaxis(np.indices((1, *shape[1:])), 0, -1)[0] + low - center
    planes = [
        np.linalg.norm((first + np.array([k, 0, 0])) @ to_unit.T, axis=-1) <= 1 for k in range(shape[0])
    ]
    return _outline(low, np.array(planes), center)


def _box(grid: Volume, center: NDArray, indices: NDArray) -> tuple[NDArray, tuple[int, ...]]:
    """Find the corner and the shape of the box, within the grid, that holds `center` and all `indices`."""
    points, last = np.vstack([center, indices]), np.subtract(grid.voxels.shape, 1)
    low, high = np.floor(points.min(axis=0)).clip(0, last), np.ceil(points.max(axis=0)).clip(0, last)
    return low.astype(int), tuple((high - low + 1).astype(int).tolist())


def _outline(low: NDArray, mask: NDArray[np.bool_], center: NDArray) -> Outline:
    """Trim a mask to its voxels. The slice through `center`, where it was measured, always has one."""
    middle = np.clip(np.rint(center).astype(int) - low, 0, np.subtract(mask.shape, 1))
    if not mask[middle[0]].any():
        mask[tuple(middle)] = True
    spans = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    z, y, x = (int(start + span[0]) for start, span in zip(low, spans, strict=True))
    return Outline((z, y, x), mask[tuple(slice(span[0], span[-1] + 1) for span in spans)])


def _frame(grid: Volume, along: NDArray) -> NDArray:
    """Give three unit vectors as rows: along a line on a slice, across it, and normal to the slice."""
    normal = np.cross(grid.affine[:3, 1], grid.affine[:3, 2])
    vectors = np.array([along, np.cross(normal, along), normal])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _middle(axis: Axis) -> NDArray:
    return np.add(axis.start_mm, axis.end_mm) / 2


def _line(middle_mm: ArrayLike, direction: NDArray, length_mm: float) -> Axis:
    half = direction / np.linalg.norm(direction) * (length_mm + _ROUNDS_UP_MM) / 2
    return Axis(point(np.subtract(middle_mm, half)), point(np.add(middle_mm, half)))


def _whole(nodule: Nodule) -> SolidPart:
    """Take the whole nodule as a part of itself, so that both are reshaped alike."""
    measured = nodule.measurements
    return SolidPart(nodule.outline, measured.long_axis, measured.short_axis, measured.volume_mm3)
