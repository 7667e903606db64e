"""The coarse grid round the lungs on which the anatomy models see a chest, and what they see there."""

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.cad.anatomy.lungs import Lungs
from worker.cad.morphology import bounding_box, disc, per_slice
from worker.cad.resample import bounds_mm, downsample_by_two, onto
from worker.cad.volume import Volume

SHAPE = (64, 48, 64)
FINEST_MM = 5.0
USUAL_HEIGHT_MM = 270  # of the lungs; places those that the images cut off
MARGIN_MM = 40  # round the grid, which moves when fluid turns out to fill a base
VESSEL_RADIUS = 2  # voxels of the lung mask; closing by it fills all vessels but the hilum's
BONE_HU = 200
ENHANCEMENT_HU = 300
WINDOWS_HU = ((-1000, 0), (-110, 10), (0, ENHANCEMENT_HU))  # part tissue from air, fat, and contrast or bone

AIR, AIRWAY, UNSEEN, DENSITY, TISSUE, ENHANCEMENT = range(6)
"""The channels, each from 0 to 1."""
SHAPE_CHANNELS, CHANNELS = 3, 6  # the shape model sees the first three


def spacing_for(extent_mm: NDArray) -> float:
    """Return the spacing at which lungs of a (z, y, x) extent fit the grid."""
    return max(FINEST_MM, float(np.max(extent_mm / (np.array(SHAPE) - 3))))


def grid_round(bounds: NDArray) -> Volume:
    """Return the grid that is centred on lungs within (2, 3) bounds in patient mm."""
    spacing_mm = spacing_for(np.ptp(bounds, axis=0)[::-1])
    origin = bounds.mean(axis=0) - spacing_mm * (np.array(SHAPE[::-1]) - 1) / 2
    return Volume.upright(np.zeros(SHAPE, np.bool_), origin, spacing_mm)


def expected_bounds(lungs: Lungs) -> NDArray:
    """Estimate the bounds of both whole lungs, though one may be airless or the images may cut them off."""
    aerated = lungs.aerated & lungs.imaged
    box = bounding_box(aerated if aerated.any() else lungs.aerated)
    bounds = bounds_mm(lungs.labels.crop(box))
    if (bone := (lungs.hu[box[0]] > BONE_HU).sum(axis=(0, 1))).any():
        spine = lungs.labels.to_patient([0, 0, np.searchsorted(bone.cumsum(), bone.sum() / 2)])[0]
        near, far = np.sort([spine - bounds[0, 0], bounds[1, 0] - spine])
        if near < far / 2:
            bounds[:, 0] = spine - far, spine + far
    missing_mm = max(0, USUAL_HEIGHT_MM - np.ptp(bounds[:, 2]))
    areas = aerated[box].sum(axis=(1, 2))
    cut = areas[[0, -1]] > 0.15 * areas.max()
    bounds[:, 2] += missing_mm * np.array([-1, 1]) * cut / max(1, cut.sum())
    return bounds


def box_round(lungs: Lungs, grid: Volume) -> tuple[slice, ...]:
    """Return the part of the lungs' own grid that lies within `MARGIN_MM` of `grid`."""
    low, high = lungs.labels.to_index(bounds_mm(grid) + np.array([[-MARGIN_MM], [MARGIN_MM]])).astype(int)
    return tuple(map(slice, np.maximum(low, 0), high))


def channels(lungs: Lungs, box: tuple[slice, ...]) -> list[Volume]:
    """Return the channels at 4 mm. Each is windowed first, so that a thin plane of fat still shows."""
    slices = bounding_box(lungs.aerated)[0]
    airway = np.zeros_like(lungs.airway)
    airway[slices] = lungs.airway[slices]  # the masks that are learned from end with the lungs
    hu, seen, affine = lungs.hu[box], lungs.imaged[box], lungs.labels.crop(box).affine

    def coarse(voxels: NDArray, top: int = 1) -> Volume:
        halved = downsample_by_two(Volume(voxels, affine))
        return Volume(halved.voxels / top, halved.affine)

    air = per_slice(lungs.aerated[box], lambda p: cv2.morphologyEx(p, cv2.MORPH_CLOSE, disc(VESSEL_RADIUS)))
    masks = (air & seen, airway[box] & seen, ~seen)
    windows = [coarse((hu.clip(low, high) - low) * seen, high - low) for low, high in WINDOWS_HU]
    return [*map(coarse, masks), *windows]


def sampled(volumes: list[Volume], grid: Volume) -> NDArray:
    """Return the channels on a grid, as the models' input."""
    given = np.array([onto(volume, grid, index == UNSEEN).voxels for index, volume in enumerate(volumes)])
    given[AIR] = sharpened(given[AIR])
    return given


def sharpened(air: NDArray) -> NDArray:
    """Steepen the lungs' edge, which resampling has blurred, to that of the masks that are learned from."""
    return np.clip((air - 0.5) / 0.65 + 0.5, 0, 1)
