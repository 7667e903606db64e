"""Sensitivity at the default operating point on the validation cubes under simulated acquisitions.

python -m benchmarks.acquisitions DATA
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from worker.cad.detection.detect import mark_nodules
from worker.cad.detection.operating_point import is_reported
from worker.cad.networks import Models
from worker.cad.volume import Volume
from worker.protocol.options import Options
from worker.training.data.augment import thickened
from worker.training.data.images import read_cube
from worker.training.data.labels import Labels
from worker.training.evaluation.marking import best_hit

RNG = np.random.default_rng(0)
ACQUISITIONS = {
    "as scanned": lambda hu: hu,
    "softer kernel": lambda hu: ndimage.gaussian_filter(hu, (0, 0.7, 0.7)),
    "sharper kernel": lambda hu: 2 * hu - ndimage.gaussian_filter(hu, (0, 0.9, 0.9)),
    "low dose: 60 HU more noise at 1 mm": lambda hu: hu + RNG.normal(0, 60, hu.shape),
    "contrast: soft tissue up to 150 HU denser": lambda hu: hu + np.clip(hu, 0, 150),
    "3 mm slices": lambda hu: thickened(hu, 3, RNG.random()),
    "5 mm slices": lambda hu: thickened(hu, 5, RNG.random()),
}


def main(data: Path) -> None:
    """Print the sensitivity under each simulated acquisition."""
    cubes = [(cube.nodule, read_cube(cube.path)) for cube in Labels(data).cubes("validation")]
    large = np.array([nodule[3] >= 6 for nodule, _ in cubes])
    print(f"| Acquisition | All {len(cubes)} | The {large.sum()} of 6 mm and over |\n|---|---|---|")
    for name, rescan in ACQUISITIONS.items():
        found = np.zeros(len(cubes), bool)
        for number, (nodule, image) in enumerate(cubes):
            voxels = np.rint(rescan(np.maximum(image.voxels, -1024).astype(np.float32))).astype(np.int16)
            hit = best_hit(mark_nodules(Volume(voxels, image.affine), None, Models()), nodule)
            found[number] = hit is not None and is_reported(hit, Options())
        print(f"| {name} | {found.mean():.2f} | {found[large].mean():.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
