"""Second pass of the detector: a larger network judges each candidate, the likely ones from four sides."""

import numpy as np
from numpy.typing import NDArray

from worker.cad.networks import Network
from worker.cad.resample import patch

PATCH = 32
BATCH = 4  # keeps the network's working set in cache
MORE_VIEWS_FROM_LOGIT = -2.5  # first view's logit
MORE_VIEWS = (
    lambda cube: cube[::-1, ::-1, ::-1],
    lambda cube: cube[:, ::-1].transpose(0, 2, 1),
    lambda cube: cube[::-1, :, ::-1].transpose(0, 2, 1),
)


def rank_candidates(voxels: NDArray, indices: NDArray, network: Network) -> tuple[NDArray, NDArray]:
    """Estimate a logit and a diameter in mm for each of (n, 3) places in an upright 1 mm image."""
    cubes = [patch(voxels, index, PATCH) for index in indices]
    outputs = _run(network, cubes)
    again = np.flatnonzero(outputs[:, 0] > MORE_VIEWS_FROM_LOGIT)
    more = _run(network, [view(cubes[i]) for i in again for view in MORE_VIEWS])
    outputs[again] = (outputs[again] + more.reshape(-1, len(MORE_VIEWS), 2).sum(axis=1)) / (
        1 + len(MORE_VIEWS)
    )
    return outputs[:, 0], 8 * np.exp(outputs[:, 1])


def _run(network: Network, cubes: list[NDArray]) -> NDArray:
    batches = (np.array(cubes[i : i + BATCH], np.float32)[:, None] for i in range(0, len(cubes), BATCH))
    return np.vstack([np.empty((0, 2)), *(network(batch)[0] for batch in batches)])
