"""Alilou et al., Image Analysis and Stereology 2014: ten thresholds, 17 features and an RBF SVM."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.methods.blobs import Blobs, best_of_each, multiple_thresholds
from worker.cad.methods.masks import Lung, thresholded_and_closed
from worker.cad.methods.method import Candidates, Published
from worker.cad.methods.sampling import directions, surroundings

THRESHOLDS_HU = range(-750, -74, 75)  # the paper's -600 to -150 leave out ground glass
SIDES_MM = (2, 40)  # of the bounding box; a nodule of 30 mm is longer than that
SIX_POINT = ndimage.generate_binary_structure(3, 1)
DEPTHS_MM = np.array([2, 4, 6, 9, 12])


def opened(hu: NDArray) -> NDArray:
    """Open each slice with the paper's 2 mm element.

    One grey-level opening equals a binary opening after every threshold.
    """
    square = np.ones((2, 2), np.uint8)
    return np.stack([cv2.dilate(cv2.erode(p, square, anchor=(0, 0)), square, anchor=(1, 1)) for p in hu])


def has_nodule_size(blobs: Blobs) -> NDArray[np.bool_]:
    """Tell which structures have a bounding box that a nodule could have."""
    return (blobs.extents.min(axis=1) >= SIDES_MM[0]) & (blobs.extents.max(axis=1) <= SIDES_MM[1])


def find(lung: Lung) -> Candidates:
    """Find candidates as the structures of a nodule's size at any of the ten thresholds."""
    hu = lung.image.voxels
    searched = opened(np.where(lung.mask, hu, np.int16(-1000)))
    volumes_mm3 = (14, SIDES_MM[1] ** 3 / 2)
    blobs = Blobs.joined(
        multiple_thresholds(hu, searched, THRESHOLDS_HU, SIX_POINT, volumes_mm3, has_nodule_size)
    )
    return Candidates(blobs.centers, blobs.diameters_mm, features(blobs, lung.mask))


def features(blobs: Blobs, mask: NDArray) -> NDArray:
    """Compute the features of the paper's table, in its order.

    Its two distances to the lung's centre are replaced by depths under the wall.
    """
    sections, owners = blobs.sections
    largest = best_of_each(owners, sections.size)
    shortest, longest = blobs.extents.min(axis=1), blobs.extents.max(axis=1)
    sides = sections.extents[:, 1:]
    turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    solid = [
        *np.log([blobs.size, shortest, longest, longest / shortest]),
        blobs.size / blobs.extents.prod(axis=1),
        blobs.size / longest**3,
        _depth_mm(mask, blobs.centers, directions(32)),
        *_grey_levels(blobs),
    ]
    flat = [np.log(sections.size), sections.compactness, np.log(sides.max(axis=1) / sides.min(axis=1))]
    in_plane = np.column_stack([0 * turns, np.sin(turns), np.cos(turns)])
    return np.column_stack(
        [
            *solid,
            *(column[largest] for column in flat),
            _depth_mm(mask, sections.centers[largest], in_plane),
            *(column[largest] for column in _grey_levels(sections)),
        ]
    )


def _grey_levels(blobs: Blobs) -> list[NDArray]:
    return [blobs.each(np.minimum, blobs.values), blobs.each(np.maximum, blobs.values), blobs.spread_hu]


def _depth_mm(mask: NDArray, centers: NDArray, rays: NDArray) -> NDArray:
    """Find the longest of `DEPTHS_MM` up to which every ray stays in the mask."""
    places = np.rint(centers[:, None, None] + DEPTHS_MM[:, None, None] * rays).astype(int)
    inside = mask.ravel()[np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), mask.shape, mode="clip")]
    return (np.minimum.accumulate(inside.all(axis=2), axis=1) * DEPTHS_MM).max(axis=1)


def views(lung: Lung, candidates: Candidates) -> NDArray:
    """Give each candidate one view: the paper's features and its surroundings."""
    around = surroundings(lung.image.voxels, candidates.indices, candidates.diameters_mm)
    return np.hstack([candidates.features, around])[:, None]


ALILOU = Published("alilou", "Alilou et al. 2014", thresholded_and_closed, find, views)
