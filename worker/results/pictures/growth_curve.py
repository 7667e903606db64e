"""A nodule's mean diameter in each scan, against time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from worker.cad.nodule import Nodule, Size, Texture
from worker.results.pictures.canvas import BOLD, INK, MUTED, PANEL, RULE, Canvas, Colour, Style
from worker.results.text.lesions import colour

_SCALE = 2  # drawn larger and then reduced, which smooths the lines
_MARGIN, _TOP, _BOTTOM = 34, 66, 48


class _Visit(NamedTuple):
    days_ago: int
    date: str
    size: Size | None
    is_comparable: bool = True


def growth_curve(nodule: Nodule, side: int) -> Image.Image | None:
    """Draw the curve on a square, or return None if no earlier scan has a known interval.

    The axis starts at zero, so that measurement error does not look like growth. A hollow point was measured
    by other weights, or is a scan that did not show the nodule.
    """
    visits = [
        _Visit(each.days, str(each.day or ""), each.size, each.same_models)
        for each in nodule.observations
        if each.days
    ]
    if not visits:
        return None
    visits.append(_Visit(0, "Now", nodule.size))
    diameters_mm = np.array([each.size.mean_diameter_mm if each.size else 0 for each in visits])
    days = np.array([each.days_ago for each in visits])
    xs = side - _MARGIN - days / days.max() * (side - 2 * _MARGIN)
    base, pixels_per_mm = side - _BOTTOM, (side - _TOP - _BOTTOM) / diameters_mm.max()
    ys = base - diameters_mm * pixels_per_mm
    curves: list[tuple[NDArray, Colour]] = [(ys, colour(nodule.number))]
    if is_part_solid := nodule.size.texture is Texture.PART_SOLID:
        solid_mm = np.array([each.size.solid_mean_diameter_mm if each.size else 0 for each in visits])
        curves.insert(0, (base - solid_mm * pixels_per_mm, INK))

    large = Canvas(Image.new("RGB", (side * _SCALE,) * 2, PANEL))
    large.draw.line((12 * _SCALE, base * _SCALE, (side - 12) * _SCALE, base * _SCALE), MUTED, _SCALE)
    for x, y in zip(xs * _SCALE, ys * _SCALE, strict=True):
        large.draw.line((x, y, x, base * _SCALE), RULE, _SCALE)
    for heights, ink in curves:
        large.draw.line((np.column_stack([xs, heights]) * _SCALE).ravel().tolist(), ink, 2 * _SCALE)
    canvas = Canvas(large.image.reduce(_SCALE))
    end = canvas.text(10, 24, "Mean diameter, mm", Style(16, colour(nodule.number), BOLD))
    if is_part_solid:
        canvas.text(end + 10, 24, "solid part", Style(16))
    for visit, x, y in zip(visits, xs, ys, strict=True):
        canvas.disc(x, y, 5.5, colour(nodule.number))
        if not (visit.size and visit.is_comparable):
            canvas.disc(x, y, 3.5, PANEL)
    values = [f"{each.size.mean_diameter_mm:.1f}" if each.size else "none" for each in visits]
    _labels(canvas, xs, ys - 12, values, Style(16))
    _labels(canvas, xs, np.full(len(xs), base + 24), [each.date for each in visits], Style(14, MUTED))
    return canvas.image


def _labels(canvas: Canvas, xs: NDArray, ys: NDArray, texts: list[str], style: Style) -> None:
    """Draw the last and the first label, and those between that have room."""
    taken: list[tuple[float, float]] = []
    for index in -1, *range(len(texts) - 1):
        width = style.width(texts[index])
        left = min(max(xs[index] - width / 2, 6), canvas.image.width - width - 6)
        if all(left > end + 6 or left + width < start - 6 for start, end in taken):
            taken.append((left, canvas.text(left, ys[index], texts[index], style)))
