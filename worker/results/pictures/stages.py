"""A picture of each stage of the pipeline, for whoever wants to see why it answered as it did."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from worker.cad.anatomy.lungs import LABELS, Lungs
from worker.cad.detection.detect import Mark
from worker.cad.nodule import Side
from worker.cad.resample import AIR_HU
from worker.cad.volume import Volume
from worker.intake.scan import Scan
from worker.results.findings import Findings
from worker.results.pictures.canvas import BOLD, INK, MUTED, PAPER, Canvas, Colour, Style
from worker.results.pictures.overview import (
    FrontalView,
    lung_bounds_mm,
    mark_nodules,
    mark_opacities,
    marked_nodules,
    overview,
)
from worker.results.pictures.sections import (
    Plane,
    Section,
    draw_outline,
    grey,
    label,
)
from worker.results.pictures.views import close_up, field_for, whole_slice
from worker.results.text import lesions, wording

WIDTH, MARGIN, TOP, GAP = 1280, 32, 104, 16
_RIGHT, _LEFT, _AIRWAY = (56, 199, 255), (94, 227, 128), (255, 219, 77)
_LISTED_MARKS = 14


def stage_pictures(
    findings: Findings, scan: Scan, lungs: Lungs | None, marks: Sequence[Mark]
) -> dict[str, Image.Image]:
    """Draw a picture, by file name, for each stage that ran."""
    volume = scan.volume
    grid = " × ".join(f"{mm:.2g}" for mm in volume.spacing_mm[::-1])
    middle = (
        volume.to_index(lung_bounds_mm(lungs).mean(axis=0)) if lungs else np.array(volume.voxels.shape) / 2
    )
    pictures = {
        "1-scan": _sheet(
            "1. Scan", f"{wording.series(scan)}. Voxels of {grid} mm.", _cuts(volume, middle, {})
        )
    }
    if lungs is None:
        return pictures
    parts = {
        _RIGHT: lungs.labels.voxels == LABELS[Side.RIGHT],
        _LEFT: lungs.labels.voxels == LABELS[Side.LEFT],
        _AIRWAY: lungs.airway,
    }
    masks = {ink: Volume(part.view(np.uint8), lungs.labels.affine) for ink, part in parts.items()}
    pictures["2-lungs"] = _sheet(
        "2. Lungs", "Right lung in blue, left lung in green, trachea in yellow.", _cuts(volume, middle, masks)
    )
    mip = overview(scan, lungs, None, _size(2))
    frontal = FrontalView.of(lungs, mip.width)
    pictures["3-candidates"] = _sheet(
        "3. Candidates",
        f"{len(marks)} were judged. The brighter the ring, the likelier a nodule.",
        [_candidates(mip.copy(), frontal, marks), _ranking(marks, mip.width)],
    )
    pictured = findings.pictured_nodules
    if pictured:
        columns = min(max(len(pictured), 3), 5)
        views = [
            close_up(
                volume,
                n,
                Plane.AXIAL,
                _size(columns),
                field_for(volume, n),
                lesions.colour(n.number),
                lesions.name(n),
            )
            for n in pictured
        ]
        caption = f"Each largest axial section, with both axes. {wording.not_pictured(findings)}"
        pictures["4-outlines"] = _sheet("4. Outlines", caption, views)
    mark_opacities(Canvas(mip), frontal, findings.lettered_opacities)
    mark_nodules(Canvas(mip), frontal, marked_nodules(findings))
    first = [whole_slice(volume, nodule, lesions.name(nodule), mip.width) for nodule in pictured[:1]]
    pictures["5-result"] = _sheet(
        f"5. Result: {wording.headline(findings)}", wording.meaning(findings), [mip, *first]
    )
    return pictures


def _size(columns: int) -> int:
    return (WIDTH - 2 * MARGIN + GAP) // columns - GAP


def _sheet(title: str, caption: str, panels: Sequence[Image.Image]) -> Image.Image:
    step = panels[0].width + GAP
    columns = (WIDTH - 2 * MARGIN + GAP) // step
    canvas = Canvas(Image.new("RGB", (WIDTH, TOP + -(-len(panels) // columns) * step + GAP), PAPER))
    canvas.text(MARGIN, 50, title, Style(30, INK, BOLD))
    canvas.text(MARGIN, 82, caption, Style(19, MUTED))
    for index, panel in enumerate(panels):
        canvas.image.paste(panel, (MARGIN + index % columns * step, TOP + index // columns * step))
    return canvas.image


def _cuts(volume: Volume, index: np.ndarray, masks: dict[Colour, Volume]) -> list[Image.Image]:
    panels = []
    for plane in Plane.AXIAL, Plane.CORONAL:
        section = Section.through(
            volume, index, plane, (volume.voxels.shape * volume.spacing_mm).max(), _size(2)
        )
        pixels = grey(section.sample(volume, AIR_HU))
        for ink, mask in masks.items():
            draw_outline(pixels, section.sample(mask, 0), ink)
        canvas = Canvas(Image.fromarray(pixels))
        label(canvas, plane.name.title(), plane.value[2])
        panels.append(canvas.image)
    return panels


def _ink(confidence: float) -> Colour:
    red, green, blue = np.array([70, 110, 190]) + confidence**0.5 * np.array([185, 110, -120])
    return round(red), round(green), round(blue)


def _candidates(mip: Image.Image, frontal: FrontalView, marks: Sequence[Mark]) -> Image.Image:
    canvas = Canvas(mip)
    for each in sorted(marks, key=lambda each: each.confidence):
        x, y = frontal.to_screen(each.center_mm)
        canvas.disc(x, y, (each.diameter_mm / 2 + 3) * frontal.pixels_per_mm, _ink(each.confidence), line=2)
    return mip


def _ranking(marks: Sequence[Mark], size: int) -> Image.Image:
    canvas = Canvas(Image.new("RGB", (size, size), PAPER))
    canvas.text(8, 24, "The likeliest: x, y, z and diameter in mm, and confidence", Style(18, MUTED))
    for row, each in enumerate(sorted(marks, key=lambda each: -each.confidence)[:_LISTED_MARKS]):
        y = 68 + 39 * row
        for x, value in zip((56, 122, 188, 254), (*each.center_mm, each.diameter_mm), strict=True):
            canvas.text(x, y, str(round(value)), Style(19), align=1)
        canvas.draw.rectangle((284, y - 16, 285 + 230 * each.confidence, y + 2), _ink(each.confidence))
        canvas.text(size - 8, y, f"{each.confidence:.2f}", Style(19), align=1)
    return canvas.image
