"""Trains the network that sees a candidate whole, finds its centre and estimates its size."""

from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from worker.cad.detection.multiview import DEPTHS_MM, INPUT_SHAPE, PIXELS
from worker.cad.networks import Models
from worker.training.data import views
from worker.training.data.cases import TrainingSet
from worker.training.networks.fit import export, fit
from worker.training.networks.layers import Residual, windowed
from worker.training.networks.mining import Mined

STEPS = 5000
PER_BATCH = {"scan": 11, "chest": 8, "cube": 15, "reference": 18, "large": 6, "small": 5, "minority": 1}
SMALLEST_DONOR_MM, LARGEST_SMALL_DONOR_MM = 6, 10


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, 4 if inputs == len(DEPTHS_MM) else 3, stride, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class MultiViewNet(nn.Module):
    """Maps three views to a logit, a log diameter and the offset of the centre. The views share weights."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _conv(len(DEPTHS_MM), 32, 2), Residual(_conv(32, 32)), _conv(32, 64, 2), Residual(_conv(64, 64))
        )
        self.deep = nn.Sequential(_conv(64, 96, 2), Residual(_conv(96, 96)))
        self.embed = nn.Sequential(nn.Linear(64 + 5 * 96, 128), nn.ReLU())
        self.per_view = nn.Linear(128, 4)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(3 * 128, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, hu: Tensor) -> tuple[Tensor, ...]:
        """Return (batch, 5) outputs and, in training, each view's own logit."""
        x = windowed(hu).reshape(-1, len(DEPTHS_MM), PIXELS, PIXELS)
        fine = self.fine(x.contiguous(memory_format=torch.channels_last) if self.training else x)
        deep = self.deep(fine)
        pooled = [fine[..., 3:6, 3:6].mean((2, 3)), deep[..., 1:3, 1:3].flatten(1), deep.mean((2, 3))]
        features = self.embed(torch.cat(pooled, 1)).reshape(-1, 3, 128)
        logit = self.head(torch.cat([features.mean(1), features.amax(1), features.amin(1)], 1))
        each = self.per_view(features)
        # A view sees the offset in its own plane, so two views speak for each axis.
        offset = 2 * (each[..., 2].roll(1, 1) + each[..., 3].roll(2, 1))
        outputs = torch.cat([logit, each[..., 1].mean(1, keepdim=True), offset], 1)
        return (outputs, each[..., 0]) if self.training else (outputs,)


def _loss(outputs: Tensor, view_logits: Tensor, examples: list[views.Example]) -> Tensor:
    _, *labels = zip(*examples, strict=True)
    probability, diameter_mm, offset_mm = (torch.tensor(np.array(x), dtype=torch.float32) for x in labels)
    is_nodule = diameter_mm > 0
    return (
        functional.binary_cross_entropy_with_logits(outputs[:, 0], probability)
        + 0.3 * functional.binary_cross_entropy_with_logits(view_logits, probability[:, None].expand(-1, 3))
        + 0.5 * functional.smooth_l1_loss(outputs[is_nodule, 1], (diameter_mm[is_nodule] / 8).log(), beta=0.2)
        + 0.15 * functional.smooth_l1_loss(outputs[is_nodule, 2:], offset_mm[is_nodule])
    )


def train_multiview(data: TrainingSet, out: Path, effort: float) -> None:
    """Train `multiview.onnx` on the candidates of the screen in `out`."""
    net, mined = MultiViewNet(), Mined(data, Models(out, torch.get_num_threads())["screen"])
    hosts, minority = mined.places["scan"] + mined.places["chest"], data.minority_nodules
    nodules = [
        views.Outlined(case, mask, min(cube.texture, default=0) >= 4)
        for cube, case, mask in zip(data.listed, data.cubes, data.masks, strict=True)
    ]
    donors = [each for each in nodules if each.nodule[3] >= SMALLEST_DONOR_MM] or nodules
    small = [each for each in nodules if each.nodule[3] <= LARGEST_SMALL_DONOR_MM] or nodules

    def loss_at(step: int, rng: Generator) -> Tensor:
        drawn = mined.draw(rng, PER_BATCH)
        examples = [views.negative(rng, *place) for place in mined.negatives(drawn)]
        examples += [views.reference_nodule(rng, nodules[i]) for i in drawn["reference"]]
        for i in rng.integers(len(donors), size=PER_BATCH["large"]):
            examples.append(views.large_lesion(rng, donors[i], hosts))
        for i in rng.integers(len(small), size=PER_BATCH["small"]):
            examples.append(views.small_lesion(rng, small[i], hosts))
        for i in rng.integers(len(minority), size=PER_BATCH["minority"]):
            examples.append(views.minority_nodule(rng, *minority[i]))

        outputs, view_logits = net(torch.from_numpy(np.array([example.hu for example in examples])))
        logits, log_diameters = outputs[:, :2].detach().numpy().T
        mined.learn(drawn, logits, 8 * np.exp(log_diameters))
        return _loss(outputs, view_logits, examples)

    fit(net, loss_at, round(STEPS * effort), out / "multiview.pt", rate=3e-3)
    export(net, (2, *INPUT_SHAPE), out / "multiview.onnx")
