"""Trains the network that outlines a nodule and rates it."""

from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from worker.cad.measurement.outline import PATCH, network_input, spacing_for
from worker.training.data.augment import random_grid, rescanned, sample, zoom_of
from worker.training.data.cases import Case, TrainingSet
from worker.training.networks.fit import export, fit
from worker.training.networks.layers import UNet, batch_of, middle, windowed

STEPS = 4500
REAL, GENERATED = 14, 2  # per batch


class OutlineNet(UNet):
    """Predicts a mask and, from the features behind them, seven ratings and five logits of suspicion."""

    def __init__(self) -> None:
        super().__init__(3, (24, 48, 64), 1)
        self.ratings = nn.Sequential(nn.Dropout(0.2), nn.Linear(24 + 48 + 64, 12))

    def forward(self, given: Tensor) -> tuple[Tensor, Tensor]:
        """Give the mask's logits and the ratings for a batch of `network_input`."""
        hu = given[:, :1]
        calcium = (hu - 100).clamp(0, 900) / 300
        mask, fine, mid, deep = self.levels(torch.cat([windowed(hu), calcium, given[:, 1:]], 1))
        pooled = [part.mean((2, 3, 4)) for part in (middle(fine, 4), middle(mid, 2), deep)]
        return mask, self.ratings(torch.cat(pooled, 1))


def _view(rng: Generator, hu: NDArray, mask: NDArray, nodule: NDArray) -> tuple[NDArray, NDArray, float]:
    """Sample a nodule, placed and scaled with the errors of a first estimate."""
    center = nodule[:3] + rng.normal(0, 0.3 + nodule[3] / 20, 3)
    grid = random_grid(rng, center, PATCH, spacing_for(nodule[3] * np.exp(rng.normal(0.05, 0.12))), 0.1)
    return sample(hu, grid), sample(mask, grid), zoom_of(grid)


def _real(rng: Generator, case: Case, mask: NDArray) -> tuple[NDArray, NDArray]:
    hu, mask, spacing_mm = _view(rng, case.image.voxels, mask, case.nodules[0])
    if rng.random() < 0.5:  # the readers' outlines and ratings belong to the scan as it was
        hu = rescanned(rng, hu, case.slice_spacing_mm, spacing_mm)
    return network_input(hu, spacing_mm), mask


def _generated(rng: Generator) -> tuple[NDArray, NDArray]:
    """Generate a solid ellipsoid in noise. Its true edge is known, and anchors the readers' generous ones."""
    diameter_mm = np.exp(rng.uniform(np.log(4), np.log(32)))
    spacing_mm = spacing_for(diameter_mm * np.exp(rng.normal(0.05, 0.12)))
    radii = np.exp(rng.normal(0, rng.uniform(0, 0.25), 3)) * diameter_mm / 2 / spacing_mm
    offsets = np.moveaxis(np.indices((PATCH,) * 3), 0, -1) - (PATCH - 1) / 2 + rng.normal(0, 0.6, 3)
    scaled = offsets @ Rotation.random(rng=rng).as_matrix() / radii
    length = np.linalg.norm(scaled, axis=-1)
    depth = (1 - length) * length / np.linalg.norm(scaled / radii, axis=-1)
    mask = np.clip(depth + 0.5, 0, 1).astype(np.float32)
    lung, tissue = rng.uniform(-1000, -750), rng.uniform(-60, 120)
    blur_mm = np.hypot(rng.uniform(0.2, 0.9), 0.45) * np.array([rng.uniform(1, 1.4), 1, 1])
    hu = lung + (tissue - lung) * ndimage.gaussian_filter(mask, blur_mm / spacing_mm)
    noise = ndimage.gaussian_filter(rng.normal(size=hu.shape), 0.6 / spacing_mm)
    return network_input(hu + noise / noise.std() * rng.uniform(0, 40), spacing_mm), mask


def train_outline(data: TrainingSet, out: Path, effort: float) -> None:
    """Train the network on the readers' outlines and ratings, and on generated ellipsoids."""
    net = OutlineNet()
    targets = torch.tensor(data.ratings, dtype=torch.float32)
    # Large and subsolid nodules are few, and matter most.
    weight = np.array(
        [np.sqrt(cube.nodule[3]) * (1 + (np.mean(cube.texture or 5) < 11 / 3)) for cube in data.listed]
    )

    def loss_at(step: int, rng: Generator) -> Tensor:
        drawn = rng.choice(len(weight), REAL, p=weight / weight.sum())
        examples = [_real(rng, data.cubes[i], data.masks[i]) for i in drawn]
        given, masks = zip(*examples, *(_generated(rng) for _ in range(GENERATED)), strict=True)
        mask = batch_of(list(masks))
        logits, ratings = net(torch.from_numpy(np.array(given)))
        share, axes = torch.sigmoid(logits), (1, 2, 3, 4)
        size = mask.sum(axes) + 10
        per_voxel = functional.binary_cross_entropy_with_logits(logits, mask, reduction="none")
        outline_loss = (per_voxel.sum(axes) + 4 * ((share - mask) ** 2).sum(axes)) / size.sqrt() / 20
        volume_loss = ((share.sum(axes) + 10) / size).log().abs()
        rated = ~targets[drawn].isnan().any(1)
        ratings, wanted = ratings[:REAL][rated], targets[drawn][rated]
        rating_loss = functional.smooth_l1_loss(ratings[:, :7] + 3, wanted[:, :7], reduction="sum") / 4
        rating_loss += functional.cross_entropy(ratings[:, 7:], wanted[:, 7:], reduction="sum")
        return (outline_loss + 0.3 * volume_loss).mean() + 0.4 * rating_loss / REAL

    fit(net, loss_at, round(STEPS * effort), out / "outline.pt", rate=3e-3)
    export(net, PATCH, out / "outline.onnx", channels=2)
