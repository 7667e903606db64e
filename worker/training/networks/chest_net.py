"""The network that both anatomy models use, and its loss."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from worker.training.networks.fit import export
from worker.training.networks.layers import Residual, conv

KINDS = 3  # mass, effusion, consolidation
WIDTHS = (16, 48, 64, 96)

Example = tuple[NDArray, NDArray, NDArray]
"""The network's input, each kind's share of each voxel, and each voxel's weight."""


class ChestNet(nn.Module):
    """A four-level U-Net that marks lung without air, and says what fills it.

    It keeps no features at the input's resolution, where they would cost most of the training time.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        steps = list(pairwise(WIDTHS))
        self.stem = conv(inputs, WIDTHS[0], 4, 2)
        self.down = nn.ModuleList(nn.Sequential(conv(a, b, 2, 2), Residual(conv(b, b))) for a, b in steps)
        self.up = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in steps)
        self.merge = nn.ModuleList(conv(a, a) for a, _ in steps)
        self.head = nn.Linear(WIDTHS[0], 8 + KINDS)  # 2 x 2 x 2 lesion logits, and the kinds'
        nn.init.constant_(self.head.bias, -4)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logit of a lesion for each voxel, and those of its kind at half the resolution."""
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for index in reversed(range(len(levels))):
            x = self.merge[index](levels[index] + self.up[index](x))
        logits = self.head(x.permute(0, 2, 3, 4, 1))
        n, z, y, w, _ = logits.shape
        lesion = logits[..., :8].reshape(n, z, y, w, 2, 2, 2).permute(0, 1, 4, 2, 5, 3, 6)
        return lesion.reshape(n, 1, 2 * z, 2 * y, 2 * w), logits[..., 8:].permute(0, 4, 1, 2, 3)


def lesion_loss(net: nn.Module, examples: Iterable[Example]) -> Tensor:
    """Score a batch of examples by cross-entropy and Dice, and by the kinds that the lesions are given."""
    given, shares, weight = (
        torch.from_numpy(np.array(part, np.float32)) for part in zip(*examples, strict=True)
    )
    lesion, kind = net(given.contiguous(memory_format=torch.channels_last_3d))
    lesion, wanted = lesion[:, 0], shares.sum(1)
    # A small tumour matters as much as a large effusion, which has a hundred times its voxels.
    emphasis = 1 + 2 * shares[:, 0]
    entropy = functional.binary_cross_entropy_with_logits(lesion, wanted, weight * emphasis)
    found, wanted = lesion.sigmoid() * weight, wanted * weight
    dice = (2 * (found * wanted).sum((1, 2, 3)) + 30) / ((found**2 + wanted**2).sum((1, 2, 3)) + 30)
    kinds = (shares * weight[:, None])[..., ::2, ::2, ::2]
    kinds = kinds / (kinds.sum((2, 3, 4), keepdim=True) + 10)
    naming = -(kinds * kind.log_softmax(1)).sum() / len(given)
    return 30 * entropy + (1 - dice).mean() + 0.2 * naming


def export_chest_net(net: nn.Module, channels: int, path: Path) -> None:
    """Write a net as ONNX, for one chest of any shape that its levels can halve."""
    export(net, 2 ** (len(WIDTHS) + 1), path, channels=channels, any_size=True)
