"""3D networks judge each candidate from the 32 mm round it. They are the better judges of small nodules."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from worker.cad.networks import Network
from worker.cad.resample import patch

PATCH = 32
BATCH = 4  # keeps the network's working set in cache

Flip = Callable[[NDArray], NDArray]
UNFLIPPED: tuple[Flip, ...] = (lambda cube: cube,)
FLIPS: tuple[Flip, ...] = (
    lambda cube: cube[::-1, ::-1, ::-1],
    lambda cube: cube[:, ::-1].transpose(0, 2, 1),
    lambda cube: cube[::-1, :, ::-1].transpose(0, 2, 1),
)


def rank_candidates(voxels: NDArray, indices: NDArray, network: Network, flips: Sequence[Flip]) -> NDArray:
    """Estimate rows of a logit and ln(diameter / 8 mm) for (n, 3) places in an upright 1 mm image.

    Each row is the mean over `flips`.
    """
    cubes = [flip(patch(voxels, index, PATCH)) for index in indices for flip in flips]
    batches = (np.array(cubes[i : i + BATCH], np.float32)[:, None] for i in range(0, len(cubes), BATCH))
    outputs = np.vstack([np.empty((0, 2)), *(network(batch)[0] for batch in batches)])
    return outputs.reshape(-1, len(flips), 2).mean(axis=1)
