"""A trained 3D network restated in 2D convolutions, which ONNX Runtime runs a quarter faster.

Its 3D convolution copies every voxel 27 times; its 2D one works in place. Here a volume is a batch of slices,
(z, channel, y, x), and the slices that one output slice depends on become channels.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval


class Sliced(nn.Module):
    """A 3D network in 2D convolutions, for one volume with one channel."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = _sliced(copy.deepcopy(net).eval())

    def forward(self, x: Tensor) -> Tensor:
        """Return what the 3D network would."""
        y = self.net(x.reshape(-1, 1, x.shape[3], x.shape[4]))
        return y.reshape(1, 1, -1, y.shape[2], y.shape[3])


class _Conv(nn.Module):
    def __init__(self, conv: nn.Conv3d) -> None:
        super().__init__()
        self.depth, self.step, self.pad = conv.kernel_size[0], conv.stride[0], conv.padding[0]
        self.plane = nn.Conv2d(
            self.depth * conv.in_channels, conv.out_channels, self.depth, self.step, self.pad
        )
        self.plane.weight.data = conv.weight.data.transpose(1, 2).flatten(1, 2)
        self.plane.bias = conv.bias

    def forward(self, x: Tensor) -> Tensor:
        if self.depth == 1:
            return self.plane(x)
        if self.depth == self.step:
            return self.plane(x.reshape(-1, self.plane.in_channels, x.shape[2], x.shape[3]))
        x = functional.pad(x, (0, 0, 0, 0, 0, 0, self.pad, self.pad))
        taps = [x[tap : tap + 1 - self.depth or None : self.step] for tap in range(self.depth)]
        return self.plane(torch.cat(taps, 1))


class _Up(nn.Module):
    """For a transposed convolution whose kernel and stride are 2. ONNX Runtime has none in 8 bits."""

    def __init__(self, up: nn.ConvTranspose3d) -> None:
        super().__init__()
        self.channels = up.out_channels
        self.plane = nn.Conv2d(up.in_channels, 8 * up.out_channels, 1)
        self.plane.weight.data = up.weight.data.permute(2, 3, 4, 1, 0).reshape(self.plane.weight.shape)
        self.plane.bias.data = up.bias.data.repeat(8)

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.shape[2:]
        # Interleaved with the channels last, which is how 8-bit convolutions hold them.
        blocks = self.plane(x).permute(0, 2, 3, 1).reshape(-1, rows, columns, 2, 2, 2 * self.channels)
        fine = blocks.permute(0, 3, 1, 4, 2, 5).reshape(-1, 2 * rows, 2 * columns, self.channels)
        return fine.permute(0, 3, 1, 2)


def _sliced(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.Sequential) and len(module) > 1 and isinstance(module[1], nn.BatchNorm3d):
        module[0], module[1] = fuse_conv_bn_eval(module[0], module[1]), nn.Identity()
    if isinstance(module, nn.Conv3d):
        return _Conv(module)
    if isinstance(module, nn.ConvTranspose3d):
        return _Up(module)
    for name, child in module.named_children():
        setattr(module, name, _sliced(child))
    return module
