"""The faint ground glass round a nodule, which the outline network leaves out when the core is dense."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.measurement.outline import SoftOutline
from worker.cad.morphology import bounding_box, dilated
from worker.cad.resample import onto, upright
from worker.cad.volume import Volume

MIN_DIAMETER_MM, MAX_DIAMETER_MM = 6, 30  # of the nodules round which it is sought
REACH_MM = 14  # beyond the outline; ground glass that goes further is no part of a nodule
TISSUE_HU = -450  # above it lie vessels and the chest wall, whose blurred edges pass for ground glass
BLUR_MM = 2.0  # from such an edge, on slices of up to 1.5 mm
# Set on the train split, so that readers' outlines are seldom exceeded.
CONTRAST_HU = 110  # over the lung nearby
MIN_VOLUME_MM3, MIN_VOLUME_SHARE = 250, 0.4  # beyond the blur; the share is of the nodule's own volume
MIN_HALO_SHARE = 0.98  # of the shell just beyond the blur, round a nodule that is rated solid
MAX_OPEN_SHARE = 0.02  # of the ground glass, at the end of the reach
_CORE_HU = -350


def with_ground_glass(scan: Volume, shape: SoftOutline, is_part_solid: bool) -> SoftOutline | None:
    """Widen an outline to the ground glass that adjoins it. Gives None if there is none to speak of.

    It must be broader than a vessel's blur, and end all round, unlike the haze of dependent or sick lung.
    Unless the nodule is known to be part-solid, it must also surround the core, as spicules' haze does not.
    """
    if not MIN_DIAMETER_MM <= shape.diameter_mm <= MAX_DIAMETER_MM:
        return None
    outlined_mm = shape.share.to_patient(np.argwhere(shape.inside))
    patch = upright(scan, 1, [outlined_mm.min(axis=0) - REACH_MM, outlined_mm.max(axis=0) + REACH_MM])
    share = onto(shape.share, patch, 0).voxels
    inside = share >= share.max() / 2
    hu = ndimage.gaussian_filter(patch.voxels.astype(np.float32), 0.7)
    tissue, core = hu > TISSUE_HU, inside & (hu > _CORE_HU)
    lung = hu[~(tissue | inside)]
    if lung.size < inside.sum() or not core.any():
        return None

    lung_hu = np.percentile(lung, 40)
    broad_hu = ndimage.grey_opening(hu, size=(3, 4, 4))  # without the small vessels
    beside_other_tissue = dilated((hu > _CORE_HU) & ~dilated(inside, 2), 2) & ~dilated(inside, 1)
    whole = _joined(inside, (broad_hu > lung_hu + CONTRAST_HU) & ~beside_other_tissue)
    shell = _shell(core) & ~beside_other_tissue
    if shell.any() and whole[shell].mean() >= MIN_HALO_SHARE:
        # A halo has an edge of its own, halfway between it and the lung.
        added = beyond_blur = _joined(inside, whole & (hu > (lung_hu + np.median(hu[shell])) / 2))
    elif is_part_solid:
        sampling = min(1.0, 1.5 / scan.spacing_mm[0]), 1, 1  # a thick slice blurs further
        beyond_blur = whole & (ndimage.distance_transform_edt(~(tissue | inside), sampling) > BLUR_MM)
        if beyond_blur.sum() < max(MIN_VOLUME_SHARE * inside.sum(), MIN_VOLUME_MM3):
            return None
        added = whole & dilated(beyond_blur, 3)  # where there is no ground glass, the network's edge stands
    else:
        return None
    if beyond_blur.sum() - beyond_blur[2:-2, 2:-2, 2:-2].sum() > MAX_OPEN_SHARE * beyond_blur.sum():
        return None
    smooth = ndimage.gaussian_filter(ndimage.binary_fill_holes(inside | added).astype(np.float32), 0.8)
    share = np.where(dilated(added, 1), np.maximum(smooth, share), share)
    return SoftOutline(Volume(share, patch.affine), patch.voxels, shape.ratings)


def _joined(inside: NDArray, around: NDArray) -> NDArray[np.bool_]:
    """Join to `inside` the pieces of `around` that touch it."""
    pieces, _ = ndimage.label(inside | around)
    return np.isin(pieces, np.unique(pieces[inside]))


def _shell(core: NDArray) -> NDArray[np.bool_]:
    """Give the millimetre just beyond a core's blur, on a grid of 1 mm."""
    box, shell = bounding_box(core, round(BLUR_MM) + 1), np.zeros_like(core)
    distance_mm = ndimage.distance_transform_edt(~core[box])
    shell[box] = (distance_mm > BLUR_MM) & (distance_mm <= BLUR_MM + 1)
    return shell
