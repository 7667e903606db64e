"""How many of 500 tumours of 30 to 90 mm, grown in real chests, are reported.

python -m benchmarks.inserted_tumours DATA [COUNT [SEED]]

Training paints lumpy ellipsoids into the models' own channels. Here a tumour grows from a seed through uneven
tissue, into HU at 2 mm, and the lungs are segmented again. Each chest is judged only by image models that did
not learn from its patient. The nodule detector is run only on a tumour that they miss.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table
from scipy import ndimage
from scipy.spatial import ConvexHull, distance
from skimage.graph import MCP_Geometric

from worker.cad.anatomy.lesion_map import map_lesions
from worker.cad.anatomy.lungs import GRID_MM, LEFT, RIGHT, Lungs, segment_lungs
from worker.cad.anatomy.survey import ChestSurvey, interpret
from worker.cad.detection.detect import detect
from worker.cad.detection.operating_point import is_reported
from worker.cad.morphology import bounding_box, dilated, eroded
from worker.cad.networks import SHAPE_MODEL, Models
from worker.cad.volume import Volume
from worker.protocol.options import Options
from worker.training.data.images import read_scan
from worker.training.data.large_findings import ReadChest, read_chests

PLACES = ("mediastinum", "anywhere", "hilum", "anywhere", "apex", "anywhere", "diaphragm", "anywhere")
DIAMETER_MM = (30, 90)  # of the sphere of equal volume
SLOWER_OUTSIDE_LUNG = 5
MIN_COVERED = 0.25  # of the tumour, by the findings
TARGET = 0.97


def whole_chests() -> list[ReadChest]:
    """List the real chests that hold both lungs whole."""
    return [chest for chest in read_chests() if not chest.series.startswith(("odd/", "chest/phantom"))]


def seeds(lungs: Lungs, label: int) -> dict[str, NDArray]:
    """Return, for each place, the indices in one lung from which a tumour may grow."""
    lung = (lungs.labels.voxels == label) & lungs.aerated
    everywhere, solid = np.argwhere(lung), lungs.labels.voxels == label
    rim = np.argwhere(lung & ~eroded(solid, 2))
    low, size = everywhere.min(axis=0), np.ptp(everywhere, axis=0)
    height, depth, _ = ((rim - low) / size).T
    towards_midline = 1 if label == RIGHT else -1

    def borders(step: tuple[int, int, int]) -> NDArray:
        return ~solid[tuple(np.clip(rim + step, 0, np.array(solid.shape) - 1).T)]

    medial = borders((0, 0, 4 * towards_midline)) & (height > 0.3) & (depth > 0.15) & (depth < 0.75)
    airway = np.argwhere(lungs.airway)
    bronchus = airway[np.argmax(-towards_midline * airway[:, 2] - airway[:, 0])]
    from_bronchus = np.linalg.norm(everywhere - bronchus, axis=1)
    return {
        "anywhere": everywhere,
        "mediastinum": rim[medial],
        "hilum": everywhere[from_bronchus < from_bronchus.min() + 15 / GRID_MM],
        "apex": rim[height > 0.94],
        "diaphragm": rim[borders((-4, 0, 0)) & (height < 0.4)],
    }


def grown(rng: Generator, lungs: Lungs, seed: NDArray, diameter_mm: float) -> tuple[Volume, NDArray]:
    """Grow a tumour from an index until it has its volume. Return the chest, and the tumour's positions."""
    reach = round(1.1 * diameter_mm / GRID_MM)
    box = tuple(slice(max(0, at - reach), at + reach) for at in seed)
    hu, start = lungs.hu[box].astype(np.float32), seed - [part.start for part in box]
    own = dilated(lungs.labels.voxels[box] == lungs.labels.voxels[tuple(seed)], 1) & (hu < 0)
    soft = hu < 150  # bone, and vessels full of contrast, are encased
    resistance = np.where(own, 1, SLOWER_OUTSIDE_LUNG)[::2, ::2, ::2]
    uneven = ndimage.gaussian_filter(rng.standard_normal(resistance.shape), rng.uniform(1, 2.5))
    costs = resistance * np.exp(rng.uniform(0.3, 0.9) * uneven / uneven.std())
    arrival, _ = MCP_Geometric(costs).find_costs([tuple(start // 2)])
    arrival = ndimage.affine_transform(arrival, [0.5] * 3, output_shape=hu.shape, order=1, mode="nearest")
    count = round(np.pi / 6 * (diameter_mm / GRID_MM) ** 3)
    edge = np.partition(arrival[soft], count)[count]
    tumour = (arrival < edge) & soft
    necrosis = rng.uniform(0, 35) * (arrival < rng.uniform(0.2, 0.7) * edge)
    tissue = rng.uniform(25, 80) - necrosis + rng.normal(0, rng.uniform(5, 20), hu.shape)
    voxels = lungs.hu.copy()
    voxels[box] = hu + ndimage.gaussian_filter(tumour.astype(np.float32), 0.6) * (tissue - hu)
    chest = Volume(voxels, lungs.labels.affine)
    return chest.crop((bounding_box(lungs.aerated, 25)[0], *np.s_[:, :])), chest.crop(box).to_patient(
        np.argwhere(tumour)
    )


def outcome(survey: ChestSurvey, tumour_mm: NDArray) -> str:
    """Say how a tumour, given as its voxels' positions, is reported."""
    for name, lesions in (("mass", survey.masses), ("opacity", survey.lesions)):
        if sum(np.mean(lesion.extent.at(tumour_mm) >= 0.5) for lesion in lesions) >= MIN_COVERED:
            return name
    return "missed"


def size_ratios(survey: ChestSurvey, tumour_mm: NDArray) -> tuple[float, float]:
    """Divide the longest diameter and the volume of the mass that holds most of a tumour by the true ones."""
    mass = max(survey.masses, key=lambda mass: mass.extent.at(tumour_mm).sum())
    mass_mm = mass.extent.to_patient(np.argwhere(mass.extent.voxels >= 0.5))
    found, true = (distance.pdist(each[ConvexHull(each).vertices]).max() for each in (mass_mm, tumour_mm))
    return found / true, 1000 * mass.volume_ml / (len(tumour_mm) * GRID_MM**3)


def is_marked(scan: Volume, lungs: Lungs, tumour_mm: NDArray, models: Models) -> bool:
    """Tell whether the nodule detector reports a mark within a tumour."""
    marks = (mark for mark in detect(scan, lungs, [], models) if is_reported(mark, Options()))
    return any(np.linalg.norm(tumour_mm - mark.center_mm, axis=1).min() < GRID_MM for mark in marks)


def trials(
    rng: Generator, chest: ReadChest, lungs: Lungs, numbers: range
) -> Iterator[tuple[str, float, Volume, NDArray]]:
    """Yield a place, a diameter, a chest and its tumour for each number, clear of the chest's own lesions."""
    starts, taken = (
        [seeds(lungs, label) for label in (RIGHT, LEFT)],
        np.vstack([chest.tumours, chest.lesions]),
    )
    for number in numbers:
        place, diameter_mm = PLACES[number % len(PLACES)], rng.uniform(*DIAMETER_MM)
        indices = np.vstack([one_lung[place] for one_lung in starts])
        distances = np.linalg.norm(lungs.labels.to_patient(indices)[:, None] - taken[:, :3], axis=-1)
        indices = indices[(distances > (taken[:, 3] + diameter_mm) / 2).all(axis=1)]
        yield place, diameter_mm, *grown(rng, lungs, indices[rng.integers(len(indices))], diameter_mm)


def outcomes_in(
    rng: Generator, chest: ReadChest, whole: Lungs, numbers: range, models: Models
) -> Iterator[tuple[str, float, str, tuple[float, float] | None]]:
    """Insert tumours into one chest, and yield each one's place, diameter, outcome and `size_ratios`."""
    for place, diameter_mm, scan, tumour_mm in trials(rng, chest, whole, numbers):
        lungs = segment_lungs(scan)
        found = map_lesions(lungs, models[SHAPE_MODEL], [models[name] for name in chest.unbiased_models])
        survey = interpret(found, lungs)
        result = outcome(survey, tumour_mm)
        if result == "missed" and is_marked(scan, lungs, tumour_mm, models):
            result = "nodule"
        yield place, diameter_mm, result, size_ratios(survey, tumour_mm) if result == "mass" else None


def main(data: Path, count: int = 500, seed: int = 0) -> int:
    """Print the outcomes by place and size. Return 1 if too few tumours are reported."""
    chests = whole_chests()
    outcomes: dict[str, Counter[str]] = {}
    sizes = []
    for index, chest in enumerate(chests):
        numbers = range(count * index // len(chests), count * (index + 1) // len(chests))
        rng, whole = np.random.default_rng([seed, index]), segment_lungs(read_scan(data / chest.series)[1])
        for place, diameter_mm, result, ratios in outcomes_in(rng, chest, whole, numbers, Models(threads=1)):
            sizes += [ratios] if ratios else []
            size = 10 + 20 * int((diameter_mm - 10) // 20)
            for group in ("All", place, f"{size} to {size + 20} mm"):
                outcomes.setdefault(group, Counter())[result] += 1
            if result == "missed":
                print(f"Missed: {chest.series}, {place}, {diameter_mm:.0f} mm", flush=True)
    table = Table(
        "Tumours", "Inserted", "As a mass", "As an opacity", "By the detector", "Missed", "Reported"
    )
    for group, n in sorted(outcomes.items()):
        counts = n.total(), n["mass"], n["opacity"], n["nodule"], n["missed"]
        table.add_row(group, *map(str, counts), f"{1 - n['missed'] / n.total():.1%}")
    Console(width=110).print(table)
    for name, ratios in zip(("longest diameter", "volume"), np.transpose(sizes), strict=True):
        low, median, high = np.percentile(ratios, [5, 50, 95])
        print(
            f"A mass's {name} over the true one: median {median:.2f}; 90 % lie from {low:.2f} to {high:.2f}."
        )
    return int(outcomes["All"]["missed"] > (1 - TARGET) * count)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *map(int, sys.argv[2:])))
