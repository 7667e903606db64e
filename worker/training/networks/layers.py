"""Building blocks of the networks."""

import torch
from torch import Tensor, nn


def windowed(hu: Tensor) -> Tensor:
    """Clip HU to the range from air to dense contrast or calcium, and scale it about zero."""
    return (hu.clamp(-1050, 550) + 400) / 500


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Build a convolution with batch normalisation and ReLU.

    Even kernels go with stride 2, so that a coarse voxel is centred on the fine ones that it replaces.
    """
    layer = nn.Conv3d(inputs, outputs, kernel, stride, (kernel - stride) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    """Layers whose output is added to their input."""

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layers and add the input."""
        return x + super().forward(x)


class UNet(nn.Module):
    """A U-Net with levels at a half, a quarter and an eighth of the input's resolution.

    Its logits are at the full resolution.
    """

    def __init__(self, inputs: int, widths: tuple[int, int, int], outputs: int) -> None:
        super().__init__()
        fine, mid, deep = widths
        self.fine = nn.Sequential(conv(inputs, fine, 4, 2), Residual(conv(fine, fine)))
        self.mid = nn.Sequential(conv(fine, mid, 2, 2), Residual(conv(mid, mid)))
        self.deep = nn.Sequential(conv(mid, deep, 2, 2), Residual(conv(deep, deep)))
        self.to_mid, self.merge_mid = nn.ConvTranspose3d(deep, mid, 2, 2), conv(mid, mid)
        self.to_fine, self.merge_fine = nn.ConvTranspose3d(mid, fine, 2, 2), conv(fine, fine)
        self.to_full, self.direct = nn.ConvTranspose3d(fine, 8, 2, 2), nn.Conv3d(inputs, 8, 1)
        self.mask = nn.Conv3d(8, outputs, 1)
        nn.init.constant_(self.mask.bias, -2)

    def levels(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the logits, then each level's last features from fine to deep."""
        if self.training:
            x = x.contiguous(memory_format=torch.channels_last_3d)
        fine = self.fine(x)
        mid = self.mid(fine)
        deep = self.deep(mid)
        mid = self.merge_mid(mid + self.to_mid(deep))
        fine = self.merge_fine(fine + self.to_fine(mid))
        return self.mask(torch.relu(self.to_full(fine) + self.direct(x))), fine, mid, deep


def middle(x: Tensor, size: int) -> Tensor:
    """Crop the central cube of `size` from a batch of cubes."""
    start = (int(x.shape[-1]) - size) // 2
    return x[..., start : start + size, start : start + size, start : start + size]


def batch_of(arrays: list) -> Tensor:
    """Stack (z, y, x) arrays as a batch with one channel."""
    return torch.stack([torch.as_tensor(array, dtype=torch.float32) for array in arrays])[:, None]
