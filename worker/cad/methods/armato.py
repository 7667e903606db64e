"""Armato et al., RadioGraphics 1999: 36 thresholds, nine features and a linear discriminant."""

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.cad.methods.blobs import Blobs, multiple_thresholds
from worker.cad.methods.masks import CLOSING_MM, HU_RANGE, Lung, rolling_ball
from worker.cad.methods.method import Candidates, Published

THRESHOLDS_HU = range(-775, 101, 25)  # the paper's grey levels 50 to 225, at 5 HU each from -1025
VOLUMES_MM3 = (14, 14_100)  # spheres of 3 mm and 3 cm
TEN_POINT = np.array([np.pad([[1]], 1), np.ones((3, 3)), np.pad([[1]], 1)], bool)


def segment(hu: NDArray, territory: NDArray) -> NDArray[np.bool_]:
    """Segment a lung by Otsu's threshold, and mend its wall with a rolling ball."""
    sample = (hu[::3, ::3, ::3] - HU_RANGE[0]).astype(np.uint16).ravel()
    threshold, _ = cv2.threshold(sample, 0, 1, cv2.THRESH_OTSU)
    return rolling_ball((hu < threshold + HU_RANGE[0]) & territory, CLOSING_MM)


def find(lung: Lung) -> Candidates:
    """Find candidates as the structures of a nodule's volume at any of the 36 thresholds."""
    hu = lung.image.voxels
    searched = np.where(lung.mask, hu, np.int16(-1000))
    levels = list(multiple_thresholds(hu, searched, THRESHOLDS_HU, TEN_POINT, VOLUMES_MM3))
    blobs = Blobs.joined(levels)
    thresholds = np.repeat(THRESHOLDS_HU, list(map(len, levels)))
    return Candidates(blobs.centers, blobs.diameters_mm, features(blobs, thresholds))


def features(blobs: Blobs, thresholds_hu: NDArray) -> NDArray:
    """Compute the paper's nine features. Sphericity is the share inside the sphere of equal volume."""
    sections, owners = blobs.sections
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    minor, major = sections.axes_mm.T
    # Any speck is round, so only sections with half the area of their structure's largest count.
    counts = sections.size >= np.maximum.reduceat(sections.size, firsts)[owners] / 2
    flat = np.column_stack([sections.compactness, sections.circularity, np.log(major / minor)])
    return np.column_stack(
        [
            np.log(blobs.size),
            blobs.share_within(blobs.diameters_mm / 2),
            blobs.diameters_mm / 2,
            np.maximum.reduceat(flat * counts[:, None], firsts),
            blobs.mean(blobs.values),
            blobs.spread_hu,
            thresholds_hu,
        ]
    )


ARMATO = Published("armato", "Armato et al. 1999", segment, find)
