"""Runs the detector over a split's whole scans and cubes, and scores any system's marks on them."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from worker.cad.anatomy.lungs import Lungs, segment_lungs
from worker.cad.anatomy.survey import survey_chest
from worker.cad.detection.detect import Mark, detect, lung_region
from worker.cad.measurement.describe import Described, describe_mark
from worker.cad.methods import DEFAULT
from worker.cad.methods.method import Method
from worker.cad.networks import Models
from worker.cad.volume import Volume
from worker.training.data.chests import Chest, labelled_chests
from worker.training.data.images import read_cube, read_scan
from worker.training.data.labels import POSITION, BySeries, Cube, DataError, Labels
from worker.training.evaluation.froc import Curve, match_marks, within

DESCRIBED_FROM_CONFIDENCE = 0.05


@dataclass(frozen=True, eq=False)
class Judged:
    """One whole scan's marks, with its rows of nodules and of excluded findings."""

    name: str
    marks: list[Mark]
    nodules: NDArray
    excluded: NDArray

    def false_positives(self) -> list[Mark]:
        """List the marks that lie on no finding."""
        on_finding = within(rows(self.marks), np.vstack([self.nodules, self.excluded])).any(axis=1)
        return [self.marks[i] for i in np.flatnonzero(~on_finding)]


@dataclass(frozen=True, eq=False)
class Marked:
    """A split's marks, strongest first: by whole scan's series UID, by cube and by model-labelled chest.

    `described` holds the description of each cube's marks. `names` holds each whole scan's patient. The
    chests take no part in the curve.
    """

    labels: Labels
    scans: dict[str, list[Mark]]
    cubes: dict[Cube, list[Mark]]
    described: dict[Mark, Described]
    chests: dict[Chest, list[Mark]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)

    def curve(self) -> Curve:
        """Score these marks against the reference."""
        return self._curve(lambda uid: rows(self.scans[uid]), lambda cube: rows(self.cubes[cube]))

    def curve_of(self, other: BySeries) -> Curve:
        """Score another system's marks on whole scans, on the same nodules and scans."""
        return self._curve(other.__getitem__, lambda cube: other[cube.series_uid])

    def _curve(self, on_scan: Callable[[str], NDArray], on_cube: Callable[[Cube], NDArray]) -> Curve:
        nothing = np.empty((0, 4))
        scores = [match_marks(on_cube(cube), np.array([cube.nodule]), nothing)[0][0] for cube in self.cubes]
        false = [
            match_marks(on_scan(u), self.labels.nodules[u], self.labels.excluded[u])[1][:, 3]
            for u in self.scans
        ]
        return Curve(np.array(scores), np.array([cube.patient_id for cube in self.cubes]), false)

    def hits(self) -> list[Mark | None]:
        """Return the best mark on each cube's nodule, or None where it is missed."""
        return [best_hit(marks, cube.nodule) for cube, marks in self.cubes.items()]

    def judged_scans(self) -> list[Judged]:
        """Judge the marks of each whole scan against the reference."""
        nodules, excluded = self.labels.nodules, self.labels.excluded
        return [
            Judged(self.names.get(uid, uid), marks, nodules[uid], excluded[uid])
            for uid, marks in self.scans.items()
        ]

    def judged_chests(self) -> list[Judged]:
        """Judge the marks of each chest against its model-labelled findings."""
        return [Judged(c.folder.name, marks, c.nodules, c.excluded) for c, marks in self.chests.items()]

    def write_csv(self, path: Path) -> None:
        """Write every mark in LUNA16's form, with the description of those on cubes."""
        with path.open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(
                [
                    "seriesuid",
                    *POSITION,
                    "probability",
                    "image",
                    "equivalent_diameter_mm",
                    "texture",
                    "suspicion",
                ]
            )
            for uid, marks in self.scans.items():
                table.writerows([uid, *mark.center_mm, mark.confidence, "", "", "", ""] for mark in marks)
            for cube, marks in self.cubes.items():
                for mark in marks:
                    described = self._description(mark)
                    table.writerow(
                        [cube.series_uid, *mark.center_mm, mark.confidence, cube.path.name, *described]
                    )

    def _description(self, mark: Mark) -> tuple:
        if mark not in self.described:
            return "", "", ""
        shape, _, _, character = self.described[mark]
        return round(shape.diameter_mm, 2), character.texture, round(character.suspicion, 3)


def mark_split(
    labels: Labels, split: str, models: Models, method: Method = DEFAULT, *, describe: bool = True
) -> Marked:
    """Run a method on every whole scan, cube and model-labelled chest of a split.

    A published method leaves dozens of faint marks on a cube; of those only the one on the nodule is
    described.
    """
    folders, listed = labels.scans(split), labels.cubes(split)
    if not folders or not listed:
        raise DataError(
            f"the {split} split has {len(folders)} whole scans and {len(listed)} cubes in {labels.root}; "
            "thresholds come from whole scans and sensitivity from cubes, so it needs both"
        )
    marked = Marked(labels, {}, {}, {})
    for folder in track(folders, "Whole scans", transient=True):
        uid, scan = read_scan(folder)
        lungs = segment_lungs(scan)
        marked.scans[uid], marked.names[uid] = mark_scan(scan, lungs, models, method), folder.name
    for chest in track(labelled_chests(labels.root, split), "Other chests", transient=True):
        scan = read_scan(chest.folder)[1]
        marked.chests[chest] = mark_scan(scan, segment_lungs(scan), models, method)
    for cube in track(listed, "Cubes", transient=True):
        image = read_cube(cube.path)
        marked.cubes[cube] = method.mark(image, None, models)
        hit = best_hit(marked.cubes[cube], cube.nodule)
        for mark in marked.cubes[cube] if describe else []:
            if method is DEFAULT or mark is hit or mark.confidence >= DESCRIBED_FROM_CONFIDENCE:
                marked.described[mark] = describe_mark(image, mark, models, method)
    return marked


def mark_scan(scan: Volume, lungs: Lungs, models: Models, method: Method) -> list[Mark]:
    """Mark a whole scan. A published method is scored without the masses that the default adds."""
    if method is DEFAULT:
        return detect(scan, lungs, survey_chest(lungs, models).masses, models)
    return method.mark(lung_region(scan, lungs), lungs.search_parts(), models)


def rows(marks: Sequence[Mark]) -> NDArray:
    """Turn marks into rows of x, y, z and confidence."""
    return np.reshape([(*mark.center_mm, mark.confidence) for mark in marks], (-1, 4))


def best_hit(marks: Sequence[Mark], nodule: Sequence[float]) -> Mark | None:
    """Return the first of `marks` that hits a nodule, which is the strongest if they are in order."""
    hits = np.flatnonzero(within(rows(marks), np.array([nodule]))[:, 0])
    return marks[hits[0]] if len(hits) else None
