"""Trains the network that divides a lung into its lobes."""

import shutil
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from worker.cad.anatomy.lobes_input import COARSE, SHAPE, network_input
from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.networks import SHIPPED
from worker.cad.nodule import Side
from worker.training.data.cases import TrainingSet
from worker.training.data.fissures import traced_scans
from worker.training.data.images import read_scan
from worker.training.data.lobe_views import SourceLung, random_view, source_lung
from worker.training.networks.fit import export, fit
from worker.training.networks.layers import Residual

STEPS = 8500
EDGE_MM = 1.5  # about the error of the traced surfaces


def _conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, *, flat: bool = False
) -> nn.Sequential:
    """Build a convolution with ReLU. A step sees one lung, which is too few for batch normalisation."""
    layer = (nn.Conv2d if flat else nn.Conv3d)(inputs, outputs, kernel, stride, (kernel - stride) // 2)
    nn.init.kaiming_normal_(layer.weight, a=0.7)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


class LobeNet(nn.Module):
    """2D filters that find fissures in sagittal slabs, then a 3D U-Net that sees the whole lung.

    It gives logits of RUL, RML, RLL, LUL and LLL, and, only to learn from, of being on a fissure.
    """

    def __init__(self) -> None:
        super().__init__()
        self.slabs = nn.Sequential(
            _conv(4, 16, 4, 2, flat=True), _conv(16, 32, 4, 2, flat=True), _conv(32, 16, flat=True)
        )
        self.fine = nn.Sequential(Residual(_conv(16, 16)), Residual(_conv(16, 16)))
        self.down, self.place = _conv(16, 32, 2, 2), nn.Conv3d(3, 32, 1)
        self.mid = nn.Sequential(Residual(_conv(32, 32)), Residual(_conv(32, 32)))
        self.deep = nn.Sequential(_conv(32, 48, 2, 2), *(Residual(_conv(48, 48)) for _ in range(3)))
        self.overall = nn.Conv3d(48, 48, 1)
        self.to_mid, self.merge_mid = nn.ConvTranspose3d(48, 32, 2, 2), Residual(_conv(32, 32))
        self.to_fine, self.merge_fine = nn.ConvTranspose3d(32, 16, 2, 2), Residual(_conv(16, 16))
        self.lobes, self.fissure = nn.Conv3d(16, 5, 1), nn.Conv3d(16, 1, 1)
        axes = torch.meshgrid(*(torch.linspace(-2, 2, size // 2) for size in COARSE), indexing="ij")
        self.coordinates = nn.Buffer(torch.stack(axes)[None], persistent=False)

    def forward(self, slabs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """Take the result of `network_input`."""
        fine = self.fine(self.slabs(slabs)[None].transpose(1, 2))
        mid = self.mid(self.down(fine) + self.place(self.coordinates))
        deep = self.deep[:2](mid)
        deep = self.deep[2:](deep + self.overall(deep.mean((2, 3, 4), keepdim=True)))
        mid = self.merge_mid(mid + self.to_mid(deep))
        lobes = self.lobes(self.merge_fine(fine + self.to_fine(mid)))[0]
        return (lobes, self.fissure(fine)[0, 0] - 2) if self.training else lobes


def _loss(net: LobeNet, rng: Generator, lung: SourceLung) -> Tensor:
    hu, fields = random_view(rng, lung)
    oblique, horizontal, outside_mm = torch.from_numpy(fields)
    logits, fissure = net(torch.from_numpy(network_input(hu)).contiguous(memory_format=torch.channels_last))

    lower, above = torch.sigmoid(-oblique / EDGE_MM), torch.sigmoid(horizontal / EDGE_MM)
    shares = torch.stack([(1 - lower) * above, (1 - lower) * (1 - above), lower])
    logits, shares = (logits[:3], shares) if lung.side is Side.RIGHT else (logits[3:], shares[::2])
    in_lung = (outside_mm < 3).float()
    weight = in_lung + 0.15 * (outside_mm < 20)  # a tumour or a nodule on the pleura lies outside the mask
    lobe_loss = (-(logits.log_softmax(0) * shares).sum(0) * weight).sum()

    distance_mm = torch.minimum(oblique.abs(), torch.maximum(horizontal.abs(), -oblique))
    on_fissure = torch.exp(-((distance_mm / 4) ** 2))
    fissure_loss = functional.binary_cross_entropy_with_logits(fissure, on_fissure, in_lung, reduction="sum")
    return (lobe_loss + 0.7 * fissure_loss) / (0.3 * in_lung.numel())


def fit_lobes(lungs: list[SourceLung], steps: int, checkpoint: Path) -> LobeNet:
    """Train a new network, or go on from a checkpoint. Right lungs are harder, and are drawn more often."""
    net = LobeNet()
    odds = np.array([3 if lung.side is Side.RIGHT else 2 for lung in lungs])

    def loss_at(step: int, rng: Generator) -> Tensor:
        return _loss(net, rng, lungs[rng.choice(len(lungs), p=odds / odds.sum())])

    fit(net, loss_at, steps, checkpoint, rate=2e-3)
    return net


def train_lobes(data: TrainingSet, out: Path, effort: float) -> None:
    """Write `lobes.onnx`. It can learn only from the traced scans; without them it is the shipped one."""
    traced, root = traced_scans("train"), data.labels.root
    if absent := [folder for folder in traced if not (root / folder).is_dir()]:
        shutil.copyfile(SHIPPED / "lobes.onnx", out / "lobes.onnx")
        note = f"lobes.onnx is a copy of the shipped one, as {root} lacks {absent[0]}, which it learns from."
        Console(soft_wrap=True).print(note, markup=False)
        return
    sources = []
    for folder, of_scan in track(traced.items(), "Reading traced scans", transient=True):
        _, scan = read_scan(root / folder)
        lungs = segment_lungs(scan)
        sources += [source_lung(scan, lungs, lung) for lung in of_scan]
    net = fit_lobes(sources, round(STEPS * effort), out / "lobes.pt")
    export(net, (COARSE[0], 4, *SHAPE[1:]), out / "lobes.onnx")
