"""Where a chest should hold air and does not, by the lungs' shape and by a second look at the image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from worker.cad.anatomy import chest_grid
from worker.cad.anatomy.chest_grid import SHAPE_CHANNELS, UNSEEN
from worker.cad.anatomy.lungs import Lungs
from worker.cad.morphology import bounding_box
from worker.cad.networks import Network
from worker.cad.resample import bounds_mm
from worker.cad.volume import Volume

MAX_SHIFT_MM = 10  # of the lungs' bounds, which training varies by as much


@dataclass(frozen=True, eq=False)
class LesionMap:
    """Two opinions, for each voxel of `grid`, of the probability that it is lung without air.

    `by_shape` knows only the air-filled mask, and `by_image` knows organs too. `kinds` are the probabilities
    that what fills it is a mass, an effusion or consolidation. `channels` are what the models saw.
    """

    grid: Volume
    by_shape: NDArray
    by_image: NDArray
    kinds: NDArray
    channels: NDArray


def map_lesions(lungs: Lungs, lung_shape: Network, chest_image: Sequence[Network]) -> LesionMap:
    """Run both anatomy models on a grid round the lungs."""
    bounds = chest_grid.expected_bounds(lungs)
    grid = chest_grid.grid_round(bounds)
    channels = chest_grid.channels(lungs, chest_grid.box_round(lungs, grid))
    given = chest_grid.sampled(channels, grid)
    by_shape, _ = _predict([lung_shape], given, SHAPE_CHANNELS)
    if (airless := by_shape > 0.9).any():  # the lungs reach farther than their air does
        corners = np.vstack([bounds, bounds_mm(grid.crop(bounding_box(airless)))])
        wider = np.array([corners.min(axis=0), corners.max(axis=0)])
        if np.abs(wider - bounds).max() > MAX_SHIFT_MM:
            grid = chest_grid.grid_round(wider)
            given = chest_grid.sampled(channels, grid)
            by_shape, _ = _predict([lung_shape], given, SHAPE_CHANNELS)
    by_image, kinds = _predict(chest_image, given, len(given))
    return LesionMap(grid, by_shape, by_image, kinds, given)


def _predict(networks: Sequence[Network], given: NDArray, channels: int) -> tuple[NDArray, NDArray]:
    """Return the probabilities of a lesion and of its kinds, pooled over the networks."""
    outputs = [network(given[None, :channels]) for network in networks]
    lesion, kinds = (np.concatenate(output) for output in zip(*outputs, strict=True))
    kinds = special.softmax(kinds, axis=1).mean(axis=0)
    for axis in (1, 2, 3):
        kinds = kinds.repeat(2, axis)
    return special.expit(lesion[:, 0].mean(axis=0)) * (1 - given[UNSEEN]), kinds
