"""Scans of one ellipsoid, whose true size is known."""

import numpy as np
from scipy import ndimage

from worker.cad.volume import Volume


def ellipsoid(axes_mm, *, turn_degrees=0, shift_mm=(0, 0, 0), spacing_mm=(1, 0.7, 0.7), hu=30, seed=0):
    """Full axes along x, y and z before the turn about z. Blurred by 0.6 mm, with 20 HU of noise."""
    fine = 3
    spacing = np.array(spacing_mm)
    shape = np.ceil((max(axes_mm) + 26) / spacing).astype(int)
    z, y, x = (
        ((np.arange(n * fine, dtype=np.float32) - (n * fine - 1) / 2) * step / fine + shift)
        for n, step, shift in zip(shape, spacing, shift_mm[::-1], strict=True)
    )
    cos, sin = np.cos(np.radians(turn_degrees)), np.sin(np.radians(turn_degrees))
    u, v = x * cos + y[:, None] * sin, y[:, None] * cos - x * sin
    a, b, c = np.array(axes_mm) / 2
    inside = ((u / a) ** 2 + (v / b) ** 2)[None] < 1 - (z[:, None, None] / c) ** 2
    share = inside.reshape(shape[0], fine, shape[1], fine, shape[2], fine).mean(axis=(1, 3, 5))
    voxels = -850 + (hu + 850) * ndimage.gaussian_filter(share, 0.6 / spacing)
    voxels += np.random.default_rng(seed).normal(0, 20, shape)
    origin = np.array(shift_mm) - ((shape - 1) / 2 * spacing)[::-1]
    return Volume.upright(np.rint(voxels).astype(np.int16), origin, spacing)
