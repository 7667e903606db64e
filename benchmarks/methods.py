"""Every method on one split: sensitivity, CPU time, and the stages at which nodules are lost.

python benchmarks/methods.py DATA OUT [--split NAME] [--methods NAME ...]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.cad.detect import Mark, round_lungs
from worker.cad.lungs import segment_lungs
from worker.cad.methods import DEFAULT, METHODS, PUBLISHED
from worker.cad.methods.method import Searched
from worker.cad.networks import Models
from worker.cad.volume import Volume
from worker.options import Options
from worker.training.froc import RATES, judge, within
from worker.training.images import read_cube, read_scan
from worker.training.labels import Labels, read_points
from worker.training.marking import Marked, best_hit, mark_scan, rows
from worker.training.plot import plot_froc

PAPERS = {  # false marks per scan, and the sensitivity claimed there
    "riccardi": [(6, 0.65), (34, 0.8)],
    "armato": [(87, 0.7)],
    "magic5": [(52, 0.9)],
    "magic5-147": [(52, 0.9)],
    "alilou": [(3.9, 0.8)],
    "firmino": [(7.04, 0.944)],
}


def stages(searched: list[Searched]) -> Iterator[tuple[str, NDArray]]:
    """The places in patient mm that are left after each stage."""
    places = np.vstack([lung.image.to_patient(found.indices) for lung, found in searched])
    yield "candidates", places
    left = np.ones(len(places), bool)
    for rule in searched[0].candidates.rules:
        left &= np.hstack([found.rules[rule] for _, found in searched])
        yield rule, places[left]


def touches_mask(searched: list[Searched], nodule: NDArray) -> bool:
    offsets = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * nodule[3] / 4
    return any(Volume(lung.mask, lung.image.affine).at(nodule[:3] + offsets).any() for lung, _ in searched)


def print_table(head: list[str], lines: Iterable[Iterable[object]]) -> None:
    for line in (head, ["---"] * len(head), *lines):
        print("|", " | ".join(f"{x:.3f}" if isinstance(x, float) else str(x) for x in line), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=list(METHODS))
    asked = parser.parse_args()
    cv2.setNumThreads(1)
    labels, models = Labels(asked.data), Models(threads=1)
    marked = {name: Marked(labels, {}, {}, {}) for name in asked.methods}
    seconds: dict[str, list[float]] = {name: [] for name in marked}
    found, left = ({name: Counter[str]() for name in marked} for _ in range(2))

    def search(name: str, image: Volume, parts: list[Volume] | None) -> tuple[list[Searched], list[Mark]]:
        searched = list(PUBLISHED[name].search(image, parts))
        return searched, PUBLISHED[name].classify(
            searched, models[name], models.calibration_in(f"{name}.json")
        )

    for folder in labels.scans(asked.split):
        uid, scan = read_scan(folder)
        started = time.process_time()
        lungs = segment_lungs(scan)
        shared = time.process_time() - started
        for name in marked:
            started = time.process_time()
            if name in PUBLISHED:
                searched, marked[name].scans[uid] = search(
                    name, round_lungs(scan, lungs), lungs.search_parts()
                )
                left[name].update({stage: len(places) for stage, places in stages(searched)})
            else:
                marked[name].scans[uid] = mark_scan(scan, lungs, models, DEFAULT)
            seconds[name].append(shared + time.process_time() - started)
    for cube in labels.cubes(asked.split):
        image, nodule = read_cube(cube.path), np.array([cube.nodule])
        for name in marked:
            if name not in PUBLISHED:
                marked[name].cubes[cube] = DEFAULT.mark(image, None, models)
                continue
            searched, marked[name].cubes[cube] = search(name, image, None)
            if searched:
                found[name]["lung mask"] += touches_mask(searched, nodule[0])
                found[name].update({stage: int(within(at, nodule).any()) for stage, at in stages(searched)})
            found[name]["one mark per lesion"] += bool(best_hit(marked[name].cubes[cube], cube.nodule))

    curves = {name: each.curve() for name, each in marked.items()}
    any_marked = marked[asked.methods[0]]
    curves["DeepLung"] = any_marked.curve_of(read_points(asked.data / "labels/deeplung.csv", "probability"))
    cubes, scans = len(any_marked.cubes), len(any_marked.scans)
    scope = f"{asked.split}: {cubes} nodules in cubes, false marks from {scans} whole scans"
    asked.out.mkdir(parents=True, exist_ok=True)
    plot_froc(curves, scope, asked.out / "froc.png", (*RATES, 16, 32, 64))
    print(scope, end="\n\n")
    print_table(
        ["Method", "CPM", "At 1", "At 4", "At 8", "CPU s per scan, mean", "Longest"],
        (
            [name, curve.cpm, *curve.sensitivity([1, 4, 8])]
            + [f"{of(seconds[name]):.1f}" if name in seconds else "" for of in (np.mean, max)]
            for name, curve in curves.items()
        ),
    )
    print_table(
        ["Method", "False marks per scan", "Paper", "Here", "95 % from", "to"],
        (
            [
                name,
                f"{rate:g}",
                claimed,
                *curve.sensitivity([rate]),
                *np.percentile(curve.resampled([rate]), [2.5, 97.5]),
            ]
            for name, curve in curves.items()
            for rate, claimed in PAPERS.get(name, [])
        ),
    )
    print_table(
        ["Method", f"Nodules left, of {cubes} (candidates per scan)"],
        (
            [
                name,
                "; ".join(
                    f"{stage} {count}"
                    + (f" ({left[name][stage] / scans:.0f})" if stage in left[name] else "")
                    for stage, count in found[name].items()
                ),
            ]
            for name in marked
            if name in PUBLISHED
        ),
    )
    print_table(
        ["Method", "Sensitivity as reported", "False marks per scan", "Whole scans' nodules, at 8"],
        (operating_point(name, each) for name, each in marked.items()),
    )


def operating_point(name: str, marked: Marked) -> list[object]:
    curve, nodules = marked.curve(), marked.labels.nodules
    own = np.hstack([judge(rows(marks), nodules[u], nodules[u])[0] for u, marks in marked.scans.items()])
    false = np.sum(np.hstack(curve.false) >= Options.min_confidence) / len(curve.false)
    found = f"{np.sum(own > curve.thresholds([8]))} of {len(own)}"
    return [name, np.mean(curve.scores >= Options.min_confidence), f"{false:.1f}", found]


if __name__ == "__main__":
    main()
