"""Every method on one split: sensitivity, CPU time, and the stages at which nodules are lost.

    python -m benchmarks.methods DATA OUT [--split NAME] [--methods NAME ...]

Each method's trial is kept in OUT, so that one can be run again alone. The tables show all that are there.
"""

import argparse
import pickle
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import special

from worker.cad.anatomy.lungs import Lungs, segment_lungs
from worker.cad.detection.detect import Mark, lung_region
from worker.cad.detection.operating_point import is_reported
from worker.cad.methods import DEFAULT, METHODS, PUBLISHED
from worker.cad.methods.method import Searched
from worker.cad.networks import Models
from worker.cad.volume import Volume
from worker.protocol.options import Options
from worker.training.data.images import read_cube, read_scan
from worker.training.data.labels import Cube, Labels, read_points
from worker.training.evaluation.froc import RATES, match_marks, within
from worker.training.evaluation.marking import Marked, best_hit, mark_scan, rows
from worker.training.evaluation.plot import plot_froc

MODELS = Models(threads=1)
WEIGHTS = (0.1, 0.3, 1)
UNMARKED = 0.001  # the probability given to a place that a method did not mark
PAPERS = {  # false positives per scan, and the sensitivity to reach there
    "riccardi": [(6, 0.65), (34, 0.8)],
    "armato": [(87, 0.7)],
    "magic5": [(52, 0.9)],
    "magic5-147": [(52, 0.9)],
    "alilou": [(3.9, 0.8)],
    "firmino": [(7.04, 0.944)],
}


@dataclass
class Trial:
    """One method's marks and times on a split.

    `nodules` and `candidates` count what is left after each stage, in cubes and in whole scans.
    """

    name: str
    scans: dict[str, list[Mark]] = field(default_factory=dict)
    cubes: dict[Cube, list[Mark]] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    nodules: Counter[str] = field(default_factory=Counter)
    candidates: Counter[str] = field(default_factory=Counter)

    def on_scan(self, uid: str, scan: Volume, lungs: Lungs, lung_seconds: float) -> None:
        """Mark and time one whole scan."""
        started = time.process_time()
        if self.name in PUBLISHED:
            searched, self.scans[uid] = self._search(lung_region(scan, lungs), lungs.search_parts())
            self.candidates.update({stage: len(places) for stage, places in stages(searched)})
        else:
            self.scans[uid] = mark_scan(scan, lungs, MODELS, DEFAULT)
        self.seconds.append(lung_seconds + time.process_time() - started)

    def on_cube(self, cube: Cube, image: Volume) -> None:
        """Mark one cube, and count the stages that its nodule survives."""
        if self.name not in PUBLISHED:
            self.cubes[cube] = DEFAULT.mark(image, None, MODELS)
            return
        searched, self.cubes[cube] = self._search(image, None)
        nodule = np.array([cube.nodule])
        core = nodule[0, :3] + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * nodule[0, 3] / 4
        for lung, _ in searched:
            self.nodules["lung mask"] += int(Volume(lung.mask, lung.image.affine).at(core).any())
            self.nodules.update({stage: int(within(at, nodule).any()) for stage, at in stages(searched)})
        self.nodules["one mark per lesion"] += bool(best_hit(self.cubes[cube], cube.nodule))

    def _search(self, image: Volume, parts: list[Volume] | None) -> tuple[list[Searched], list[Mark]]:
        method, calibration = PUBLISHED[self.name], MODELS.calibration_in(f"{self.name}.json")
        searched = list(method.search(image, parts))
        return searched, method.classify(searched, MODELS[self.name], calibration)

    def losses(self) -> str:
        """Describe how many nodules and candidates each stage leaves."""
        per_scan = {stage: f" ({left / len(self.scans):.0f})" for stage, left in self.candidates.items()}
        return "; ".join(
            f"{stage} {count}" + per_scan.get(stage, "") for stage, count in self.nodules.items()
        )


def stages(searched: list[Searched]) -> Iterator[tuple[str, NDArray]]:
    """Yield each stage with the places, in patient mm, that are left after it."""
    places = np.vstack([lung.image.to_patient(found.indices) for lung, found in searched])
    yield "candidates", places
    left = np.ones(len(places), bool)
    for rule in searched[0].candidates.rules:
        left &= np.hstack([found.rules[rule] for _, found in searched])
        yield rule, places[left]


def run(trials: list[Trial], labels: Labels, split: str) -> None:
    """Run the trials on every whole scan and cube of a split."""
    for folder in labels.scans(split):
        uid, scan = read_scan(folder)
        started = time.process_time()
        lungs = segment_lungs(scan)
        lung_seconds = time.process_time() - started
        for trial in trials:
            trial.on_scan(uid, scan, lungs, lung_seconds)
    for cube in labels.cubes(split):
        image = read_cube(cube.path)
        for trial in trials:
            trial.on_cube(cube, image)


def report(trials: list[Trial], labels: Labels, split: str, out: Path) -> None:
    """Print the tables and draw the FROC plot."""
    marked = {trial.name: Marked(labels, trial.scans, trial.cubes, {}) for trial in trials}
    curves = {name: each.curve() for name, each in marked.items()}
    first = marked[trials[0].name]
    curves["DeepLung"] = first.curve_of(read_points(labels.root / "labels/deeplung.csv", "probability"))
    scope = (
        f"{split}: {len(first.cubes)} nodules in cubes, false positives from {len(first.scans)} whole scans"
    )
    plot_froc(curves, scope, out / "froc.png", (*RATES, 16, 32, 64))
    seconds = {t.name: f"{np.mean(t.seconds):.1f} ({max(t.seconds):.1f})" for t in trials}
    print(scope, end="\n\n")
    print_table(
        ["Method", "CPM", "At 1", "At 4", "At 8", "CPU s per scan (longest)"],
        ([name, c.cpm, *c.sensitivity([1, 4, 8]), seconds.get(name, "")] for name, c in curves.items()),
    )
    print_table(
        ["Method", "False positives per scan", "Paper", "Here", "95 % from", "to"],
        (
            [
                name,
                f"{rate:g}",
                goal,
                *c.sensitivity([rate]),
                *np.percentile(c.resampled([rate]), [2.5, 97.5]),
            ]
            for name, c in curves.items()
            for rate, goal in PAPERS.get(name, [])
        ),
    )
    print_table(
        ["Method", "Nodules left (candidates per scan)"], ([t.name, t.losses()] for t in trials if t.nodules)
    )
    print_table(
        ["Method", "Sensitivity as reported", "False positives per scan", "Whole scans' nodules, at 8"],
        ([name, *operating_point(each, Options(method=name))] for name, each in marked.items()),
    )
    if "default" in marked:
        print_table(
            ["Default, with the log odds of", *(f"CPM at weight {weight}" for weight in WEIGHTS)],
            (
                [name, *(blended(marked["default"], other, weight).curve().cpm for weight in WEIGHTS)]
                for name, other in marked.items()
                if name != "default"
            ),
        )


def blended(default: Marked, other: Marked, weight: float) -> Marked:
    """Add another method's log odds at the same place to each of the default's marks."""

    def blend(marks: list[Mark], theirs: list[Mark]) -> list[Mark]:
        sizes = np.array([(*mark.center_mm, max(mark.diameter_mm, 8)) for mark in marks]).reshape(-1, 4)
        opinions = (within(rows(theirs), sizes) * rows(theirs)[:, 3:]).max(axis=0, initial=UNMARKED)
        probabilities = special.expit(special.logit(rows(marks)[:, 3]) + weight * special.logit(opinions))
        return [
            replace(mark, confidence=probability)
            for mark, probability in zip(marks, probabilities, strict=True)
        ]

    scans = {uid: blend(marks, other.scans[uid]) for uid, marks in default.scans.items()}
    cubes = {cube: blend(marks, other.cubes[cube]) for cube, marks in default.cubes.items()}
    return Marked(default.labels, scans, cubes, {})


def operating_point(marked: Marked, options: Options) -> list[object]:
    """Return sensitivity and false positives at the operating point, and the scans' own hits."""
    curve, nodules = marked.curve(), marked.labels.nodules
    own = np.hstack(
        [match_marks(rows(marks), nodules[u], nodules[u])[0] for u, marks in marked.scans.items()]
    )
    false = [sum(is_reported(m, options) for m in scan.false_positives()) for scan in marked.judged_scans()]
    hits = [hit is not None and is_reported(hit, options) for hit in marked.hits()]
    return [np.mean(hits), f"{np.mean(false):.1f}", f"{np.sum(own > curve.thresholds([8]))} of {len(own)}"]


def print_table(head: list[str], lines: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table."""
    for line in (head, ["---"] * len(head), *lines):
        print("|", " | ".join(f"{x:.3f}" if isinstance(x, float) else str(x) for x in line), "|")
    print()


def main() -> None:
    """Run the trials that were asked for, and report on all that are kept."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--methods", nargs="*", default=list(METHODS))
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    labels, files = Labels(asked.data), {name: asked.out / f"{asked.split}-{name}.trial" for name in METHODS}
    if trials := [Trial(name) for name in files if name in asked.methods]:
        run(trials, labels, asked.split)
    for trial in trials:
        files[trial.name].write_bytes(pickle.dumps(trial))
    kept = [pickle.loads(file.read_bytes()) for file in files.values() if file.exists()]
    report(kept, labels, asked.split, asked.out)


if __name__ == "__main__":
    main()
