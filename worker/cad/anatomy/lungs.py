"""Lung segmentation on a 2 mm grid: left and right apart, without trachea, table or bowel gas."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from worker.cad.morphology import IN_PLANE, bounding_box, closed, dilated, disc, eroded, per_slice
from worker.cad.nodule import Side
from worker.cad.resample import onto, upright
from worker.cad.volume import Volume

GRID_MM = 2.0
VOXEL_ML = GRID_MM**3 / 1000
RIGHT, LEFT = 1, 2
LABELS = {Side.RIGHT: RIGHT, Side.LEFT: LEFT}

AERATED_HU = -400  # halfway between lung and soft tissue; ground glass stays inside
LUMEN_HU = -850  # below any airway wall, however thin
AIRWAY_AREA_MM2 = (30, 1200)  # from a main bronchus seen end on to the carina seen lengthwise
MIN_LUNG_ML = 15  # deep inside; the base of one lung on an abdominal scan
MIN_VESSEL_CONTRAST_HU = (
    150  # 99th percentile over median, deep inside; measured: gas under 50, lung over 200
)
GAS_HU = -930
GAS_SPREAD_HU = 40  # 90th percentile over median
THIN_WALL_HU = -650  # a trachea's wall or a diaphragm, with air on both sides
MAX_GAS_POCKET_ML = 800
CLOSING_MM = 16  # takes back a nodule of 30 mm that sits on the pleura
SEARCH_MARGIN_MM = 6
CUT_AT_END_MM2 = 1000  # less is the tip of a costophrenic recess, which routine scans leave out
CUT_IN_PLANE_MM2 = 1500
USUAL_AIR_RATIO = (0.62, 1.25)  # left over right; holds 95 % of the train split's masks


class NoLungsError(Exception):
    """The images show no lung."""


@dataclass(frozen=True, eq=False)
class Lungs:
    """The segmented lungs of one scan, with every array on the grid of `labels`.

    `labels` hold 0, `RIGHT` or `LEFT` and include vessels and nodules; `aerated` is their air-filled part.
    `divide` gives, per slice and row, the column that parts right from left. `cut_off` names where the
    lungs leave the images. `field` is where there are images; None means on the whole grid.
    """

    labels: Volume
    hu: NDArray[np.int16]
    aerated: NDArray[np.bool_]
    airway: NDArray[np.bool_]
    divide: NDArray[np.int_]
    cut_off: tuple[str, ...]
    field: NDArray[np.bool_] | None = None

    @property
    def imaged(self) -> NDArray[np.bool_]:
        """Whether the images show each voxel."""
        return np.ones_like(self.aerated) if self.field is None else self.field

    @property
    def has_gap(self) -> bool:
        """Whether images are missing between the top and the bottom of the lungs."""
        return not self.imaged[bounding_box(self.aerated)[0]].any(axis=(1, 2)).all()

    def without_slices(self, scan: Volume, blank: NDArray[np.bool_]) -> "Lungs":
        """Take the scan's `blank` slices, which only fill a gap, out of the field."""
        if not blank.any():
            return self
        gap = Volume(np.broadcast_to(blank[:, None, None] * np.uint8(255), scan.voxels.shape), scan.affine)
        return replace(self, field=self.imaged & (onto(gap, self.labels, 0).voxels == 0))

    def search_parts(self) -> list[Volume]:
        """Return, per lung, where a nodule's centre may lie: the lung and a margin round it."""
        steps = round(SEARCH_MARGIN_MM / GRID_MM)
        lungs = (Volume(self.labels.voxels == label, self.labels.affine) for label in (RIGHT, LEFT))
        boxed = (lung.crop(bounding_box(lung.voxels, steps)) for lung in lungs if lung.voxels.any())
        return [Volume(dilated(lung.voxels, steps), lung.affine) for lung in boxed]

    def is_right(self, points_mm: ArrayLike) -> NDArray[np.bool_]:
        """Tell whether (..., 3) positions, in a lung or not, lie right of the mediastinum."""
        index = self.labels.to_index(points_mm)
        place = np.clip(np.rint(index[..., :2]).astype(int), 0, np.array(self.divide.shape) - 1)
        return index[..., 2] < self.divide[place[..., 0], place[..., 1]]

    def aerated_ml(self, side: Side) -> float:
        """Return the volume of one lung's air-filled part."""
        count = np.count_nonzero(self.aerated & (self.labels.voxels == LABELS[side]))
        return count * VOXEL_ML

    @cached_property
    def shrunken_side(self) -> Side | None:
        """The lung that holds unusually little air beside the other, if both were imaged whole."""
        left_ml, right_ml = self.aerated_ml(Side.LEFT), self.aerated_ml(Side.RIGHT)
        low, high = USUAL_AIR_RATIO
        if self.cut_off or low * right_ml <= left_ml <= high * right_ml:
            return None
        return Side.LEFT if left_ml < right_ml else Side.RIGHT


def segment_lungs(scan: Volume) -> Lungs:
    """Segment the lungs and the central airways by threshold and morphology, or raise `NoLungsError`."""
    coarse = upright(scan, GRID_MM, smooth=True)
    hu = coarse.voxels
    field = _field_of_view(scan, coarse)
    air, body = _air_in_body(hu, field)
    if not air.any():
        raise NoLungsError("the images show no lung")
    midline = np.average(np.arange(hu.shape[2]), weights=air.sum(axis=(1, 2)) @ body.sum(axis=1))
    airway = _airway(hu, air, midline)
    box = bounding_box(air, 4)
    inner = air[box] & ~dilated(airway[box], 2)
    aerated = np.zeros_like(air)
    aerated[box] = _lung_air(hu[box], inner & ~_digestive_gas(hu[box], inner), body[box])
    if not aerated.any():
        raise NoLungsError("the images show no lung")

    divide = _junction_line(hu, aerated, midline)
    right = np.arange(hu.shape[2]) < divide[:, :, None]
    labels = np.zeros(hu.shape, np.uint8)
    for label, half in ((RIGHT, right), (LEFT, ~right)):
        labels[closed(aerated & half, round(CLOSING_MM / GRID_MM)) & half & ~airway] = label
    return Lungs(Volume(labels, coarse.affine), hu, aerated, airway, divide, _cut_off(aerated, field), field)


def _field_of_view(scan: Volume, grid: Volume) -> NDArray[np.bool_]:
    """Find where the scanner reconstructed anything: not the constant padding round the circle."""
    sample = scan.voxels[:: max(1, len(scan.voxels) // 8)]
    varies = (sample != sample[0]).any(axis=0) | (sample[0] != sample[0, 0, 0])
    plane = np.zeros(varies.shape, np.uint8)
    if varies.any():
        cv2.fillConvexPoly(plane, _convex_hull(varies), 255)
    inside = onto(Volume(np.broadcast_to(plane, scan.voxels.shape), scan.affine), grid, 0).voxels
    return per_slice(inside > 250, lambda p: cv2.erode(p, disc(1), borderValue=0))


def _convex_hull(plane: NDArray[np.bool_]) -> NDArray:
    edges, _ = cv2.findContours(plane.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.convexHull(np.concatenate(edges))


def _air_in_body(hu: NDArray, field: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Find the air within the body, and the body's convex hull.

    A pocket counts if it lies mostly within the hull, or partly and is as dense as lung.
    Filling the body's holes would lose a lung that a small field of view lays open.
    """
    air = (hu < AERATED_HU) & field
    body = np.zeros(hu.shape, np.uint8)
    for z, tissue in enumerate((hu >= AERATED_HU).view(np.uint8)):
        thick = cv2.morphologyEx(tissue, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))  # drops the table
        count, parts = cv2.connectedComponents(thick, connectivity=4)
        if count > 1:
            area = np.bincount(parts[thick.view(np.bool_)])
            cv2.fillConvexPoly(body[z], _convex_hull((area >= 0.2 * area.max()).take(parts)), 1)
        count, pockets = cv2.connectedComponents(air[z].view(np.uint8), connectivity=4)
        pockets = pockets[air[z]].astype(np.intp)
        area = np.maximum(np.bincount(pockets, minlength=count), 1)
        inside, mean_hu = (np.bincount(pockets, each[z][air[z]], count) / area for each in (body, hu))
        air[z][air[z]] = (inside > np.where(mean_hu > GAS_HU, 0.1, 0.6))[pockets]
    return air, body.view(np.bool_)


def _airway(hu: NDArray, air: NDArray, midline: float) -> NDArray[np.bool_]:
    """Find trachea and main bronchi: the tallest run of small, dark, walled sections near the midline."""
    band = np.s_[:, :, max(0, round(midline - 50 / GRID_MM)) : round(midline + 50 / GRID_MM)]
    lumen = (hu[band] < LUMEN_HU) & air[band]
    sections, count = ndimage.label(lumen, IN_PLANE)
    rim = lumen & ~per_slice(lumen, lambda p: cv2.erode(p, disc(1)))
    walled = per_slice(hu[band] > THIN_WALL_HU, lambda p: cv2.dilate(p, disc(2)))
    area, rim_length, wall_length = (
        np.bincount(sections[part], minlength=count + 1) for part in (lumen, rim, rim & walled)
    )
    area_mm2 = area * GRID_MM**2
    fits = (area_mm2 >= AIRWAY_AREA_MM2[0]) & (area_mm2 <= AIRWAY_AREA_MM2[1])
    tubes, count = ndimage.label((fits & (wall_length > 0.8 * rim_length))[sections])
    airway = np.zeros_like(air)
    if count:
        middle = np.average(np.arange(len(air)), weights=air.sum(axis=(1, 2)))
        spans = [box[0] for box in ndimage.find_objects(tubes)]
        heights = np.array([(span.stop - span.start) * (span.stop > middle) for span in spans])
        tallest = np.argmax(heights * np.bincount(tubes.ravel())[1:])
        if heights[tallest] * GRID_MM >= 20:
            airway[band] = tubes == tallest + 1
    return dilated(airway, 1) & air


def _digestive_gas(hu: NDArray, air: NDArray) -> NDArray[np.bool_]:
    """Find gas in stomach, bowel and throat: walled pockets of featureless air. A bulla has no wall."""
    cores, _ = ndimage.label(eroded(air & (hu < LUMEN_HU), 1))
    gas = np.zeros_like(air)
    for box, core in _components(cores, 0.3, MAX_GAS_POCKET_ML, margin=4):
        median, bright = np.percentile(hu[box][core], [50, 90])
        if median < GAS_HU and bright - median < GAS_SPREAD_HU:
            pocket = dilated(core, 1)
            rim = pocket & ~eroded(pocket, 1)
            if dilated(hu[box] > THIN_WALL_HU, 3)[rim].mean() > 0.9:
                gas[box] |= dilated(pocket, 2)
    return gas


def _lung_air(hu: NDArray, air: NDArray, body: NDArray) -> NDArray[np.bool_]:
    """Select the lungs' air: the largest pocket that has vessels in it, and those that lie level with it.

    A mattress can be as dense and as streaky as lung, but lies far less within the `body`.
    """
    cores, _ = ndimage.label(eroded(per_slice(air, _despeckled), 2))
    lung, other = np.zeros_like(air), np.zeros_like(air)
    main_slices, main_size, main_within = slice(0), 0, 0.0
    for box, core in _components(cores, 0.5, np.inf):
        size, deep = int(core.sum()), hu[box][eroded(core, 2)]
        is_lung = len(deep) > 0.2 * size and np.ptp(np.percentile(deep, [50, 99])) > MIN_VESSEL_CONTRAST_HU
        within = body[box][core].mean()
        if main_size:
            height = main_slices.stop - main_slices.start
            level = box[0].stop > main_slices.start + height / 2 and box[0].start < main_slices.stop
            is_lung = is_lung and (level or size > 0.1 * main_size) and within >= main_within / 2
        elif is_lung := is_lung and len(deep) * VOXEL_ML > MIN_LUNG_ML:
            main_slices, main_size, main_within = box[0], size, within
        if is_lung or size * VOXEL_ML > 3:
            (lung if is_lung else other)[box] |= core
    # Both grow back through the air until they meet; the lung goes on into its thin recesses.
    for step in range(12):
        lung = dilated(lung, 1) & air & ~other
        if step < 4:
            other = dilated(other, 1) & air & ~lung
    return lung


def _components(
    labels: NDArray, min_ml: float, max_ml: float, margin: int = 0
) -> Iterator[tuple[tuple[slice, ...], NDArray[np.bool_]]]:
    """Yield each connected component within a range of volumes, largest first, as a box and a mask in it."""
    volumes_ml = np.bincount(labels[labels > 0], minlength=1) * VOXEL_ML
    boxes = ndimage.find_objects(labels)
    for label in np.argsort(-volumes_ml):
        if min_ml <= volumes_ml[label] <= max_ml:
            box = tuple(slice(max(0, s.start - margin), s.stop + margin) for s in boxes[label - 1])
            yield box, labels[box] == label


def _despeckled(plane: NDArray) -> NDArray:
    return cv2.morphologyEx(plane, cv2.MORPH_OPEN, disc(1)) | cv2.medianBlur(plane, 5)


def _junction_line(hu: NDArray, aerated: NDArray, midline: float) -> NDArray[np.int_]:
    """Find each slice's junction line: the front-to-back path that crosses the least and densest lung."""
    reach = round(70 / GRID_MM)
    columns = np.arange(max(0, round(midline) - reach), min(hu.shape[2], round(midline) + reach))
    cost = np.where(aerated[:, :, columns], (AERATED_HU + 100 - hu[:, :, columns]) / 100, 0)
    cost = ndimage.uniform_filter1d(cost.astype(np.float32), 3, axis=0)
    cost += 0.2 * np.abs(columns - midline) / reach
    for row in range(1, cost.shape[1]):
        cost[:, row] += ndimage.minimum_filter1d(cost[:, row - 1], 5, axis=1)
    path = np.empty(cost.shape[:2], int)
    path[:, -1] = cost[:, -1].argmin(axis=1)
    slices = np.arange(len(cost))
    for row in range(cost.shape[1] - 2, -1, -1):
        options = np.clip(path[:, row + 1, None] + np.arange(-2, 3), 0, len(columns) - 1)
        path[:, row] = options[slices, cost[slices[:, None], row, options].argmin(axis=1)]
    return columns[path]


def _cut_off(aerated: NDArray, field: NDArray) -> tuple[str, ...]:
    """Name where the lungs leave the images: "top", "bottom" or "side"."""
    # Looking past the field rather than at the first slice also finds the slanted ends of a tilted stack.
    beyond = np.pad(~field, 1, constant_values=True)
    faces = {
        "top": (beyond[2:, 1:-1, 1:-1], CUT_AT_END_MM2),
        "bottom": (beyond[:-2, 1:-1, 1:-1], CUT_AT_END_MM2),
        "side": (per_slice(beyond, lambda p: cv2.dilate(p, disc(1)))[1:-1, 1:-1, 1:-1], CUT_IN_PLANE_MM2),
    }
    return tuple(
        name for name, (face, limit) in faces.items() if np.count_nonzero(aerated & face) * GRID_MM**2 > limit
    )
