"""One patient's chest made into another's, on the grid of the anatomy models."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation
from torch.nn import functional

from worker.cad.anatomy.chest_grid import SHAPE, spacing_for
from worker.training.data.lesion_shapes import ramp

KNOTS = np.moveaxis(np.mgrid[-0.5:0.5:7j, -0.5:0.5:6j, -0.5:0.5:7j], 0, -1) * (np.array(SHAPE) - 1)
BULGES = np.array(  # where, as a share of the lungs' (z, y, x) extent from their middle; and the largest push
    [
        [(-0.12, -0.1, -0.25), (55, 0, 0)],  # the liver, under a raised diaphragm
        [(-0.18, 0, 0.28), (55, 0, 0)],  # the stomach and spleen
        [(0.28, 0.1, 0.15), (8, 0, 28)],  # the aortic arch
        [(0, 0.22, 0.15), (0, 8, 28)],  # the descending aorta
        [(0.18, -0.2, -0.15), (0, 0, -25)],  # the ascending aorta and the vena cava
        [(-0.1, -0.2, 0.3), (0, 10, 30)],  # the left ventricle
        [(-0.08, -0.15, -0.2), (0, 0, -28)],  # the right atrium
    ]
)


def warped(
    rng: Generator,
    source: NDArray,
    source_mm: float,
    extent_mm: NDArray,
    offset_mm: ArrayLike = 0,
    bulges: int = 0,
) -> tuple[NDArray, float]:
    """Stretch, turn and bend (channel, z, y, x) voxels onto the grid, and return them with its spacing.

    The lungs measure `extent_mm` and lie `offset_mm` from the middle of `source`. Nothing is mirrored, since
    the heart and the aorta have a side. `bulges` is the number of organs that are pushed into a lung.
    """
    stretch = np.exp(rng.normal(0, 0.05) + rng.normal(0, 0.06, 3))
    spacing_mm = spacing_for(extent_mm / stretch)
    places_mm = (KNOTS * spacing_mm + rng.normal(0, [14, 7, 9])) * stretch
    places_mm = places_mm @ Rotation.from_rotvec(rng.normal(0, 0.06, 3)).as_matrix()
    places_mm += rng.normal(0, rng.uniform(0, 6), KNOTS.shape)
    if rng.random() < 0.25:  # one side has lost volume: its diaphragm rises, and the mediastinum follows
        side = rng.choice([-1, 1])
        z, _, x = np.moveaxis(places_mm / extent_mm, -1, 0).copy()
        places_mm[..., 0] -= rng.uniform(0, 50) * ramp(side * x, 0.3) * ramp(-z, 0.8)
        places_mm[..., 2] -= side * rng.uniform(0, 22) * np.exp(-((x / 0.25) ** 2))
    for _ in range(bulges):
        where, push_mm = BULGES[rng.integers(len(BULGES))]
        center_mm = (where + rng.normal(0, 0.04, 3)) * extent_mm
        nearness = np.exp(
            -((places_mm - center_mm) ** 2).sum(-1, keepdims=True) / (2 * rng.uniform(35, 55) ** 2)
        )
        places_mm -= nearness * push_mm * rng.uniform(0.3, 1)
    places = 2 * (places_mm + offset_mm) / (np.array(source.shape[1:]) * source_mm)
    knots = torch.from_numpy(places[..., ::-1].astype(np.float32)).permute(3, 0, 1, 2)[None]
    grid = functional.interpolate(knots, SHAPE, mode="trilinear", align_corners=True).permute(0, 2, 3, 4, 1)
    voxels = functional.grid_sample(torch.from_numpy(source).float()[None], grid, align_corners=False)
    return voxels[0].numpy(), spacing_mm


def random_field_of_view(rng: Generator, spacing_mm: float) -> NDArray:
    """Return ones where a scan has images: usually round both whole lungs, and sometimes not."""
    z, y, x = (axis - n / 2 for axis, n in zip(np.ogrid[tuple(map(slice, SHAPE))], SHAPE, strict=True))
    low, high = rng.uniform(-45, -22), rng.uniform(24, 45)
    if rng.random() < 0.15:
        low, high = (rng.uniform(-22, 12), high) if rng.random() < 0.6 else (low, rng.uniform(-12, 22))
    radius = rng.uniform(115 if rng.random() < 0.15 else 150, 250) / spacing_mm
    return ((z > low) & (z < high) & (np.hypot(y - rng.normal(0, 3), x) < radius)).astype(np.float32)
