"""The baseline of Riccardi's thesis, chapter 4: a matched filter in each slice, shape cuts and an SVM."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.methods.blobs import Blobs, steps
from worker.cad.methods.masks import HU_RANGE, Lung
from worker.cad.methods.method import Candidates, Published
from worker.cad.methods.riccardi import segment
from worker.cad.morphology import IN_PLANE, disc

TEMPLATE = np.array([[135, 150, 135], [150, 155, 150], [135, 150, 135]], np.float32)  # 5 pixels are 3 mm
OVER_PEAK = 0.165  # of the way from the histogram's peak to white
SLICE_STEP = 2
SEED_AREA_MM2 = (2, 700)
TOLERANCE = 0.05
GROWTH_MM = 3
LARGEST_AREA_MM2, LONGEST_MM, WIDEST_MM, MAX_ELONGATION = 700, 40, 30, 4.5


def seeds(hu: NDArray, peak_hu: float) -> NDArray:
    """Label what correlates with the template and survives an erosion."""
    threshold = peak_hu + OVER_PEAK * (HU_RANGE[1] - peak_hu)
    bright = ((cv2.filter2D(plane, -1, TEMPLATE / TEMPLATE.sum()) > threshold).view(np.uint8) for plane in hu)
    labels, _ = ndimage.label([cv2.erode(plane, disc(1)) for plane in bright], IN_PLANE)
    area = np.bincount(labels.ravel())
    return labels * ((area >= SEED_AREA_MM2[0]) & (area <= SEED_AREA_MM2[1]))[labels]


def grow(hu: NDArray, labels: NDArray, mask: NDArray) -> None:
    """Grow each seed, in place, over the neighbours in its slice whose grey level is near its mean."""
    owner, grey = labels.reshape(-1), hu.ravel() - HU_RANGE[0]
    front = np.flatnonzero(owner)
    mean = np.bincount(owner[front], grey[front]) / np.bincount(owner[front]).clip(1)
    for _ in range(GROWTH_MM):
        reached = []
        for step in np.outer(steps(hu)[1:], (-1, 1)).ravel():
            own, beside = owner[front], front + step
            joins = (owner[beside] == 0) & mask.ravel()[beside]
            joins &= np.abs(grey[beside] - mean[own]) <= TOLERANCE * mean[own]
            owner[beside[joins]] = own[joins]
            reached.append(beside[joins])
        front = np.concatenate(reached)


def find(lung: Lung) -> Candidates:
    """Find candidates as the grown seeds of every second slice, with the thesis's cuts on their shape."""
    hu, mask = lung.alone(), lung.mask
    labels = np.zeros(hu.shape, np.int32)
    labels[::SLICE_STEP] = seeds(hu[::SLICE_STEP], lung.parenchyma_hu) * mask[::SLICE_STEP]
    grow(hu, labels, mask)
    blobs = Blobs.of(hu, labels, np.flatnonzero(labels))
    minor, major = blobs.axes_mm.T
    rules = {
        "area and axes": (blobs.size <= LARGEST_AREA_MM2)
        & (major <= LONGEST_MM)
        & (minor <= WIDEST_MM)
        & (major <= MAX_ELONGATION * minor)
    }
    diameters_mm = 2 * np.sqrt(blobs.size / np.pi)
    sizes = np.log([blobs.perimeter_mm, blobs.size, major, minor, diameters_mm])
    rest = blobs.circularity, blobs.compactness, blobs.mean(blobs.values), blobs.spread_hu
    return Candidates(blobs.centers, diameters_mm + 2, np.column_stack([*sizes, *rest]), rules)  # 2 mm eroded


MATCHED_FILTER = Published("matched-filter", "the baseline of Riccardi's thesis", segment, find)
