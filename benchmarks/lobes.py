"""How often the lobe is named, and named rightly, on traced scans that the model did not learn from.

python -m benchmarks.lobes DATA [MODELS]
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.anatomy.lobes import LOBES, LobeMap, find_lobes
from worker.cad.anatomy.lungs import LABELS, Lungs, segment_lungs
from worker.cad.morphology import bounding_box
from worker.cad.networks import SHIPPED, Models
from worker.cad.resample import bounds_mm, onto
from worker.cad.volume import Volume
from worker.training.data.augment import thickened
from worker.training.data.fissures import TracedLung, traced_scans
from worker.training.data.images import read_scan

PLACES_PER_LITRE = 400
THIN_MM = 2.5
HEAD = "Named | Right, of those named | Among the one or two given | Likeliest is right |"


def places_in(lungs: Lungs, traced: TracedLung) -> NDArray:
    """Draw places evenly from the whole of a lung, up to its fissures and its pleura."""
    rng, indices = np.random.default_rng(0), np.argwhere(lungs.labels.voxels == LABELS[traced.side])
    count = round(len(indices) * lungs.labels.voxel_volume_mm3 / 1e6 * PLACES_PER_LITRE)
    return lungs.labels.to_patient(rng.choice(indices, count) + rng.uniform(-0.5, 0.5, (count, 3)))


def outcomes(lobes: LobeMap, traced: TracedLung, places_mm: NDArray) -> NDArray[np.bool_]:
    """Say of each place whether one lobe is named, the true one is given, and it is the likeliest."""
    truth, answers = traced.lobe_indices(places_mm), [lobes.lobes_at(place) for place in places_mm]
    given = [LOBES[traced.side][index] in answer for index, answer in zip(truth, answers, strict=True)]
    likeliest = lobes.probabilities(traced.side, places_mm).argmax(axis=1)
    return np.column_stack([[len(answer) == 1 for answer in answers], given, likeliest == truth])


def row(name: str, parts: list[NDArray]) -> str:
    named, given, likeliest = np.vstack(parts).T
    shares = named.mean(), given[named].mean(), given.mean(), likeliest.mean()
    return f"| {name} | " + " | ".join(f"{100 * share:.1f} %" for share in shares) + " |"


def distance_errors_mm(lobes: LobeMap, traced: TracedLung, places_mm: NDArray) -> list[float]:
    """Measure places within 6 mm of an oblique fissure that was traced as a line; NaN where none is seen."""
    true_mm = np.abs(traced.oblique.height_mm(places_mm))
    near = (true_mm < 6) & traced.oblique.is_line
    if traced.horizontal:
        near &= np.abs(traced.horizontal.height_mm(places_mm)) > 12
    found_mm = np.array([lobes.fissure_distance_mm(place) for place in places_mm[near][:25]], float)
    return list(np.abs(found_mm - true_mm[near][:25]))


def refiltered(change: Callable[[NDArray], NDArray]) -> Callable[[Volume, Lungs], Volume]:
    return lambda scan, _: Volume(change(np.maximum(scan.voxels, -1024)).astype(np.int16), scan.affine)


def thick(scan: Volume, _: Lungs) -> Volume:
    return Volume(thickened(scan.voxels, 5 / scan.spacing_mm[0], 0.5).astype(np.int16), scan.affine)


def half(upper: bool) -> Callable[[Volume, Lungs], Volume]:
    def cut(scan: Volume, lungs: Lungs) -> Volume:
        middle = round(scan.to_index(lungs.labels.to_patient(ndimage.center_of_mass(lungs.aerated)))[0])
        return scan.crop((slice(middle, None) if upper else slice(middle), slice(None), slice(None)))

    return cut


def noisy(hu: NDArray) -> NDArray:
    return hu + 100 * np.random.default_rng(0).standard_normal(hu.shape, np.float32)


def resected(scan: Volume, lungs: Lungs, traced: TracedLung, lobe_index: int) -> Volume:
    """Remove a lobe, and stretch the others from their middle until the lung has its old shape and volume."""
    lung = Volume((lungs.labels.voxels == LABELS[traced.side]) * np.uint8(255), lungs.labels.affine)
    lung = lung.crop(bounding_box(lung.voxels, 2))
    coarse = Volume(lung.voxels[::3, ::3, ::3] > 0, lung.affine @ np.diag([3, 3, 3, 1]))
    kept = coarse.voxels.copy()
    kept[kept] = traced.lobe_indices(coarse.to_patient(np.argwhere(kept))) != lobe_index
    middle = np.array(np.unravel_index(ndimage.distance_transform_edt(kept).argmax(), kept.shape))
    outwards = np.indices(kept.shape).reshape(3, -1).T - middle
    outwards = outwards / np.maximum(np.linalg.norm(outwards, axis=1, keepdims=True), 1)

    def radii(mask: NDArray) -> NDArray:
        steps = (ndimage.map_coordinates(mask, (middle + outwards * r).T, float, order=0) for r in range(45))
        return np.reshape(sum(steps), mask.shape)

    shrink = ndimage.gaussian_filter(np.clip((radii(kept) - 1) / radii(coarse.voxels), 0.3, 1), 1)
    box = tuple(map(slice, *np.sort(scan.to_index(bounds_mm(lung)), axis=0).astype(int).clip(0)))
    part, voxels = scan.crop(box), np.array(scan.voxels)
    inside, center = onto(lung, part, 0).voxels > 128, part.to_index(coarse.to_patient(middle))
    factors = onto(Volume(shrink.astype(np.float32), coarse.affine), part, 1).voxels[inside]
    sources = center + (np.argwhere(inside) - center) * factors[:, None]
    voxels[box][inside] = ndimage.map_coordinates(part.voxels, sources.T, order=1)
    return Volume(voxels, scan.affine)


VARIANTS = {
    "5 mm slices": thick,
    "Softer kernel": refiltered(lambda hu: ndimage.uniform_filter(hu, (1, 3, 3))),
    "Sharper kernel": refiltered(lambda hu: 2 * hu - ndimage.uniform_filter(hu, (1, 3, 3))),
    "100 HU more noise": refiltered(noisy),
    "Upper half of the chest": half(upper=True),
    "Lower half of the chest": half(upper=False),
}


def main(data: Path, models: Path = SHIPPED) -> None:
    network = Models(models, threads=1)["lobes"]
    pooled, errors_mm, seconds, noticed = defaultdict(list), [], [], defaultdict(list)
    print(f"| Scan | {HEAD}\n|---|---|---|---|---|")
    for folder, of_scan in traced_scans("validation").items():
        _, scan = read_scan(data / folder)
        lungs = segment_lungs(scan)
        start, lobes = time.process_time(), find_lobes(scan, lungs, network)
        for side in LOBES:
            lobes.probabilities(side, np.zeros((1, 3)))
        seconds.append(time.process_time() - start)

        places = [(traced, places_in(lungs, traced)) for traced in of_scan]
        found = [outcomes(lobes, *each) for each in places]
        print(row(f"{Path(folder).name}, {scan.spacing_mm[0]:.3g} mm", found), flush=True)
        for traced in of_scan:
            for index, lobe in enumerate(LOBES[traced.side]):
                without = find_lobes(resected(scan, lungs, traced, index), lungs, network)
                noticed[lobe].append(without.lost_lobe_side is traced.side)
        if scan.spacing_mm[0] > THIN_MM + 0.01:
            continue
        pooled[f"All up to {THIN_MM} mm"] += found
        for (traced, points), outcome in zip(places, found, strict=True):
            pooled[f"Their {traced.side} lungs"].append(outcome)
            errors_mm += distance_errors_mm(lobes, traced, points)
        for name, change in VARIANTS.items():
            changed = change(scan, lungs)
            lobes = find_lobes(changed, segment_lungs(changed), network)
            for traced, points in places:
                imaged = [changed.holds(point) for point in points[::3]]
                pooled[name].append(outcomes(lobes, traced, points[::3][imaged]))

    print(f"\n| Scans | {HEAD}\n|---|---|---|---|---|")
    print(*(row(name, parts) for name, parts in pooled.items()), sep="\n")
    median, high = np.nanpercentile(errors_mm, [50, 90])
    print(
        f"\nA fissure is seen from {np.isfinite(errors_mm).mean():.0%} of {len(errors_mm)} places near one."
    )
    print(f"The distance is off by {median:.1f} mm in the median, and {high:.1f} mm at the 90th percentile.")
    for lobe, found in sorted(noticed.items()):
        print(f"A removed {lobe} is noticed in {sum(found)} of {len(found)} lungs.")
    print(f"CPU seconds for both lungs: median {np.median(seconds):.2f}, most {max(seconds):.2f}.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
