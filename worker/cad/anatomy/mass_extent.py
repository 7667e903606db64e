"""Follows a mass from the anatomy models' coarse voxels to its border in the image."""

import numpy as np
from scipy import ndimage

from worker.cad.anatomy.lungs import GRID_MM, Lungs
from worker.cad.morphology import bounding_box, dilated, eroded
from worker.cad.resample import bounds_mm, onto
from worker.cad.volume import Volume

REACH_MM = 20  # beyond the coarse extent, along the axes; less across them
MIN_PROBABILITY = 0.1  # of a lesion; below it, tissue of the same density is an organ
SAME_TISSUE_HU = 50  # leaves out fat, bone and vessels full of contrast
TISSUE_HU, EDGE_HU = -100, -500  # clear of any air; halfway to it
NECK_VOXELS = 3  # of the lung mask. Tissue that hangs on by less than this radius only touches the mass.
NOISE_SIGMA, EDGE_SIGMA = 0.6, 0.7  # in voxels of the lung mask


def traced_extent(coarse: Volume, probability: Volume, lungs: Lungs) -> Volume:
    """Return a mass's share of each voxel of the lung mask.

    The models are unsure where a mass meets the hilum or the diaphragm, and stop short. So it also takes in
    the tissue of its own density that it is broadly joined to, as far as `probability` allows a lesion.
    """
    image = Volume(lungs.hu, lungs.labels.affine)
    low, high = image.to_index(bounds_mm(coarse) + np.array([[-REACH_MM], [REACH_MM]])).astype(int)
    image = image.crop(tuple(map(slice, np.maximum(low, 0), high)))
    hu = ndimage.gaussian_filter(image.voxels, NOISE_SIGMA, output=np.float32)
    inside = onto(coarse, image, 0).voxels > 0.5
    possible = dilated(inside, round(REACH_MM / GRID_MM)) & (
        onto(probability, image, 0).voxels > MIN_PROBABILITY
    )
    core = inside & (hu > TISSUE_HU)
    if not (deep := eroded(core, 1)).any():  # it has too much air in it to have a density of its own
        return coarse
    level_hu = np.median(hu[deep])
    alike = core | (possible & (np.abs(hu - level_hu) < SAME_TISSUE_HU))
    pieces, _ = ndimage.label(eroded(alike, NECK_VOXELS))
    mass = core | (alike & dilated(np.isin(pieces, pieces[core & (pieces > 0)]), NECK_VOXELS + 1))
    rim = inside | (dilated(mass, 1) & possible & (hu < level_hu - SAME_TISSUE_HU))
    mass |= (rim & (hu > EDGE_HU)) | eroded(inside, 2)  # the latter keeps a cavity
    share = ndimage.gaussian_filter(mass.astype(np.float32), EDGE_SIGMA)
    return Volume(share, image.affine).crop(bounding_box(mass, 3))
