"""Axial, coronal and sagittal pictures, turned as radiologists read them whatever the scan's grid."""

from dataclasses import dataclass
from enum import Enum

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from worker.cad.volume import Volume
from worker.results.pictures.canvas import BOLD, INK, Canvas, Colour, Style
from worker.results.placement import LUNG_WINDOW_HU

LABEL = Style(17, INK, BOLD)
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


def draw_outline(
    pixels: NDArray[np.uint8], share: NDArray[np.float32], ink: Colour, width: int = 2, dashed: bool = False
) -> None:
    """Draw the smoothed edge of a mask that was sampled at the picture's size."""
    contours, _ = cv2.findContours((share > 0.5).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    for contour in contours:
        smooth = ndimage.gaussian_filter1d(contour[:, 0].astype(float), 3, axis=0, mode="wrap")[::2]
        closed = np.vstack([smooth, smooth[:1]])
        for piece in np.array_split(closed, 2 * max(3, len(closed) // 8))[::2] if dashed else [closed]:
            draw_line(pixels, piece, ink, width)


def draw_line(pixels: NDArray[np.uint8], points: NDArray, ink: Colour, width: int) -> None:
    """Draw a smooth line through (x, y) points."""
    fixed_point = np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(pixels, [fixed_point], False, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def _unit(vector: NDArray[np.float64]) -> NDArray[np.float64]:
    return vector / np.linalg.norm(vector)
