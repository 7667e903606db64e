"""How well pleural fluid is found and measured, when it is painted into real chests.

python -m benchmarks.effusions DATA

Each chest gets one effusion, and is judged only by image models that did not learn from its patient.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.inserted_tumours import whole_chests
from tests.worker.cad.paint import filled, lung_of
from worker.cad.anatomy.lesion_map import map_lesions
from worker.cad.anatomy.lungs import VOXEL_ML, segment_lungs
from worker.cad.anatomy.survey import interpret
from worker.cad.networks import SHAPE_MODEL, Models
from worker.cad.nodule import OpacityKind, Side
from worker.cad.volume import Volume
from worker.training.data.images import read_scan

PERCENT_OF_LUNG = (6, 45)


def fluid_in(rng: Generator, lung: NDArray) -> NDArray[np.bool_]:
    """Fill the back of a lung with a layer that is deepest at the base and climbs the walls."""
    z, y, x = np.indices(lung.shape, sparse=True)
    depth = y - rng.uniform(0, 0.4) * z + 0.004 * (x - np.nonzero(lung)[2].mean()) ** 2
    return lung & (depth > np.percentile(depth[lung], 100 - rng.uniform(*PERCENT_OF_LUNG)))


def main(data: Path) -> None:
    models, ratios, rng = Models(threads=1), [], np.random.default_rng(0)
    for index, chest in enumerate(whole_chests()):
        whole, side = segment_lungs(read_scan(data / chest.series)[1]), list(Side)[index % 2]
        scan = Volume(whole.hu, whole.labels.affine)
        fluid = fluid_in(rng, lung_of(scan, whole, side))
        lungs = segment_lungs(filled(scan, fluid, hu=10))
        found = map_lesions(lungs, models[SHAPE_MODEL], [models[name] for name in chest.unbiased_models])
        effusions = [each for each in interpret(found, lungs).lesions if each.kind is OpacityKind.EFFUSION]
        true_ml, found_ml = fluid.sum() * VOXEL_ML, sum(e.volume_ml for e in effusions if e.side is side)
        ratios.append(found_ml / true_ml)
        print(f"{chest.series}: {found_ml:.0f} of {true_ml:.0f} ml", flush=True)
    low, median, high = np.percentile(ratios, [5, 50, 95])
    print(f"{np.count_nonzero(ratios)} of {len(ratios)} are reported as an effusion.")
    print(f"Volume over the true one: median {median:.2f}; 90 % lie from {low:.2f} to {high:.2f}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
