"""Trains the network that finds masses and airless lung, on lesions painted into the training scans.

The train split holds no real mass, effusion or collapse.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from worker.cad.anatomy.lungs import LEFT, RIGHT
from worker.cad.anatomy.opacities import GRID_MM
from worker.cad.morphology import dilated
from worker.cad.resample import downsample_by_two
from worker.cad.volume import Volume
from worker.training.data.augment import sample
from worker.training.data.cases import TrainingSet
from worker.training.networks.fit import export, fit
from worker.training.networks.layers import UNet, windowed

STEPS = 3600
CROP = 40
BATCH = 6
PLACES = np.moveaxis(np.indices((CROP,) * 3, np.float32), 0, -1)


class OpacityNet(UNet):
    """HU at 4 mm to logits of: neither, mass, airless lung."""

    def __init__(self) -> None:
        super().__init__(2, (16, 32, 64), 3)

    def forward(self, hu: Tensor) -> Tensor:
        """Return each voxel's logits."""
        soft_tissue = hu.clamp(-160, 240) / 200  # tells fat, fluid and contrast apart
        return self.levels(torch.cat([windowed(hu), soft_tissue], 1))[0]


@dataclass(frozen=True, eq=False)
class Chest:
    """At 4 mm. `lung` is the share of lung, positive on the right and negative on the left."""

    hu: NDArray
    lung: NDArray
    unknown: NDArray
    lung_points: NDArray


def _chests(data: TrainingSet) -> list[Chest]:
    chests = []
    for scan in data.scans:
        assert scan.lungs
        labels = scan.lungs.labels
        hu = downsample_by_two(Volume(scan.lungs.hu, labels.affine))
        lung = downsample_by_two(
            Volume((labels.voxels == RIGHT).astype(np.int8) - (labels.voxels == LEFT), labels.affine)
        )
        places = hu.to_patient(np.moveaxis(np.indices(hu.voxels.shape), 0, -1))
        unknown = np.zeros(hu.voxels.shape, np.float32)
        for *index, diameter in np.vstack([scan.nodules, scan.excluded]):
            if diameter > 12:
                unknown[np.linalg.norm(places - scan.image.to_patient(index), axis=-1) < diameter * 0.8] = 1
        chests.append(Chest(hu.voxels, lung.voxels, unknown, np.argwhere(np.abs(lung.voxels) > 0.5)))
    return chests


def _smooth_noise(rng: Generator, cells: int) -> NDArray:
    """Smooth noise of about unit spread over the crop."""
    knots = torch.from_numpy(rng.standard_normal((1, 1, cells, cells, cells), np.float32))
    return (
        1.6 * functional.interpolate(knots, (CROP,) * 3, mode="trilinear", align_corners=True)[0, 0].numpy()
    )


def _ramp(depth: NDArray, width: float = 1.0) -> NDArray:
    return np.clip(depth / width + 0.5, 0, 1)


def _mass(rng: Generator, lung: NDArray) -> tuple[NDArray, NDArray]:
    """A lumpy ball's share of each voxel, and its HU. Half sit on the pleura or a hilum."""
    inside = lung > 0.5
    places = np.argwhere(inside & dilated(~inside, 2) if rng.random() < 0.5 else inside)
    diameter_mm = float(np.exp(rng.uniform(np.log(18), np.log(95))))
    radius = diameter_mm / 2 / GRID_MM
    stretch = Rotation.random(rng=rng).as_matrix() * np.exp(rng.normal(0, 0.18, 3))
    center = places[rng.integers(len(places))] if len(places) else PLACES[0, 0, 0]
    offsets = (PLACES - np.float32(center)) @ stretch.astype(np.float32)
    depth = radius - np.sqrt(np.einsum("...i,...i", offsets, offsets))
    depth += _smooth_noise(rng, 8) * radius * rng.uniform(0, 0.15) + _smooth_noise(rng, 20) * rng.uniform(
        0, 0.6
    )
    hu = rng.uniform(10, 70) + _smooth_noise(rng, 12) * rng.uniform(3, 20)
    if rng.random() < 0.15:  # a cavity
        hu -= 1000 * _ramp(depth - radius * rng.uniform(0.4, 0.9) + _smooth_noise(rng, 10))
    reach = _ramp(ndimage.uniform_filter(lung, 5) - 0.12, 0.1) if rng.random() < 0.3 else lung  # invasion
    return _ramp(depth, rng.uniform(1, 1.8)) * reach, hu


def _airless(rng: Generator, lung: NDArray) -> tuple[NDArray, NDArray]:
    if rng.random() < 0.5:  # fluid lifts the lung off the back and the base
        lift = rng.uniform(4, 22) * np.array([-rng.uniform(0, 0.8), 1, rng.normal(0, 0.2)], np.float32)
        behind = ndimage.shift(lung, -np.rint(lift), order=0, mode="nearest")
        return lung * _ramp(0.5 - ndimage.uniform_filter(behind, 5), 0.25), rng.uniform(
            0, 30
        ) + _smooth_noise(rng, 20) * 5
    direction = rng.normal(size=3).astype(np.float32)
    depth = (PLACES - CROP / 2) @ (direction / np.linalg.norm(direction)) + rng.uniform(-6, 25)
    patchy = rng.random() < 0.5
    depth += _smooth_noise(rng, 4) * 2 + _smooth_noise(rng, 14) * (3 if patchy else 0.3)
    hu = (
        rng.uniform(0, 90) - np.maximum(_smooth_noise(rng, 20) - rng.uniform(0.3, 2.5), 0) * 400
    )  # air bronchograms
    return lung * _ramp(depth, 4 if patchy else 1), hu


def _example(rng: Generator, chest: Chest) -> tuple[NDArray, NDArray, NDArray]:
    """HU, the shares of (neither, mass, airless), and each voxel's weight."""
    center = chest.lung_points[rng.integers(len(chest.lung_points))] + rng.normal(0, 8, 3)
    scale = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.1, 3)) * [1, 1, rng.choice([1, 1, -1])]
    matrix = Rotation.from_rotvec(rng.normal(0, 0.15, 3)).as_matrix() * scale
    grid = (PLACES - CROP / 2) @ matrix.T.astype(np.float32) + np.float32(center)
    grid += np.stack([_smooth_noise(rng, 5) for _ in range(3)], -1) * rng.uniform(0, 1.3)
    grid = np.clip(grid, 0, np.array(chest.hu.shape, np.float32) - 1)
    hu, signed, unknown = (sample(voxels, grid) for voxels in (chest.hu, chest.lung, chest.unknown))
    hu += np.clip(hu - 40, 0, 150) * rng.uniform(-0.7, 1) * (rng.random() < 0.5)  # contrast
    hu += (
        np.clip(-hu, 0, 120) * rng.uniform(0, 1.1) * (rng.random() < 0.3)
    )  # a lean patient has no fat planes
    hu += np.abs(signed) * np.clip(-hu, 0, None) * rng.uniform(-0.08, 0.25)  # depth of breath

    def one_lung() -> NDArray:
        # The mask ends halfway through the pleura's partial volume, which must be covered too.
        side = np.clip(signed * np.sign(signed.sum() + rng.normal(0, 0.5) * np.abs(signed).sum()), 0, 1)
        return np.clip(np.maximum(side, ndimage.uniform_filter(side, 3)) * 4, 0, 1)

    def paint(share: NDArray, lesion_hu: NDArray) -> NDArray:
        filled = share * np.clip(-(hu + 100) / 400 + np.abs(signed), 0, 1)
        hu[...] += share * np.where(hu < -100, lesion_hu - hu, (lesion_hu - hu) * np.abs(signed))
        return filled

    mass, airless = np.zeros_like(hu), np.zeros_like(hu)
    if rng.random() < 0.25:
        airless = paint(*_airless(rng, one_lung()))
    for _ in range(rng.choice([0, 1, 1, 2])):
        mass = np.maximum(mass, paint(*_mass(rng, one_lung())) * (1 - airless))
    hu += rng.standard_normal(hu.shape, np.float32) * rng.uniform(0, 15) + rng.normal(0, 10)
    return hu, np.array([1 - mass - airless, mass, airless]), 1 - unknown


def train_opacities(data: TrainingSet, out: Path, effort: float) -> None:
    """Train the network and write `opacities.onnx`."""
    net, chests = OpacityNet(), _chests(data)

    def loss_at(step: int, rng: Generator) -> Tensor:
        examples = (_example(rng, chests[i]) for i in rng.integers(len(chests), size=BATCH))
        hu, shares, weight = (
            torch.from_numpy(np.array(part, np.float32)) for part in zip(*examples, strict=True)
        )
        logs = torch.log_softmax(net(hu[:, None]).contiguous(), 1)
        found, wanted = logs[:, 1].exp() * weight, shares[:, 1] * weight
        overlap = (2 * (found * wanted).sum((1, 2, 3)) + 20) / ((found + wanted).sum((1, 2, 3)) + 20)
        return -10 * ((logs * shares).sum(1) * weight).mean() + (1 - overlap).mean()

    fit(net, loss_at, round(STEPS * effort), out / "opacities.pt")
    export(net, CROP, out / "opacities.onnx", any_size=True)
