"""The faint ground glass round a nodule, which the outline network leaves out when the core is dense."""

import numpy as np
from scipy import ndimage

from worker.cad.measurement.outline import SoftOutline
from worker.cad.morphology import dilated
from worker.cad.resample import onto, upright
from worker.cad.volume import Volume

MIN_DIAMETER_MM, MAX_DIAMETER_MM = 6, 30  # of the nodules round which it is sought
REACH_MM = 14  # beyond the outline; ground glass that goes further is no part of a nodule
TISSUE_HU = -450  # above it lie vessels and the chest wall, whose blurred edges pass for ground glass
BLUR_MM = 2.0  # from such an edge, on slices of up to 1.5 mm
# Set on the train split, so that readers' outlines are seldom exceeded.
FAINT_HU, PLAIN_HU = 110, 220  # over the lung nearby: round a part-solid nodule, and round a solid one
MIN_VOLUME_MM3, MIN_VOLUME_SHARE = 250, 0.4  # beyond the blur; the share is of the nodule's own volume
MAX_OPEN_SHARE = 0.02  # of the ground glass, at the end of the reach


def with_ground_glass(scan: Volume, shape: SoftOutline, contrast_hu: float) -> SoftOutline | None:
    """Widen an outline to the ground glass that adjoins it. Gives None if there is none to speak of.

    It must be broader than a vessel's blur, and end all round, unlike the haze of dependent or sick lung.
    """
    if not MIN_DIAMETER_MM <= shape.diameter_mm <= MAX_DIAMETER_MM:
        return None
    outlined_mm = shape.share.to_patient(np.argwhere(shape.inside))
    patch = upright(scan, 1, [outlined_mm.min(axis=0) - REACH_MM, outlined_mm.max(axis=0) + REACH_MM])
    share = onto(shape.share, patch, 0).voxels
    inside = share >= share.max() / 2
    hu = ndimage.gaussian_filter(patch.voxels.astype(np.float32), 0.7)
    tissue = hu > TISSUE_HU
    lung = hu[~(tissue | inside)]
    if lung.size < inside.sum():
        return None

    broad = ndimage.grey_opening(hu, size=(3, 4, 4)) > np.percentile(lung, 40) + contrast_hu
    beside_other_tissue = dilated(tissue & ~dilated(inside, 2), 2) & ~dilated(inside, 1)
    pieces, _ = ndimage.label(inside | (broad & ~beside_other_tissue))
    whole = np.isin(pieces, np.unique(pieces[inside]))
    enough = max(MIN_VOLUME_SHARE * inside.sum(), MIN_VOLUME_MM3)
    if np.sum(whole & ~dilated(inside, 1)) < enough:
        return None
    sampling = min(1.0, 1.5 / scan.spacing_mm[0]), 1, 1  # a thick slice blurs further
    clear = whole & (ndimage.distance_transform_edt(~(tissue | inside), sampling) > BLUR_MM)
    at_the_end = clear.sum() - clear[2:-2, 2:-2, 2:-2].sum()
    if clear.sum() < enough or at_the_end > MAX_OPEN_SHARE * clear.sum():
        return None

    added = whole & dilated(clear, 3)  # where there is no ground glass, the network's edge stands
    smooth = ndimage.gaussian_filter(ndimage.binary_fill_holes(inside | added).astype(np.float32), 0.8)
    share = np.where(dilated(added, 1), np.maximum(smooth, share), share)
    return SoftOutline(Volume(share, patch.affine), patch.voxels, shape.ratings)
