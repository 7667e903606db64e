"""Trains the two networks that tell nodules from the other candidates."""

from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from worker.cad.detection.rank import PATCH
from worker.cad.detection.sampling import sample
from worker.cad.networks import RANK_MODELS, Models
from worker.training.data.augment import maybe_thickened, random_grid, rescanned, zoom_of
from worker.training.data.cases import Case, TrainingSet
from worker.training.data.views import Place
from worker.training.networks.fit import SEED, export, fit
from worker.training.networks.layers import Residual, batch_of, conv, middle, windowed
from worker.training.networks.mining import Mined

STEPS = 7000
# The two differ in seed and in their mix of negatives, so that they seldom make the same mistake.
NEGATIVES = {"rank": {"scan": 6, "chest": 4, "cube": 8}, "rank-2": {"scan": 7, "chest": 2, "cube": 9}}
PER_BATCH = {"reference": 9, "pasted": 4, "minority": 1}
FADED_SHARE = 0.55
CENTER = np.s_[PATCH // 4 : -PATCH // 4 : 2]

Example = tuple[NDArray, float, float, NDArray]
"""HU; the probability of being a nodule; its diameter, or 0; its mask round the centre at 2 mm, or NaN."""


class RankNet(nn.Module):
    """Maps a 32 mm cube to a logit and a log diameter. Its middle is seen at 1 mm, the rest at 2 mm."""

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(conv(1, 16), conv(16, 16), conv(16, 32, 2, 2), Residual(conv(32, 32)))
        self.join = conv(32, 48, 2, 2)
        self.context = nn.Sequential(conv(1, 16, 4, 2), conv(16, 16), conv(16, 48, 2, 2))
        self.both = Residual(conv(48, 48), conv(48, 48))
        self.deep = nn.Sequential(conv(48, 96, 2, 2), Residual(conv(96, 96)))
        self.head = nn.Sequential(nn.Dropout(0.15), nn.Linear(32 + 48 + 2 * 96, 2))
        self.mask = nn.Conv3d(32, 1, 1)

    def forward(self, hu: Tensor) -> tuple[Tensor, ...]:
        """Return (batch, 2) outputs and, in training, the logits of a mask."""
        x = windowed(hu)
        detail = self.detail(middle(x, PATCH // 2))
        both = self.both(self.context(x) + functional.pad(self.join(detail), [2] * 6))
        deep = self.deep(both)
        pooled = [
            part.mean((2, 3, 4)) for part in (middle(detail, 2), middle(both, 2), middle(deep, 2), deep)
        ]
        outputs = self.head(torch.cat(pooled, 1))
        # Outlining is a second lesson from the same few nodules; the product does not use this mask.
        return (outputs, self.mask(detail)) if self.training else (outputs,)


def _scanned(rng: Generator, hu: NDArray, source: Case, is_nodule: bool) -> NDArray:
    return rescanned(rng, maybe_thickened(rng, hu, source.slice_spacing_mm, is_nodule), np.inf)


def _negative(rng: Generator, case: Case, index: NDArray) -> Example:
    hu = sample(case.image.voxels, random_grid(rng, index + rng.normal(0, 0.8, 3), PATCH))
    return _scanned(rng, hu, case, False), 0.005, 0, np.zeros((PATCH // 4,) * 3)


def _grid_on(rng: Generator, finding: NDArray) -> NDArray:
    """Draw a grid that is off centre by as much as the screen's peaks are."""
    return random_grid(rng, finding[:3] + rng.normal(0, 0.5 + finding[3] / 14, 3), PATCH)


def _real(rng: Generator, case: Case, mask: NDArray) -> Example:
    grid = _grid_on(rng, case.nodules[0])
    hu = _scanned(rng, sample(case.image.voxels, grid), case, True)
    return hu, 0.99, case.nodules[0, 3] / zoom_of(grid), _center_of(sample(mask, grid))


def _pasted(rng: Generator, case: Case, mask: NDArray, hosts: list[Place]) -> Example:
    """Paste a real nodule beside another patient's vessel, scar or pleura.

    Most are faded to ground glass, which is scarce in the data and is what the net misses most.
    """
    nodule, faded = case.nodules[0], rng.random() < FADED_SHARE
    zoom = nodule[3] / np.exp(rng.uniform(np.log(4.5), np.log(13))) if faded else 1
    grid = random_grid(rng, nodule[:3] + zoom * rng.normal(0, 1, 3), PATCH, zoom)
    diameter, shape = nodule[3] / zoom_of(grid), sample(mask, grid)
    shape[np.abs(grid - nodule[:3]).max(axis=-1) > PATCH] = 0  # its own mirror images
    for _ in range(10):
        host, index = hosts[rng.integers(len(hosts))]
        away = rng.normal(size=3)
        away *= (diameter / 2 + rng.uniform(0, 12)) / np.linalg.norm(away)
        hu = sample(host.image.voxels, random_grid(rng, index + away, PATCH))
        if (hu * shape).sum() < -(700 if faded else 600) * shape.sum():
            cover = np.clip(ndimage.uniform_filter(shape, 3) * 3, 0, 1)
            added = cover * np.maximum(sample(case.image.voxels, grid) - hu, 0)
            if faded:
                haze = ndimage.gaussian_filter(added / max(added.max(), 1) + shape, rng.uniform(0.3, 1))
                added = haze * np.exp(rng.uniform(np.log(140), np.log(450))) / max(haze.max(), 0.5)
                added *= np.clip(-hu / 800, 0, 1)  # it fills air, and leaves vessels as they are
            return _scanned(rng, hu + added, host, True), 0.99, diameter, _center_of(shape)
    return _real(rng, case, mask)


def _minority(rng: Generator, case: Case, finding: NDArray) -> Example:
    """Make an example of a nodule that only one or two readers outlined: subtle, and mostly real."""
    grid = _grid_on(rng, finding)
    hu = _scanned(rng, sample(case.image.voxels, grid), case, True)
    return hu, 0.8, finding[3] / zoom_of(grid), np.full((PATCH // 4,) * 3, np.nan)


def _center_of(mask: NDArray) -> NDArray:
    return ndimage.uniform_filter(mask, 2, origin=-1)[CENTER, CENTER, CENTER]


def train_rank(name: str, data: TrainingSet, out: Path, effort: float) -> None:
    """Train one of `RANK_MODELS` on the candidates of the screen in `out`."""
    torch.manual_seed(seed := SEED + RANK_MODELS.index(name))
    net, mined = RankNet(), Mined(data, Models(out, torch.get_num_threads())["screen"])
    hosts, minority = list(chain(*mined.places.values())), data.minority_nodules

    def loss_at(step: int, rng: Generator) -> Tensor:
        drawn = mined.draw(rng, NEGATIVES[name] | PER_BATCH)
        examples = [_negative(rng, *place) for place in mined.negatives(drawn)]
        examples += [_real(rng, data.cubes[i], data.masks[i]) for i in drawn["reference"]]
        for i in rng.integers(len(data.cubes), size=PER_BATCH["pasted"]):
            examples.append(_pasted(rng, data.cubes[i], data.masks[i], hosts))
        for i in rng.integers(len(minority), size=PER_BATCH["minority"]):
            examples.append(_minority(rng, *minority[i]))

        hu, probability, diameter, mask = zip(*examples, strict=True)
        outputs, mask_logits = net(batch_of(list(hu)))
        mined.learn(drawn, outputs[:, 0].detach().numpy())

        sizes, masks = torch.tensor(diameter, dtype=torch.float32), batch_of(list(mask))
        known = ~masks.isnan()
        return (
            functional.binary_cross_entropy_with_logits(outputs[:, 0], torch.tensor(probability))
            + 0.5 * functional.smooth_l1_loss(outputs[sizes > 0, 1], (sizes[sizes > 0] / 8).log(), beta=0.2)
            + 1.5 * functional.binary_cross_entropy_with_logits(mask_logits[known], masks[known])
        )

    fit(net, loss_at, round(STEPS * effort), out / f"{name}.pt", rate=3e-3, seed=seed)
    export(net, PATCH, out / f"{name}.onnx")
