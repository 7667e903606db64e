"""First pass of the detector: a small network finds every place that might be a nodule."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.morphology import bounding_box
from worker.cad.networks import Network
from worker.cad.volume import Volume

STRIDE = 2  # the heat map's voxel i lies between the image's voxels 2i and 2i + 1
DEEPEST_STRIDE = 4  # tiles that start on multiples of it agree where they overlap
SLAB_MM = 96
HALO_MM = 12
MIN_LOGIT = -1.5  # logit under which a peak is dropped; leaves some 60 in a scan
UNSEEN_LOGIT = -9.0


def find_candidates(
    image: Volume, parts: list[Volume] | None, network: Network, min_logit: float = MIN_LOGIT
) -> tuple[NDArray, NDArray]:
    """Find the heat map's peaks in an upright 1 mm image, strongest first: (n, 3) indices and n logits.

    `parts` are upright masks, one per lung. Only their boxes are computed, and only peaks in them count.
    """
    heat = np.full(
        [-(-n // DEEPEST_STRIDE) * DEEPEST_STRIDE // STRIDE for n in image.voxels.shape],
        UNSEEN_LOGIT,
        np.float32,
    )
    for start, stop, own in _tiles(image, parts):
        tile = image.voxels[tuple(map(slice, start, stop))]
        tile = np.pad(tile, [(0, -n % DEEPEST_STRIDE) for n in tile.shape], mode="edge")
        logits = network(tile[None, None].astype(np.float32))[0][0, 0]
        low, high = own[0] // STRIDE, -(-own[1] // STRIDE)
        view = heat[tuple(map(slice, low, high))]
        np.maximum(view, logits[tuple(map(slice, low - start // STRIDE, high - start // STRIDE))], out=view)

    indices, logits = _peaks(heat, min_logit)
    indices = indices * STRIDE + (STRIDE - 1) / 2
    keep = (indices < image.voxels.shape).all(axis=1)
    if parts is not None:
        keep &= np.any([part.at(image.to_patient(indices)) for part in parts], axis=0)
    order = np.argsort(-logits[keep], kind="stable")
    return indices[keep][order], logits[keep][order]


def _tiles(image: Volume, parts: list[Volume] | None) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
    """Yield each tile's first and last-plus-one index, and the (2, 3) range that it answers for."""
    shape = np.array(image.voxels.shape)
    if parts is None:
        yield 0 * shape, shape, np.array([0 * shape, shape])
    for part in parts or []:
        occupied = np.flatnonzero(part.voxels.any(axis=(1, 2)))
        slabs = int(np.ceil(len(occupied) * part.spacing_mm[0] / SLAB_MM))
        for slab in np.array_split(occupied, slabs) if slabs else []:
            piece = part.crop(np.s_[slab[0] : slab[-1] + 1, :, :])
            box = bounding_box(piece.voxels)
            ends = image.to_index(
                piece.to_patient([[s.start - 0.5 for s in box], [s.stop - 0.5 for s in box]])
            )
            own = np.clip([np.floor(ends[0]), np.ceil(ends[1]) + 1], 0, shape).astype(int)
            # In plane a part ends in a margin of chest wall, which serves as most of the halo.
            halo = np.array([HALO_MM, DEEPEST_STRIDE, DEEPEST_STRIDE])
            start = np.maximum(own[0] - halo, 0) // DEEPEST_STRIDE * DEEPEST_STRIDE
            yield start, np.minimum(-(-(own[1] + halo) // DEEPEST_STRIDE) * DEEPEST_STRIDE, shape), own


def _peaks(heat: NDArray, min_logit: float) -> tuple[NDArray, NDArray]:
    """Find local maxima of the lightly smoothed logits, placed between voxels by their neighbours' weight."""
    padded = np.pad(
        ndimage.gaussian_filter(heat, 0.5, radius=1, mode="nearest"), 1, constant_values=UNSEEN_LOGIT
    )
    indices = np.argwhere(padded > min_logit)
    steps = np.argwhere(np.ones((3, 3, 3))) - 1
    around = padded[tuple(np.moveaxis(indices[:, None] + steps, -1, 0))]
    is_peak = around.argmax(axis=1) == len(steps) // 2
    around = around[is_peak]
    logits = around[:, len(steps) // 2]
    weights = np.exp(around - logits[:, None])
    return indices[is_peak] - 1 + weights @ steps / weights.sum(axis=1, keepdims=True), logits
