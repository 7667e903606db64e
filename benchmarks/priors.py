"""Registration, matching and growth on follow-up pairs, and the time that comparing takes.

python -m benchmarks.priors DATA real             a lung really scanned twice, and a scan in two kernels
python -m benchmarks.priors DATA [SPLIT [PAIRS]]  pairs made from single scans

Each scan of the split is made into PAIRS pairs, or four. Nodules from its cubes are put into both scans
as they are, doubled or halved in volume, or into one scan only. The scan's own nodules count as unchanged.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.worker import pairs
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.methods import DEFAULT
from worker.cad.networks import Models
from worker.cad.nodule import Nodule
from worker.cad.registration.match import AnalysedScan, match_nodules
from worker.cad.registration.register import register
from worker.cad.volume import Volume
from worker.training.data.images import read_metaimage, read_scan
from worker.training.data.labels import Labels
from worker.training.data.readers import Readers

THICKNESSES_MM = (1.25, 2.0, 3.0, 1.0)
# The volume in the prior and now, for each nodule that is put into a pair.
PLAN = [(1, 1)] * 7 + [(1, 2)] * 4 + [(1, 0.5), (0, 1), (0, 1), (1, 0)]
KINDS = {(1, 1): "unchanged", (1, 2): "doubled", (1, 0.5): "halved", (0, 1): "new", (1, 0): "gone"}
LARGEST_MM = 20


@dataclass
class Truth:
    """What was done to one nodule, and where it lies in either scan."""

    kind: str
    solid: bool
    diameter_mm: float
    then_mm: NDArray
    now_mm: NDArray


def made(
    labels: Labels, split: str, per_scan: int
) -> Iterator[tuple[AnalysedScan, AnalysedScan, list[Truth]]]:
    """Make the pairs. The second visit is the current scan in half of them, and else the prior."""
    rng, readers = np.random.default_rng(0), Readers(labels.root)
    cubes = [cube for cube in labels.cubes(split) if cube.nodule[3] <= LARGEST_MM]
    supply = (cubes[index] for _ in range(100) for index in rng.permutation(len(cubes)))
    thicknesses = enumerate(cycle(THICKNESSES_MM))
    for folder in labels.scans(split):
        uid, scan = read_scan(folder)
        lungs, own = segment_lungs(scan), labels.nodules[uid]
        for number, thickness_mm in islice(thicknesses, per_scan):
            first, truths = Volume(scan.voxels.copy(), scan.affine), []
            second = Volume(scan.voxels.copy(), scan.affine)
            way = -1 if number % 2 else 1
            places = pairs.places(lungs, rng, len(PLAN), [*own[:, :3], *labels.excluded[uid][:, :3]])
            for place, (then, now), cube in zip(rng.permutation(places), PLAN, supply, strict=False):
                for volume, factor in zip((first, second)[::way], (then, now), strict=True):
                    if factor:
                        pairs.insert(volume, place, cube, readers, factor)
                truths.append((KINDS[then, now], np.mean(cube.texture) > 11 / 3, cube.nodule[3], place))
            truths += [("unchanged", False, row[3], row[:3]) for row in own]
            visit = pairs.visit(second, lungs, rng, thickness_mm)
            then, now = (pairs.examined(first), pairs.examined(visit.scan))[::way]
            yield now, then, [Truth(*t[:3], *(t[3], visit.second(t[3]))[::way]) for t in truths]


def lies_on(nodule: Nodule | None, place_mm: NDArray, diameter_mm: float) -> bool:
    """Tell whether a reported nodule is the one at a place."""
    return bool(nodule and np.linalg.norm(nodule.measurements.center_mm - place_mm) < max(diameter_mm / 2, 3))


def verdicts(
    now: AnalysedScan, then: AnalysedScan, truths: list[Truth]
) -> tuple[float, list[tuple[Truth, str, bool]]]:
    """Give the CPU seconds, and for each nodule its call and whether it was paired with itself."""
    started = time.process_time()
    nodules, absent = match_nodules(now, then, Models(), DEFAULT)
    seconds, rows = time.process_time() - started, []
    for truth in truths:
        found = next((each for each in nodules if lies_on(each, truth.now_mm, truth.diameter_mm)), None)
        lost = next((each for each in absent if lies_on(each.before, truth.then_mm, truth.diameter_mm)), None)
        if found:
            paired = lies_on(found.before, truth.then_mm, truth.diameter_mm)
            rows.append((truth, found.change or "not shown", paired))
        elif lost:
            rows.append((truth, "gone" if lost.gone else "not shown", False))
        else:
            rows.append((truth, "not reported", False))
    return seconds, rows


def report(results: list[tuple[float, list[tuple[Truth, str, bool]]]]) -> None:
    """Print the table of calls against the truth, from the `verdicts` on each pair."""
    seconds, rows = [each for each, _ in results], [row for _, some in results for row in some]
    calls = ("stable", "growing", "shrinking", "indeterminate", "new", "gone", "not shown", "not reported")
    groups = {
        kind: [row for row in rows if row[0].kind == kind] for kind in dict.fromkeys(r[0].kind for r in rows)
    }
    groups["doubled, solid, from 6 mm"] = [
        r for r in groups["doubled"] if r[0].solid and r[0].diameter_mm >= 6
    ]
    print(f"| Truth | Nodules | {' | '.join(calls)} |\n" + "|---" * (len(calls) + 2) + "|")
    for kind, group in groups.items():
        counts = (str(sum(row[1] == call for row in group)) for call in calls)
        print(f"| {kind} | {len(group)} | {' | '.join(counts)} |")
    both = [row for row in rows if row[0].kind not in ("new", "gone") and row[1] != "not reported"]
    print(f"\n{sum(row[2] for row in both)} of {len(both)} reported nodules that are in both scans match.")
    print(
        f"{len(seconds)} pairs; comparing takes {np.median(seconds):.1f} CPU s, at most {max(seconds):.1f}."
    )


def real_pair(data: Path) -> None:
    """Print how near registration brings the pair's landmarks, and what becomes of nodules put into it."""
    names = "baseline", "followup"
    scans = [read_metaimage(data / f"pair/{name}.mha") for name in names]
    landmarks = [
        scan.to_patient(np.loadtxt(data / f"pair/{name}.txt", skiprows=2)[:, ::-1])
        for scan, name in zip(scans, names, strict=True)
    ]
    lungs = [segment_lungs(scan) for scan in scans]
    for fixed, moving in (1, 0), (0, 1):
        registration = register(lungs[fixed], lungs[moving])
        errors_mm = np.linalg.norm(registration.transform(landmarks[fixed]) - landmarks[moving], axis=1)
        print(f"{names[fixed]} to {names[moving]}: {errors_mm.mean():.1f} mm on average, ", end="")
        print(f"at most {errors_mm.max():.1f}; {registration.agreement:.0%} of blocks agree.")
    print("Its own marks:", _calls(*(pairs.examined(scan) for scan in scans[::-1])))

    # Only the registration can say where the other places are, so these try what follows it.
    rng, readers = np.random.default_rng(0), Readers(data)
    cubes = (cube for cube in Labels(data).cubes("validation") if 5 < cube.nodule[3] < 12)
    results = []
    for _ in range(3):
        volumes, truths = [Volume(scan.voxels.copy(), scan.affine) for scan in scans], []
        for then_mm, factors, cube in zip(pairs.places(lungs[0], rng, len(PLAN)), PLAN, cubes, strict=False):
            places = then_mm, registration.transform(then_mm)[0]
            for volume, place, factor in zip(volumes, places, factors, strict=True):
                if factor:
                    pairs.insert(volume, place, cube, readers, factor)
            truths.append(Truth(KINDS[factors], np.mean(cube.texture) > 11 / 3, cube.nodule[3], *places))
        results.append(verdicts(pairs.examined(volumes[1]), pairs.examined(volumes[0]), truths))
    report(results)


def two_kernels(data: Path) -> None:
    """Print what becomes of the marks of one scan between two of its reconstructions."""
    soft, sharp = (pairs.examined(read_scan(data / f"chest/petctdx-a0001-philips-{k}")[1]) for k in "BL")
    print("Two kernels:", _calls(soft, sharp))


def _calls(now: AnalysedScan, then: AnalysedScan) -> str:
    nodules, absent = match_nodules(now, then, Models(), DEFAULT)
    calls = Counter(f"{each.certainty} {each.change or 'not shown'}" for each in nodules)
    calls.update(f"{each.before.certainty} {'gone' if each.gone else 'not shown'}" for each in absent)
    return ", ".join(f"{count} {call}" for call, count in calls.items()) or "none"


def main(data: Path, split: str = "validation", per_scan: str = "4") -> None:
    """Run the real pairs, or those made from a split."""
    if split == "real":
        real_pair(data)
        two_kernels(data)
        return
    report([verdicts(*pair) for pair in made(Labels(data), split, int(per_scan))])


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
