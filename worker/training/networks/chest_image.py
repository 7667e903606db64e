"""Trains the model that tells lesions from organs in the image, starting from the shape model.

Real chests are few, so it has three members, each of which leaves out a third of the patients. Together they
are the shipped model, and each alone can be tested on the patients that it has not seen.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from rich.progress import track
from torch import Tensor

from worker.cad.anatomy.chest_grid import CHANNELS, SHAPE_CHANNELS
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.networks import IMAGE_MODELS, Network
from worker.training.data.cases import TrainingSet
from worker.training.data.images import read_scan
from worker.training.data.labels import DataError
from worker.training.data.large_findings import read_chests
from worker.training.data.painted_chests import Chest, examples
from worker.training.networks.chest_net import ChestNet, export_chest_net, lesion_loss
from worker.training.networks.fit import as_network, fit
from worker.training.networks.lung_shape import fitted_lung_shape

STEPS = 800  # for each member
RATE = 2e-3
CHESTS_PER_BATCH, EXAMPLES_PER_CHEST = 3, 2
MAX_NEGATIVE_NODULE_MM = 15  # a larger one is neither a lesion for this model nor normal


def _chests(data: TrainingSet, left_out: int, lung_shape: Network) -> Iterator[Chest]:
    """Yield the table's chests of the other folds, and the train split's scans that it does not list."""
    labels, listed = data.labels, read_chests()
    train = labels.scans("train")
    for row in track(listed, "Reading chests", transient=True):
        folder = labels.root / row.series
        if (
            row.fold not in (None, left_out)
            and folder.is_dir()
            and (folder in train or folder.parent.name != "scans")
        ):
            yield Chest.of(segment_lungs(read_scan(folder)[1]), row.tumours, row.lesions, lung_shape)
    for folder in sorted(set(train) - {labels.root / row.series for row in listed}):
        uid, scan = read_scan(folder)
        marked = np.vstack([labels.nodules[uid], labels.excluded[uid]])
        large = marked[marked[:, 3] > MAX_NEGATIVE_NODULE_MM] * [1, 1, 1, 1.5]
        yield Chest.of(segment_lungs(scan), large[:0], large, lung_shape)


def fitted_member(lung_shape: ChestNet, chests: Sequence[Chest], steps: int, checkpoint: Path) -> ChestNet:
    """Train one member, which at first ignores the image and so answers as the shape model does."""
    net, state = ChestNet(CHANNELS), lung_shape.state_dict()
    stem = state["stem.0.weight"]
    state["stem.0.weight"] = torch.cat([stem, torch.zeros_like(stem[:, : CHANNELS - SHAPE_CHANNELS])], 1)
    net.load_state_dict(state)

    def loss_at(step: int, rng: Generator) -> Tensor:
        chosen = rng.integers(len(chests), size=CHESTS_PER_BATCH)
        return lesion_loss(net, (one for i in chosen for one in examples(rng, chests[i], EXAMPLES_PER_CHEST)))

    fit(net, loss_at, steps, checkpoint, RATE)
    return net


def train_chest_image(left_out: int, data: TrainingSet, out: Path, effort: float) -> None:
    """Train the member that leaves out one fold of the patients, and write it as ONNX."""
    lung_shape, name = fitted_lung_shape(data, out, effort), IMAGE_MODELS[left_out]
    if not (chests := list(_chests(data, left_out, as_network(lung_shape)))):
        raise DataError(f"{data.labels.root} holds too few whole chests to learn the organs from")
    net = fitted_member(lung_shape, chests, max(1, round(STEPS * effort)), out / f"{name}.pt")
    export_chest_net(net, CHANNELS, out / f"{name}.onnx")
