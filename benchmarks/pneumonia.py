"""How many marks a reader is shown when patchy pneumonia is painted into the validation scans.

    python -m benchmarks.pneumonia DATA

The public data holds no scan of pneumonia. Painted patches have none of its bronchograms or septal lines.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from worker.cad.anatomy.lungs import Lungs, segment_lungs
from worker.cad.detection.detect import Mark, lung_region, mark_nodules
from worker.cad.detection.diffuse import fold_diffuse
from worker.cad.detection.operating_point import is_reported
from worker.cad.networks import Models
from worker.cad.resample import onto
from worker.cad.volume import Volume
from worker.protocol.options import Options
from worker.training.data.images import read_scan
from worker.training.data.labels import Labels
from worker.training.evaluation.marking import best_hit

SEED = 1  # the rule was set on other paintings


def with_pneumonia(image: Volume, lungs: Lungs, rng: np.random.Generator) -> Volume:
    """Paint patches of ground glass, 5 to 20 mm wide with denser cores, into a third of the lungs."""

    def noise(sigma: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.standard_normal(lungs.hu.shape, np.float32), sigma)
        return field / field.std()

    patches, region = noise(2) + 0.3 * noise(0.7), special.expit(4 * (noise(12) - 0.43))
    added_hu = 350 * special.expit(4 * (patches - 0.4)) + 350 * special.expit(4 * (patches - 1.8))
    added_hu *= region * (lungs.labels.voxels > 0)
    added_hu = onto(Volume(added_hu, lungs.labels.affine), image, 0).voxels
    return Volume(
        (image.voxels + added_hu * np.clip(image.voxels / -800, 0, 1)).astype(np.int16), image.affine
    )


def reported_marks(scan: Volume, lungs: Lungs) -> list[Mark]:
    """Mark a scan at the default operating point."""
    marks = mark_nodules(lung_region(scan, lungs), lungs.search_parts(), Models())
    return [mark for mark in marks if is_reported(mark, Options())]


def main(data: Path) -> None:
    """Print how many marks each scan gets, and what is left when those in haze are folded."""
    labels = Labels(data)
    print("| Scan | Marks when healthy | Painted | Folded | Opacities | Reference nodules still marked |")
    print("|---|---|---|---|---|---|")
    for number, folder in enumerate(labels.scans("validation")):
        uid, scan = read_scan(folder)
        healthy = segment_lungs(scan)
        sick = with_pneumonia(scan, healthy, np.random.default_rng([SEED, number]))
        lungs = segment_lungs(sick)
        painted = reported_marks(sick, lungs)
        left, opacities = fold_diffuse(painted, lungs)
        kept = [best_hit(left, nodule) is not None for nodule in labels.nodules[uid]]
        counts = " | ".join(str(len(x)) for x in (reported_marks(scan, healthy), painted, left, opacities))
        print(f"| {folder.name} | {counts} | {sum(kept)} of {len(kept)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
