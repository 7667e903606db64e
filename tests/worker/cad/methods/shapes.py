"""Small 1 mm images whose right answer is known."""

import numpy as np
from scipy import ndimage

from worker.cad.methods.blobs import Blobs
from worker.cad.methods.masks import Lung
from worker.cad.volume import Volume

SIZE = 48
MIDDLE = (24, 24, 24)
LUNG_HU = -850
Z, Y, X = np.indices((SIZE,) * 3)


def ball(radius, center=MIDDLE):
    return (Z - center[0]) ** 2 + (Y - center[1]) ** 2 + (X - center[2]) ** 2 <= radius**2


def tube(radius):
    """Through the middle, along x."""
    return radius**2 >= (Z - 24) ** 2 + (Y - 24) ** 2


def painted(tissue, blur=0.6):
    return np.rint(LUNG_HU + 880 * ndimage.gaussian_filter(tissue.astype(float), blur)).astype(np.int16)


def lung_with(tissue):
    return Lung.within(Volume.upright(painted(tissue), (0, 0, 0), 1), np.ones(tissue.shape, bool))


def blobs_of(mask, hu=None):
    return Blobs.of(painted(mask) if hu is None else hu, ndimage.label(mask)[0], np.flatnonzero(mask))


def near(candidates, center=MIDDLE, within_mm=1.5):
    return candidates[np.linalg.norm(candidates.indices - center, axis=1) < within_mm]
