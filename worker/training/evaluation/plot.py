"""The FROC plot, drawn with Pillow so that `evaluate` needs no plotting library."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from worker.training.evaluation.froc import RATES, Curve

# In pixels of a picture that is drawn at twice its final size, for smooth lines.
WIDTH, HEIGHT = 2000, 1000
LEFT, RIGHT, TOP, BOTTOM = 130, 1500, 70, 880
FONT_SIZE = 30
LEGEND_ROW = 48

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#888888", "#8a6d00")
MAX_BANDS = 2  # more would hide each other


@dataclass(frozen=True)
class _Axes:
    """False positives for each scan on a logarithmic x axis, and sensitivity from `lowest` to 1."""

    ticks: Sequence[float]
    lowest: float

    def points(self, rates: ArrayLike, sensitivities: ArrayLike) -> list[tuple[float, float]]:
        x = np.interp(np.log(rates), np.log([self.ticks[0], self.ticks[-1]]), [LEFT, RIGHT])
        y = np.interp(np.asarray(sensitivities), [self.lowest, 1], [BOTTOM, TOP])
        return list(zip(x.tolist(), y.tolist(), strict=True))


def plot_froc(curves: dict[str, Curve], title: str, path: Path, ticks: Sequence[float] = RATES) -> None:
    """Write a picture of FROC curves, each with its 95 % bootstrap band if there are at most two."""
    picture = Image.new("RGB", (WIDTH, HEIGHT), "white")
    draw = ImageDraw.Draw(picture, "RGBA")
    draw.font = ImageFont.load_default(FONT_SIZE)
    rates = np.geomspace(ticks[0], ticks[-1], 121)
    lowest = min(curve.sensitivity()[0] for curve in curves.values())
    axes = _Axes(ticks, 0.5 if lowest >= 0.5 else 0)
    banded = len(curves) <= MAX_BANDS

    _draw_axes(draw, axes)
    draw.text(((LEFT + RIGHT) / 2, TOP / 2), title, "black", anchor="mm")
    for row, ((name, curve), colour) in enumerate(zip(curves.items(), cycle(COLOURS))):
        if banded:
            low, high = np.percentile(curve.resampled(rates), [2.5, 97.5], axis=0)
            draw.polygon(axes.points(rates, low) + axes.points(rates, high)[::-1], f"{colour}28")
        draw.line(axes.points(rates, curve.sensitivity(rates)), colour, 6, joint="curve")
        y = TOP + (row + 0.5) * LEGEND_ROW
        draw.line([(RIGHT + 25, y), (RIGHT + 75, y)], colour, 6)
        draw.text((RIGHT + 90, y), f"{name}, CPM {curve.cpm:.3f}", "black", anchor="lm")
    if banded:
        draw.text((RIGHT + 25, BOTTOM), "Bands: 95 % bootstrap intervals", "black", anchor="ls")
    picture.reduce(2).save(path)


def _draw_axes(draw: ImageDraw.ImageDraw, axes: _Axes) -> None:
    for rate in axes.ticks:
        line = axes.points([rate, rate], [axes.lowest, 1])
        draw.line(line, "gainsboro", 2)
        draw.text((line[0][0], BOTTOM + 15), f"{rate:g}", "black", anchor="mt")
    for sensitivity in np.linspace(axes.lowest, 1, 6):
        line = axes.points([axes.ticks[0], axes.ticks[-1]], [sensitivity, sensitivity])
        draw.line(line, "gainsboro", 2)
        draw.text((LEFT - 15, line[0][1]), f"{sensitivity:.1f}", "black", anchor="rm")
    draw.rectangle((LEFT, TOP, RIGHT, BOTTOM), outline="black", width=2)
    draw.text(((LEFT + RIGHT) / 2, BOTTOM + 65), "False positives per scan", "black", anchor="mt")
    draw.text((15, TOP / 2), "Sensitivity", "black", anchor="lm")
