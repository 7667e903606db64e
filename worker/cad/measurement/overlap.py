"""What two outlines on one grid have in common."""

import numpy as np
from numpy.typing import NDArray

from worker.cad.nodule import Outline


def shared_voxels(outline: Outline, other: Outline) -> NDArray[np.bool_]:
    """Mark, within the box of `outline`, the voxels that both hold."""
    shared = np.zeros_like(outline.mask)
    low = np.maximum(outline.corner, other.corner)
    high = np.minimum(*(np.add(each.corner, each.mask.shape) for each in (outline, other)))
    if (low < high).all():
        own, others = (tuple(map(slice, low - each.corner, high - each.corner)) for each in (outline, other))
        shared[own] = outline.mask[own] & other.mask[others]
    return shared


def subtract_outline(outline: Outline, other: Outline) -> Outline | None:
    """Give what another outline leaves of this one; None if less than half, so that both are one lesion."""
    mask = outline.mask & ~shared_voxels(outline, other)
    return Outline(outline.corner, mask) if mask.sum() > outline.mask.sum() / 2 else None


def outlines_overlap(outline: Outline, other: Outline) -> bool:
    """Tell whether two outlines share a voxel."""
    return bool(shared_voxels(outline, other).any())
