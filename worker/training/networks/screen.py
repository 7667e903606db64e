"""Trains the network that finds candidates."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from worker.cad.detection.sampling import sample
from worker.cad.detection.screen import find_candidates
from worker.cad.networks import Network
from worker.cad.resample import patch
from worker.training.data.augment import mirrored, random_grid, rescanned
from worker.training.data.cases import Case, TrainingSet
from worker.training.networks.fit import as_network, export, fit
from worker.training.networks.layers import Residual, batch_of, conv, windowed
from worker.training.networks.quantise import quantise
from worker.training.networks.sliced import Sliced

STEPS = 4500
CROP = 32
MINING_MIN_LOGIT = -2.7  # lower than the product's, for more varied negatives
MINE_AT = (0.1, 0.25, 0.5, 0.75)  # shares of the training
RANGE_CUBES = 64


class ScreenNet(nn.Module):
    """Maps HU at 1 mm to logits at 2 mm, for 2,400 multiplications per cubic mm."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(conv(1, 16, 4, 2), conv(16, 16))
        self.coarse = nn.Sequential(conv(16, 32, 2, 2), conv(32, 32), Residual(conv(32, 32), conv(32, 32)))
        self.up = nn.ConvTranspose3d(32, 16, 2, 2)
        self.head = nn.Sequential(conv(16, 16, 1), nn.Conv3d(16, 1, 1))
        nn.init.constant_(self.head[-1].bias, -5)

    def forward(self, hu: Tensor) -> Tensor:
        """Return the heat map's logits."""
        fine = self.fine(windowed(hu))
        return self.head(functional.relu(fine + self.up(self.coarse(fine))))


def false_positive_peaks(cases: list[Case], network: Network, most: int) -> list[tuple[Case, NDArray, float]]:
    """Find each case's strongest peaks away from all findings, with their logits."""
    found = []
    for case in cases:
        indices, logits = find_candidates(case.image, case.parts, network, MINING_MIN_LOGIT)
        found += [(case, indices[i], float(logits[i])) for i in np.flatnonzero(case.is_clear(indices))[:most]]
    return found


def _example(rng: Generator, case: Case, center: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Draw a crop, with each heat-map voxel's weight as a positive and whether it is a negative."""
    grid = random_grid(rng, center, CROP)
    places = mirrored((grid[::2, ::2, ::2] + grid[1::2, 1::2, 1::2]) / 2, case.image.voxels.shape)
    positive, negative = np.zeros(places.shape[:3], np.float32), np.ones(places.shape[:3], bool)
    for is_nodule, findings in ((True, case.nodules), (False, case.excluded)):
        for *index, diameter in findings[np.abs(findings[:, :3] - center).max(axis=1) < 50]:
            distance = np.linalg.norm(places - np.float32(index), axis=-1)
            negative &= distance > (diameter / 2 + 2 if diameter > 0 else 5)
            if is_nodule and (core := distance < max(2, diameter / 4)).any():
                positive += core / max(core.sum(), 3)  # each nodule weighs the same
    return rescanned(rng, sample(case.image.voxels, grid), case.slice_spacing_mm), positive, negative


def train_screen(data: TrainingSet, out: Path, effort: float) -> None:
    """Train `screen.onnx`, mining its own false positives as it goes."""
    net, steps = ScreenNet(), round(STEPS * effort)
    mined: dict[int, list] = {}

    def loss_at(step: int, rng: Generator) -> Tensor:
        round_ = sum(step >= share * steps for share in MINE_AT)
        if round_ not in mined:
            mined[round_] = false_positive_peaks(data.scans, as_network(net), 200) if round_ else []
        places = []
        for reach in [11] * 9 + [22] * 2:
            cube = data.cubes[rng.integers(len(data.cubes))]
            places.append((cube, cube.nodules[0, :3] + rng.uniform(-reach, reach, 3)))
        for hard in (True, True, True, False, False):
            scan = data.scans[rng.integers(len(data.scans))]
            center = scan.lung_points[rng.integers(len(scan.lung_points))]
            if hard and mined[round_]:
                scan, center, _ = mined[round_][rng.integers(len(mined[round_]))]
            places.append((scan, center + rng.uniform(-8, 8, 3)))
        hu, positive, negative = map(batch_of, zip(*(_example(rng, *place) for place in places), strict=True))
        logits = net(hu)
        probability = torch.sigmoid(logits)
        missed = positive * functional.softplus(-logits) * (1.05 - probability)
        false = negative * functional.softplus(logits) * probability**2
        return (missed.sum() + 0.1 * false.sum()) / len(hu)

    fit(net, loss_at, steps, out / "screen.pt")
    export_screen(net, data.cubes, out / "screen.onnx")


def export_screen(net: ScreenNet, cubes: list[Case], path: Path) -> None:
    """Write the net in 2D convolutions of 8 bits, with the ranges that it reaches on some of the cubes."""
    some = cubes[:: max(len(cubes) // RANGE_CUBES, 1)]
    with TemporaryDirectory() as folder:
        export(Sliced(net), CROP, exact := Path(folder, path.name), any_size=True)
        quantise(exact, (patch(c.image.voxels, c.nodules[0, :3], 48)[None, None] for c in some), path)
