"""The reference for lobes: fissures traced on sagittal pictures, and the surfaces through them.

The traces in `fissures.csv` are model-labelled. docs/lobes.md says how they were made.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RBFInterpolator

from worker.cad.nodule import Side
from worker.training.data.labels import read_table

TABLE = Path(__file__).with_name("fissures.csv")
# A fissure is a height over a plane. These are the plane's two axes and its normal, in patient coordinates.
OBLIQUE_AXES = np.array([[1, 0, 0], [0, 0.5**0.5, 0.5**0.5], [0, -(0.5**0.5), 0.5**0.5]])
HORIZONTAL_AXES = np.eye(3)
SMOOTHING = 10.0  # of the thin-plate spline; it then passes within about 0.5 mm of the traced points


@dataclass(frozen=True, eq=False)
class Fissure:
    """A smooth surface through (n, 3) traced points. Unless `is_line`, it showed as a gap in the vessels."""

    points_mm: NDArray
    axes: NDArray
    is_line: bool

    def height_mm(self, points_mm: NDArray) -> NDArray:
        """Return about how far (n, 3) positions lie above the surface; those below it are negative."""
        local = points_mm @ self.axes.T
        here, *beside = (self._spline(local[:, :2] + step) for step in ([0, 0], [1, 0], [0, 1]))
        return (local[:, 2] - here) / np.sqrt(1 + np.square(beside - here).sum(axis=0))

    @cached_property
    def _spline(self) -> RBFInterpolator:
        local = self.points_mm @ self.axes.T
        return RBFInterpolator(local[:, :2], local[:, 2], smoothing=SMOOTHING)


@dataclass(frozen=True, eq=False)
class TracedLung:
    """One lung's fissures. A left lung has no `horizontal`."""

    side: Side
    oblique: Fissure
    horizontal: Fissure | None

    def lobe_indices(self, points_mm: NDArray) -> NDArray[np.int_]:
        """Return the lobe of each of (n, 3) positions, counted from 0 at the top of this lung."""
        is_lower = self.oblique.height_mm(points_mm) < 0
        if self.horizontal is None:
            return is_lower.astype(int)
        return np.where(is_lower, 2, self.horizontal.height_mm(points_mm) < 0)


def traced_scans(split: str) -> dict[str, list[TracedLung]]:
    """Read the traced lungs of the `train` or `validation` split, by their folder below the data folder."""
    curves: dict[str, dict[str, list[dict]]] = defaultdict(lambda: defaultdict(list))
    for row in read_table(TABLE, ["folder", "split", "fissure", "seen_as", "y_mm", "z_mm"], ["x_mm"]):
        if row["split"] == split:
            curves[row["folder"]][row["fissure"]].append(row)
    scans = defaultdict(list)
    for folder, rows in curves.items():
        if right := rows["right oblique"]:
            horizontal = _fissure(rows["horizontal"], HORIZONTAL_AXES)
            scans[folder].append(TracedLung(Side.RIGHT, _fissure(right, OBLIQUE_AXES), horizontal))
        if left := rows["left oblique"]:
            scans[folder].append(TracedLung(Side.LEFT, _fissure(left, OBLIQUE_AXES), None))
    return dict(scans)


def _fissure(rows: list[dict], axes: NDArray) -> Fissure:
    points = [
        (row["x_mm"], float(y), float(z))
        for row in rows
        for y, z in zip(row["y_mm"].split(), row["z_mm"].split(), strict=True)
    ]
    return Fissure(np.array(points), axes, rows[0]["seen_as"] == "line")
