"""The CT pictures of one nodule or opacity, with its outline."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from worker.cad.nodule import Nodule, Opacity
from worker.cad.resample import AIR_HU
from worker.cad.volume import Point, Volume
from worker.results.pictures.canvas import INK, Canvas, Colour, Style
from worker.results.pictures.sections import Plane, Section, draw_line, draw_outline, grey, label, scale_bar
from worker.results.placement import LUNG_WINDOW_HU, RING_MARGIN_MM, central_pixel, opacity_focus_mm, ring
from worker.results.text.lesions import OPACITY_COLOUR, colour, is_possible

SMALLEST_FIELD_MM = 50
SOLID_PART_COLOUR = (214, 0, 60)  # dark enough to show on white tissue, and no nodule's own colour
_AXIS = (0, 0, 0)  # the one shade that shows on both solid tissue and ground glass


def field_for(scan: Volume, nodule: Nodule) -> float:
    """Choose the field of view, in mm, for a nodule's close-ups."""
    return max(SMALLEST_FIELD_MM, 1.8 * (nodule.outline.mask.shape * scan.spacing_mm).max())


def close_up(
    scan: Volume,
    nodule: Nodule,
    plane: Plane,
    size: int,
    field_mm: float,
    ink: Colour,
    caption: str,
    window_hu: tuple[int, int] = LUNG_WINDOW_HU,
) -> Image.Image:
    """Draw a nodule with its outline and its solid part's, and on the axial lung view with its two axes."""
    measured, solid_part = nodule.measurements, nodule.character.solid_part
    if nodule.confirmation and "texture" in nodule.confirmation.corrected:
        solid_part = None  # the reader gave its size, but not its place
    section = Section.through(scan, _view_center(nodule, plane), plane, field_mm, size)
    pixels = grey(section.sample(scan, AIR_HU), window_hu)
    if solid_part:
        draw_outline(pixels, section.sample(solid_part.outline.on(scan), 0), SOLID_PART_COLOUR)
    draw_outline(pixels, section.sample(nodule.outline.on(scan), 0), ink, dashed=is_possible(nodule))
    if plane is Plane.AXIAL and window_hu == LUNG_WINDOW_HU:
        for axis in measured.long_axis, measured.short_axis:
            draw_line(pixels, section.to_screen([axis.start_mm, axis.end_mm]), _AXIS, 1)
    canvas = Canvas(Image.fromarray(pixels))
    label(canvas, caption, plane.value[2])
    scale_bar(canvas, section.pixels_per_mm, 10)
    if solid_part:
        canvas.draw.rectangle((10, size - 22, 28, size - 18), SOLID_PART_COLOUR)
        canvas.text(34, size - 14, "Solid part", Style(15), halo=2)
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


def whole_slice(
    scan: Volume, nodule: Nodule, caption: str, size: int, window_hu: tuple[int, int] = LUNG_WINDOW_HU
) -> Image.Image:
    """Draw the slice on which a nodule was measured, with a ring round the nodule."""
    slice_index = nodule.measurements.slice_index
    section = _whole_section(scan, (slice_index, 0, 0), Plane.AXIAL, size)
    canvas = Canvas(Image.fromarray(grey(section.sample(scan, AIR_HU), window_hu)))
    around = ring(scan, nodule)
    x, y = section.to_screen(scan.to_patient((slice_index, around.row, around.column))) + 0.5
    radius = max(11, around.radius_mm * section.pixels_per_mm)
    canvas.disc(x, y, radius, colour(nodule.number), line=2.5, dashed=is_possible(nodule))
    label(canvas, caption, Plane.AXIAL.value[2])
    return canvas.image


def opacity_view(
    scan: Volume, opacity: Opacity, size: int, plane: Plane, caption: str, window_hu: tuple[int, int]
) -> Image.Image:
    """Draw the whole chest in one plane through an opacity, with its approximate outline."""
    section = _whole_section(scan, scan.to_index(opacity_focus_mm(opacity)), plane, size)
    pixels = grey(section.sample(scan, AIR_HU), window_hu)
    draw_outline(pixels, section.sample(opacity.extent, 0), OPACITY_COLOUR, width=1)
    canvas = Canvas(Image.fromarray(pixels))
    label(canvas, caption, plane.value[2])
    scale_bar(canvas, section.pixels_per_mm, 50)
    return canvas.image


def _whole_section(scan: Volume, index: ArrayLike, plane: Plane, size: int) -> Section:
    """Make a section through `index` that is as wide as the images. A long scan is cut above and below."""
    shape = np.array(scan.voxels.shape)
    field_mm = (shape * scan.spacing_mm)[1:].max()
    section = Section.through(scan, np.clip(index, 0, shape - 1), plane, field_mm, size)
    to_middle = scan.to_patient((shape - 1) / 2) - section.center_mm
    right, down = to_middle @ section.right, to_middle @ section.down
    if plane is not Plane.AXIAL:
        down = np.clip(down, -field_mm / 3, field_mm / 3)
    return replace(section, center_mm=section.center_mm + right * section.right + down * section.down)


def _view_center(nodule: Nodule, plane: Plane) -> NDArray[np.int_]:
    """Find a voxel near the middle of the measured section or, off the axial plane, of any solid part."""
    outline, slice_index = nodule.outline, nodule.measurements.slice_index
    if nodule.character.solid_part and plane is not Plane.AXIAL:
        outline = nodule.character.solid_part.outline
        slice_index = outline.corner[0] + int(outline.mask.sum(axis=(1, 2)).argmax())
    nearest = central_pixel(outline.mask[slice_index - outline.corner[0]])
    return np.array([slice_index, *(nearest + outline.corner[1:])])
