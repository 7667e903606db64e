"""Both lungs from the front, as a maximum intensity projection with a numbered ring for each nodule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from worker.cad.anatomy.lungs import Lungs
from worker.cad.morphology import bounding_box, eroded
from worker.cad.nodule import Nodule, Opacity
from worker.cad.resample import AIR_HU, bounds_mm, onto, upright
from worker.cad.volume import Volume
from worker.intake.scan import Scan
from worker.results.findings import Findings
from worker.results.pictures.canvas import AMBER, BOLD, INK, PAPER, Canvas, Style
from worker.results.pictures.sections import draw_outline, grey, label
from worker.results.placement import opacity_points_mm
from worker.results.text.lesions import OPACITY_COLOUR, colour, is_possible

GRID_MM = 1.25
MARGIN_MM = 22
MIP_WINDOW_HU = (-230, 1500)
LUNG_HU = -860
BADGE = 15
MOST_SMALL = 10


@dataclass(frozen=True)
class FrontalView:
    """The square picture of the chest from the front: the patient's right is on the left, the head on top."""

    center_mm: NDArray[np.float64]
    pixels_per_mm: float
    size: int

    @classmethod
    def of(cls, lungs: Lungs, size: int) -> "FrontalView":
        """Frame both lungs in a square of `size` pixels."""
        low, high = lung_bounds_mm(lungs)
        return cls((low + high) / 2, size / ((high - low)[[0, 2]].max() + 2 * MARGIN_MM), size)

    def to_screen(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert patient positions to pixels."""
        offsets = (np.asarray(points_mm) - self.center_mm)[..., [0, 2]] * (1, -1)
        return offsets * self.pixels_per_mm + self.size / 2

    def show(self, projection: NDArray, grid: Volume, outside: float = 0) -> NDArray[np.float32]:
        """Warp an upright grid's projection along y, indexed (slice, column), onto the screen."""
        corner, right, up = self.to_screen(grid.to_patient([(0, 0, 0), (0, 0, 1), (1, 0, 0)])) - 0.5
        matrix = np.column_stack([right - corner, up - corner, corner])
        shape = (self.size, self.size)
        return cv2.warpAffine(
            projection.astype(np.float32), matrix, shape, flags=cv2.INTER_CUBIC, borderValue=outside
        )

    def radiograph(self, lungs: Lungs) -> NDArray[np.float32]:
        """Make a dim likeness of a chest film, 0 to 1, to give the lungs their surroundings."""
        film = (lungs.hu.clip(AIR_HU, None).mean(axis=1, dtype=np.float32) - AIR_HU) / 1000
        return self.show(film / max(np.quantile(film, 0.99), 1e-3), lungs.labels).clip(0, 1)


def lung_bounds_mm(lungs: Lungs) -> NDArray[np.float64]:
    """Return the lowest and the highest corner of the box round both lungs."""
    return bounds_mm(lungs.labels.crop(bounding_box(lungs.labels.voxels > 0)))


def overview(scan: Scan, lungs: Lungs, findings: Findings | None, size: int) -> Image.Image:
    """Draw both lungs from the front, with any findings marked."""
    nodules = marked_nodules(findings) if findings else []
    frontal = FrontalView.of(lungs, size)
    shadow = cv2.GaussianBlur((lungs.labels.voxels > 0).any(axis=1).astype(np.float32), (0, 0), 0.9)
    inside = (4 * frontal.show(shadow, lungs.labels) - 1.5).clip(0, 1)
    image = _projection(scan.volume, lungs, nodules)
    inside = np.maximum(inside, frontal.show(image.voxels[:, 0] > AIR_HU, image).clip(0, 1))
    vessels = grey(frontal.show(image.voxels[:, 0].clip(LUNG_HU), image, LUNG_HU), MIP_WINDOW_HU)
    body = cv2.merge([cv2.convertScaleAbs(frontal.radiograph(lungs), alpha=tint) for tint in (62, 72, 90)])
    canvas = Canvas(Image.fromarray(cv2.blendLinear(vessels, body, inside, 1 - inside)))
    _cover_gaps(canvas, frontal, scan)
    if findings:
        mark_opacities(canvas, frontal, findings.lettered_opacities)
    mark_nodules(canvas, frontal, nodules)
    label(canvas, "Coronal MIP", "")
    for letter, x, align in ("R", 12, 0), ("L", size - 12, 1):
        canvas.text(x, 76, letter, Style(34, INK, BOLD), align, halo=2)
    return canvas.image


def marked_nodules(findings: Findings) -> list[Nodule]:
    """Choose the nodules that get a ring: those with a page, and the first of the small ones."""
    return [*findings.pictured_nodules, *findings.small_nodules[:MOST_SMALL]]


def mark_opacities(canvas: Canvas, frontal: FrontalView, opacities: Mapping[str, Opacity]) -> None:
    """Tint and outline the shadow of each opacity, and put its letter there."""
    for opacity in opacities.values():
        shadow = np.zeros((frontal.size, frontal.size), np.float32)
        columns, rows = frontal.to_screen(opacity_points_mm(opacity)).astype(int).clip(0, frontal.size - 1).T
        shadow[rows, columns] = 1
        voxel = int(opacity.extent.spacing_mm.max() * frontal.pixels_per_mm) + 2
        shadow = cv2.GaussianBlur(cv2.dilate(shadow, np.ones((voxel, voxel), np.uint8)), (0, 0), voxel / 2)
        canvas.image.paste(OPACITY_COLOUR, mask=Image.fromarray((shadow > 0.5) * np.uint8(56)))
        pixels = np.array(canvas.image)
        draw_outline(pixels, shadow, OPACITY_COLOUR)
        canvas.image.paste(Image.fromarray(pixels))
    for letter, opacity in opacities.items():
        x, y = frontal.to_screen(opacity.center_mm).clip(BADGE, frontal.size - BADGE)
        canvas.square_badge(x, y, BADGE - 2, letter, OPACITY_COLOUR)


def mark_nodules(canvas: Canvas, frontal: FrontalView, nodules: Sequence[Nodule]) -> None:
    """Draw a numbered ring round each nodule. A number goes as far as can be from other rings and numbers."""
    rings = [
        (*frontal.to_screen(each.measurements.center_mm), max(10, _reach_mm(each) * frontal.pixels_per_mm))
        for each in nodules
    ]
    taken = list(rings)
    turns = np.arange(16) * np.pi / 8 - np.pi / 4
    badges = []
    for nodule, (x, y, radius) in zip(nodules, rings, strict=True):
        outward = (1 if x > frontal.size / 2 else -1, 1)
        directions = np.tile(np.column_stack([np.cos(turns), np.sin(turns)]) * outward, (3, 1))
        places = (x, y) + directions * (radius + BADGE + np.repeat([6, 28, 50], len(turns)))[:, None]
        others = np.array(taken)
        room = (np.linalg.norm(places[:, None] - others[:, :2], axis=2) - others[:, 2]).min(axis=1)
        room = np.minimum(room, np.minimum(places, frontal.size - places).min(axis=1))
        best = np.minimum(room, BADGE + 4).argmax()
        taken.append((*places[best], BADGE))
        badges.append((nodule, (x, y) + directions[best] * (radius - 1), places[best]))
        canvas.disc(x, y, radius + 1.25, PAPER, line=5)
    for (nodule, edge, place), (x, y, radius) in reversed(list(zip(badges, rings, strict=True))):
        canvas.disc(x, y, radius, colour(nodule.number), line=2.5, dashed=is_possible(nodule))
        canvas.draw.line((*edge, *place), colour(nodule.number), 2)
    for nodule, _, (x, y) in badges:
        canvas.disc(x, y, BADGE + 1.5, PAPER)
        canvas.badge(x, y, BADGE, nodule.number, colour(nodule.number), is_possible(nodule))


def _cover_gaps(canvas: Canvas, frontal: FrontalView, scan: Scan) -> None:
    """Black out each gap in the images, as what fills it would pass for clear lung."""
    _, row, column = scan.volume.to_index(frontal.center_mm)
    for gap in np.flatnonzero(np.diff(scan.blank, prepend=False, append=False)).reshape(-1, 2):
        ends = scan.volume.to_patient([(index - 0.5, row, column) for index in gap])
        top, bottom = np.sort(frontal.to_screen(ends)[:, 1])
        canvas.draw.rectangle((-1, top, frontal.size, bottom), PAPER, AMBER)
        if bottom - top > 18:
            canvas.text(frontal.size / 2, (top + bottom) / 2 + 6, "No images", Style(16, AMBER, BOLD), 0.5)


def _reach_mm(nodule: Nodule) -> float:
    return 0.6 * nodule.measurements.long_axis.length_mm + 3


def _projection(scan: Volume, lungs: Lungs, nodules: Sequence[Nodule]) -> Volume:
    """Find the brightest voxel on each ray through the lungs, as a volume one row deep.

    The lungs' rim is left out, as chest wall would outshine everything; nodules that lie there are put back.
    """
    image = upright(scan, GRID_MM, lung_bounds_mm(lungs))
    core = Volume(eroded(lungs.labels.voxels > 0, 2).view(np.uint8) * np.uint8(2), lungs.labels.affine)
    shown = onto(core, image, 0).voxels > 1
    for nodule in nodules:
        outline = nodule.outline.on(scan)
        low, high = np.sort(image.to_index(bounds_mm(outline)), axis=0)
        box = tuple(slice(max(0, int(a)), max(0, int(b) + 2)) for a, b in zip(low, high, strict=True))
        if shown[box].size:
            shown[box] |= onto(outline, image.crop(box), 0).voxels > 0.5
    np.putmask(image.voxels, ~shown, AIR_HU)
    return Volume(image.voxels.max(axis=1, keepdims=True), image.affine)
