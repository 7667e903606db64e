"""Trains the model of where lung should be, on lung masks out of which lesions are cut."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from rich.progress import track
from torch import Tensor

from worker.cad.anatomy.chest_grid import SHAPE, SHAPE_CHANNELS
from worker.cad.anatomy.lungs import LEFT, RIGHT
from worker.cad.morphology import bounding_box
from worker.cad.resample import upright
from worker.cad.volume import Volume
from worker.training.data.cases import TrainingSet
from worker.training.data.chest_warp import random_field_of_view, warped
from worker.training.data.images import read_metaimage
from worker.training.data.labels import DataError, read_table
from worker.training.data.lesion_shapes import OneLung, lesions, noise, ramp
from worker.training.networks.chest_net import ChestNet, Example, export_chest_net, lesion_loss
from worker.training.networks.fit import fit

STEPS = 2100
BATCH = 6
MASK_MM = 3.0
LUNA16_RIGHT, LUNA16_LEFT, LUNA16_AIRWAY = 4, 3, 5
OPEN_LUNGS_RATIO = (0.55, 1.25)  # left over right; beyond it a lung is sick or the mask is wrong
MAX_AIRWAY_ML = 200  # more has leaked into a lung


def _labelled(data: TrainingSet) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
    """Yield the train split's right lung, left lung and airway: LUNA16's masks, or else our own."""
    root = data.labels.root / "labels"
    if (root / "lungs-3mm").is_dir():
        patients = data.labels.patients("train")
        rows = read_table(root / "scan_geometry.csv", ["seriesuid", "patient_id"])
        uids = sorted(row["seriesuid"] for row in rows if row["patient_id"] in patients)
        for uid in track(uids, "Reading lung masks", transient=True):
            labels = read_metaimage(root / f"lungs-3mm/{uid}.mha").voxels
            yield labels == LUNA16_RIGHT, labels == LUNA16_LEFT, labels == LUNA16_AIRWAY
        return
    for lungs in (scan.lungs for scan in data.scans if scan.lungs):
        parts = lungs.labels.voxels == RIGHT, lungs.labels.voxels == LEFT, lungs.airway
        volumes = (Volume(part.astype(np.float32), lungs.labels.affine) for part in parts)
        right, left, airway = (upright(volume, MASK_MM).voxels > 0.5 for volume in volumes)
        yield right, left, airway


def open_lung_masks(data: TrainingSet) -> list[NDArray]:
    """Return each pair of open lungs as two channels: 1 in the right and -1 in the left; and the airway."""
    masks = []
    for right, left, airway in _labelled(data):
        ratio = left.sum() / max(right.sum(), 1)
        if (
            OPEN_LUNGS_RATIO[0] < ratio < OPEN_LUNGS_RATIO[1]
            and airway.sum() * MASK_MM**3 < 1000 * MAX_AIRWAY_ML
        ):
            box = bounding_box(right | left)
            if np.nonzero(right[box])[2].mean() < np.nonzero(left[box])[2].mean():
                masks.append(np.array([right[box].astype(np.int8) - left[box], airway[box]], np.int8))
    if not masks:
        raise DataError(f"{data.labels.root} holds no mask or scan of two open lungs in the train split")
    return masks


def _example(rng: Generator, mask: NDArray) -> Example:
    (signed, airway), spacing_mm = warped(rng, mask, MASK_MM, np.array(mask.shape[1:]) * MASK_MM)
    field = random_field_of_view(rng, spacing_mm)
    lungs = [OneLung.of(np.maximum(signed * side, 0) * field, side, spacing_mm) for side in (1, -1)]
    shares = lesions(rng, lungs, rng.choice(4, p=[0.2, 0.3, 0.3, 0.2]))
    air = np.abs(signed) - shares.sum(axis=0)
    if rng.random() < 0.15:  # cavities and air bronchograms
        air += shares.sum(axis=0) * ramp(noise(rng, SHAPE, 1.5) - rng.uniform(0.8, 2), 0.5)
    # A threshold, unlike these masks, leaves out the large vessels, and its edge moves with the breath.
    z, y, x = np.ogrid[tuple(map(slice, SHAPE))]
    hila = np.exp(-(((z - 34) / 11) ** 2)) * np.exp(-(((y - 24) / 8) ** 2)) * np.exp(-(((x - 32) / 16) ** 2))
    vessels = noise(rng, SHAPE, 0.7) + hila.astype(np.float32) * rng.uniform(0, 2.2) - rng.uniform(2.8, 4)
    air = ramp(air - rng.uniform(0.35, 0.65), rng.uniform(0.6, 0.7)) * (1 - ramp(vessels, 1.5))
    airway = airway * (np.abs(x - 32) < rng.uniform(4, 14)) * (rng.random() < 0.8)
    return np.array([air * field, airway * field, 1 - field]), shares, field


def fitted_lung_shape(data: TrainingSet, out: Path, effort: float) -> ChestNet:
    """Train the network, or restore it from its checkpoint in `out`."""
    net, masks = ChestNet(SHAPE_CHANNELS), open_lung_masks(data)

    def loss_at(step: int, rng: Generator) -> Tensor:
        return lesion_loss(net, (_example(rng, masks[i]) for i in rng.integers(len(masks), size=BATCH)))

    fit(net, loss_at, max(1, round(STEPS * effort)), out / "lung-shape.pt")
    return net


def train_lung_shape(data: TrainingSet, out: Path, effort: float) -> None:
    """Train the network and write `lung-shape.onnx`."""
    export_chest_net(fitted_lung_shape(data, out, effort), SHAPE_CHANNELS, out / "lung-shape.onnx")
