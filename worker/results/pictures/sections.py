"""Axial, coronal and sagittal pictures, turned as radiologists read them whatever the scan's grid."""

from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy import ndimage

from worker.cad.nodule import Nodule
from worker.cad.resample import AIR_HU
from worker.cad.volume import Point, Volume
from worker.results.pictures.canvas import BOLD, INK, Canvas, Colour, Style
from worker.results.placement import RING_MARGIN_MM, ring
from worker.results.text.wording import LUNG_WINDOW_HU, colour

SMALLEST_FIELD_MM = 50
LABEL = Style(17, INK, BOLD)
_AXIS = (0, 0, 0)  # the one shade that shows on both solid tissue and ground glass
_SUBPIXEL_BITS = 4


class Plane(Enum):
    """The patient directions of screen right and screen down, and the letters for left, right and top."""

    AXIAL = (1, 0, 0), (0, 1, 0), "RLA"
    CORONAL = (1, 0, 0), (0, 0, -1), "RLH"
    SAGITTAL = (0, 1, 0), (0, 0, -1), "APH"


@dataclass(frozen=True)
class Section:
    """A square cut through the patient, sampled `steps` times a side and shown `size` pixels a side."""

    center_mm: NDArray[np.float64]
    right: NDArray[np.float64]
    down: NDArray[np.float64]
    step_mm: float
    steps: int
    size: int

    @classmethod
    def through(cls, scan: Volume, index: ArrayLike, plane: Plane, field_mm: float, size: int) -> "Section":
        """Make the section in `plane` through a voxel.

        An axial section is the scan's own slice, tilted or not, because the axes were measured on it.
        """
        right, down = np.array(plane.value[:2], float)
        if plane is Plane.AXIAL:
            normal = _unit(np.cross(scan.affine[:3, 1], scan.affine[:3, 2]))
            right = _unit(right - (right @ normal) * normal)
            down = _unit(down - (down @ normal) * normal - (down @ right) * right)
        step_mm = max(scan.spacing_mm[1:].min(), field_mm / size)
        return cls(scan.to_patient(np.rint(index)), right, down, step_mm, round(field_mm / step_mm) | 1, size)

    @property
    def pixels_per_mm(self) -> float:
        """The scale on the screen."""
        return self.size / (self.steps * self.step_mm)

    def sample(self, volume: Volume, outside: float) -> NDArray[np.float32]:
        """Interpolate a volume on the section, at the screen's size."""
        offsets = (np.arange(self.steps) - self.steps // 2) * self.step_mm
        center, right, down = volume.to_index(self.center_mm + np.array([(0, 0, 0), self.right, self.down]))
        indices = center[:, None, None] + np.multiply.outer(right - center, offsets)[:, None, :]
        indices = indices + np.multiply.outer(down - center, offsets)[:, :, None]
        values = ndimage.map_coordinates(volume.voxels, indices, np.float32, 1, "grid-constant", outside)
        return cv2.resize(values, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def to_screen(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Convert patient positions to pixels on the section."""
        offsets = np.asarray(points_mm) - self.center_mm
        return offsets @ np.array([self.right, self.down]).T * self.pixels_per_mm + (self.size - 1) / 2


def field_for(scan: Volume, nodule: Nodule) -> float:
    """Choose the field of view, in mm, for a nodule's close-ups."""
    return max(SMALLEST_FIELD_MM, 1.8 * (nodule.outline.mask.shape * scan.spacing_mm).max())


def close_up(
    scan: Volume, nodule: Nodule, plane: Plane, size: int, field_mm: float, ink: Colour, caption: str
) -> Image.Image:
    """Draw a nodule with its outline, and on the axial view with its two axes."""
    measured = nodule.measurements
    section = Section.through(scan, _central_voxel(nodule), plane, field_mm, size)
    pixels = grey(section.sample(scan, AIR_HU))
    draw_outline(pixels, section.sample(nodule.outline.on(scan), 0), ink)
    if plane is Plane.AXIAL:
        for axis in measured.long_axis, measured.short_axis:
            _polyline(pixels, section.to_screen([axis.start_mm, axis.end_mm]), _AXIS, 1, closed=False)
    canvas = Canvas(Image.fromarray(pixels))
    label(canvas, caption, plane.value[2])
    scale_bar(canvas, section.pixels_per_mm, 10)
    return canvas.image


def corresponding_view(
    scan: Volume, place_mm: Point, radius_mm: float, size: int, field_mm: float, caption: str
) -> Image.Image:
    """Draw an axial view, with a ring, of the place where the other scan has a nodule."""
    section = Section.through(scan, scan.to_index(place_mm), Plane.AXIAL, field_mm, size)
    canvas = Canvas(Image.fromarray(grey(section.sample(scan, AIR_HU))))
    x, y = section.to_screen(place_mm) + 0.5
    canvas.disc(x, y, (radius_mm + RING_MARGIN_MM) * section.pixels_per_mm, INK, line=1.5)
    label(canvas, caption, Plane.AXIAL.value[2])
    scale_bar(canvas, section.pixels_per_mm, 10)
    return canvas.image


def whole_slice(scan: Volume, nodule: Nodule, caption: str, size: int) -> Image.Image:
    """Draw the slice on which a nodule was measured, with a ring round the nodule."""
    shape = np.array(scan.voxels.shape[1:])
    middle = (nodule.measurements.slice_index, *(shape / 2))
    section = Section.through(scan, middle, Plane.AXIAL, (shape * scan.spacing_mm[1:]).max(), size)
    canvas = Canvas(Image.fromarray(grey(section.sample(scan, AIR_HU))))
    around = ring(scan, nodule)
    x, y = section.to_screen(scan.to_patient((middle[0], around.row, around.column))) + 0.5
    canvas.disc(x, y, max(11, around.radius_mm * section.pixels_per_mm), colour(nodule.number), line=2.5)
    label(canvas, caption, Plane.AXIAL.value[2])
    return canvas.image


def grey(hu: NDArray, window_hu: tuple[int, int] = LUNG_WINDOW_HU) -> NDArray[np.uint8]:
    """Convert HU to RGB pixels, in a window given as (centre, width)."""
    center, width = window_hu
    levels = np.clip((hu - np.float32(center - width / 2)) * np.float32(255 / width), 0, 255)
    return cv2.cvtColor(levels.astype(np.uint8), cv2.COLOR_GRAY2RGB)


def label(canvas: Canvas, caption: str, letters: str) -> None:
    """Draw a caption, and the patient's directions at the left, right and top edges."""
    width, height = canvas.image.size
    canvas.text(10, 24, caption, LABEL, halo=2)
    places = (8, height / 2 + 6, 0), (width - 8, height / 2 + 6, 1), (width / 2, 24, 0.5)
    for letter, (x, y, align) in zip(letters, places, strict=False):
        canvas.text(x, y, letter, LABEL, align, halo=2)


def scale_bar(canvas: Canvas, pixels_per_mm: float, length_mm: int) -> None:
    """Draw a bar of known length in the lower right corner."""
    right, bottom = canvas.image.width - 14, canvas.image.height - 14
    left = round(right - length_mm * pixels_per_mm)
    canvas.draw.rectangle((left - 1, bottom - 4, right, bottom), INK, (0, 0, 0))
    canvas.text(right, bottom - 10, f"{length_mm} mm", Style(15), align=1, halo=2)


def _central_voxel(nodule: Nodule) -> NDArray[np.int_]:
    """The nodule's voxel nearest to the middle of its measured section, so that every view cuts it."""
    corner, slice_index = nodule.outline.corner, nodule.measurements.slice_index
    inside = np.argwhere(nodule.outline.mask[slice_index - corner[0]])
    nearest = inside[np.linalg.norm(inside - inside.mean(axis=0), axis=1).argmin()]
    return np.array([slice_index, *(nearest + corner[1:])])


def draw_outline(pixels: NDArray[np.uint8], share: NDArray[np.float32], ink: Colour) -> None:
    """Draw the smoothed edge of a mask that was sampled at the picture's size."""
    contours, _ = cv2.findContours((share > 0.5).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    for contour in contours:
        smooth = ndimage.gaussian_filter1d(contour[:, 0].astype(float), 3, axis=0, mode="wrap")
        _polyline(pixels, smooth[::2], ink, 2, closed=True)


def _polyline(pixels: NDArray[np.uint8], points: NDArray, ink: Colour, width: int, *, closed: bool) -> None:
    fixed_point = np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(pixels, [fixed_point], closed, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return vector / np.linalg.norm(vector)
