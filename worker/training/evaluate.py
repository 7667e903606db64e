"""The `evaluate` command: accuracy on a split, beside DeepLung's."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table
from rich.text import Text

from worker.cad.detection.detect import Mark
from worker.cad.detection.operating_point import is_reported
from worker.cad.measurement.characterise import texture_of
from worker.cad.methods import METHODS
from worker.cad.networks import ModelError, Models
from worker.cad.nodule import LIKELY, Texture
from worker.pipeline import models_for
from worker.protocol.options import Options
from worker.training.data.labels import DataError, Labels, read_points
from worker.training.data.readers import Readers
from worker.training.evaluation import agreement
from worker.training.evaluation.froc import RATES, Curve, match_marks, within
from worker.training.evaluation.marking import Judged, Marked, best_hit, mark_split, rows
from worker.training.evaluation.plot import plot_froc
from worker.training.evaluation.reliability import outcomes, reliability

LARGE_MM = 8
SUSPICIOUS_RATING = 3.5  # the readers' mean, from 1 to 5
LARGE_OR_SUSPICIOUS = "large or suspicious"

Report = dict[str, dict[str, dict[str, float]]]
"""Figures by table, row and column."""


def run(data: Path, split: str, out: Path, options: Options) -> int:
    """Print the figures, and write `figures.json`, `marks.csv` and `froc.png`. Return the exit status."""
    labels, models, console = Labels(data), models_for(options), Console()
    try:
        marked = mark_split(labels, split, models, METHODS[options.method])
        curves = {"Pulmonode" if options.method == "default" else options.method: marked.curve()}
        if (peer := data / "labels/deeplung.csv").exists():
            curves["DeepLung"] = marked.curve_of(read_points(peer, "probability"))
    except (DataError, ModelError) as error:
        Console(stderr=True).print(Text(f"error: {error}"), soft_wrap=True)
        return 2
    out.mkdir(parents=True, exist_ok=True)
    marked.write_csv(out / "marks.csv")
    scope = f"{split}: {len(marked.cubes)} nodules in cubes, false positives from {len(marked.scans)} scans"
    plot_froc(curves, scope, out / "froc.png")
    report = _detection(marked, curves, options)
    report |= _description(marked, models, console)
    console.print(Text(scope))
    for title, table in report.items():
        console.print(_table(title, table))
    plain = {
        t: {r: {c: _plain(x) for c, x in row.items()} for r, row in table.items()}
        for t, table in report.items()
    }
    (out / "figures.json").write_text(json.dumps(plain, indent=1))
    return 0


def _detection(marked: Marked, curves: dict[str, Curve], options: Options) -> Report:
    at_one = RATES.index(1)
    overall: dict[str, dict[str, float]] = {}
    for system, curve in curves.items():
        drawn = curve.resampled()
        figures = {"CPM": curve.cpm}
        figures["CPM, 95 % from"], figures["CPM, 95 % to"] = np.percentile(drawn.mean(axis=1), [2.5, 97.5])
        figures |= {f"at {rate:g}": found for rate, found in zip(RATES, curve.sensitivity(), strict=True)}
        figures["at 1, 95 % from"], figures["at 1, 95 % to"] = np.percentile(drawn[:, at_one], [2.5, 97.5])
        for name, figure in figures.items():
            overall.setdefault(name, {})[system] = figure
    groups = {
        name: {"nodules": int(group.sum())}
        | {f"{system} CPM": curve.of(group).cpm for system, curve in curves.items()}
        | {f"{system} at 0.5": curve.of(group).sensitivity([0.5])[0] for system, curve in curves.items()}
        | {f"{system} at 1": curve.of(group).sensitivity()[at_one] for system, curve in curves.items()}
        for name, group in _groups(marked)
        if group.any()
    }
    report = {
        "Sensitivity at so many false positives per scan": overall,
        "By kind of nodule": groups,
        "Calibration by the mark's size": reliability(outcomes(marked)),
        "Operating point": _column(_operating_point(marked, options)),
        "Marks shown for each scan": {scan.name: _shown(scan, options) for scan in marked.judged_scans()},
        "The whole scans' own nodules: confidence": _own_nodules(marked),
    }
    if chests := {chest.name: _shown(chest, options) for chest in marked.judged_chests()}:
        report["Marks shown for each other chest (model-labelled)"] = chests
    return report


def _operating_point(marked: Marked, options: Options) -> dict[str, float]:
    hits, matters = marked.hits(), dict(_groups(marked))[LARGE_OR_SUSPICIOUS]
    figures = {"confidence from": options.min_confidence} if options.min_confidence else {}
    for name, found in (
        ("sensitivity", np.array([hit is not None and is_reported(hit, options) for hit in hits])),
        ("marked as likely", np.array([hit is not None and hit.confidence >= LIKELY for hit in hits])),
    ):
        figures[name] = float(found.mean())
        if matters.any():
            figures[f"{name}, {LARGE_OR_SUSPICIOUS}"] = float(found[matters].mean())
    scans = [_shown(scan, options) for scan in marked.judged_scans()]
    return figures | {
        f"{name} per scan": float(np.mean([scan[name] for scan in scans]))
        for name in ("marks", "false positives")
    }


def _shown(scan: Judged, options: Options) -> dict[str, float]:
    def reported(marks: list[Mark]) -> list[Mark]:
        return [mark for mark in marks if is_reported(mark, options)]

    shown = reported(scan.marks)
    return {
        "marks": len(shown),
        "likely": sum(mark.confidence >= LIKELY for mark in shown),
        "on nodules": int(within(rows(shown), scan.nodules).any(axis=1).sum()),
        "false positives": len(reported(scan.false_positives())),
    }


def _groups(marked: Marked) -> Iterator[tuple[str, NDArray]]:
    diameter = np.array([cube.nodule[3] for cube in marked.cubes])
    rating = np.array([np.mean(cube.malignancy or [0]) for cube in marked.cubes])
    yield LARGE_OR_SUSPICIOUS, (diameter >= LARGE_MM) | (rating >= SUSPICIOUS_RATING)
    for name, (low, high) in agreement.SIZES_MM.items():
        yield name, (diameter >= low) & (diameter < high)
    for kind in Texture:
        yield (
            kind,
            np.array(
                [bool(c.texture) and texture_of(float(np.mean(c.texture))) == kind for c in marked.cubes]
            ),
        )
    spacing = np.round([cube.slice_spacing_mm for cube in marked.cubes], 2)
    yield "slices up to 1 mm", spacing <= 1
    yield "slices over 1, under 2 mm", (spacing > 1) & (spacing < 2)
    yield "slices 2 mm and over", spacing >= 2


def _own_nodules(marked: Marked) -> dict[str, dict[str, float]]:
    """Tabulate the whole scans' nodules, as a cube cannot show what the lung mask and the tiling lose."""
    table = {}
    for uid, marks in marked.scans.items():
        cubes = [cube for cube in marked.cubes if cube.series_uid == uid]
        nodules = marked.labels.nodules[uid]
        for k, (nodule, score) in enumerate(
            zip(nodules, match_marks(rows(marks), nodules, nodules)[0], strict=True), 1
        ):
            row = {"diameter, mm": nodule[3], "in the scan": max(score, 0)}
            for cube in (cube for cube in cubes if np.allclose(cube.nodule, nodule, atol=0.1)):
                hit = best_hit(marked.cubes[cube], nodule)
                row["in its cube"] = hit.confidence if hit else 0
            table[f"{marked.names[uid]}, nodule {k}"] = row
    return table


def _description(marked: Marked, models: Models, console: Console) -> Report:
    best = {cube: best_hit(marks, cube.nodule) for cube, marks in marked.cubes.items()}
    if not (hits := [(cube, marked.described[mark]) for cube, mark in best.items() if mark]):
        return {}
    report = {
        f"Equivalent diameter, {len(hits)} nodules hit": _column(agreement.sizes(hits)),
        "Texture": _column(agreement.textures(hits)),
        "Radiologists' suspicion (not cancer)": _column(agreement.suspicion(hits)),
    }
    try:
        readers = Readers(marked.labels.root)
    except DataError as error:
        console.print(Text(f"Outlines and ratings are not scored: {error}"))
        return report
    return report | {
        "Outlines": _column(agreement.outlines(hits, readers)),
        "Ratings: mean absolute error": agreement.ratings(hits, readers, models["ratings"]),
    }


def _column(figures: dict) -> dict[str, dict[str, float]]:
    return {name: {"value": figure} for name, figure in figures.items()}


def _plain(figure: float) -> float | None:
    return figure if isinstance(figure, int) else round(float(figure), 4) if math.isfinite(figure) else None


def _table(title: str, figures: dict[str, dict[str, float]]) -> Table:
    columns = list(dict.fromkeys(name for row in figures.values() for name in row))
    table = Table("", *columns, title=title, title_justify="left", min_width=len(title))
    for name, row in figures.items():
        values = (_plain(row.get(column, math.nan)) for column in columns)
        table.add_row(
            Text(name), *("" if x is None else f"{x}" if isinstance(x, int) else f"{x:.3f}" for x in values)
        )
    return table
