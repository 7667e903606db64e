"""A scan cut down to the chest, so that its pixels show neither a face nor text."""

import cv2
import numpy as np
from numpy.typing import NDArray

from worker.cad.anatomy.lungs import segment_lungs
from worker.cad.resample import AIR_HU, onto
from worker.cad.volume import Volume

MARGIN_MM = 30  # above and below the lungs; a lowered chin was seen at 40 mm
TISSUE_HU = -500
STROKE_MM = 7  # lettering, cables and the table's shell are thinner than this
SKIN_MM = 5  # kept round the body


def bare_chest(scan: Volume, findings: NDArray) -> Volume:
    """Keep the slices near the lungs and the findings, and turn all outside the body into air.

    `findings` are rows of x, y, z and diameter. Raises `NoLungsError`.
    """
    labels = segment_lungs(scan).labels
    lung_slices = scan.to_index(labels.to_patient(np.argwhere(labels.voxels)))[:, 0]
    marked_slices, step_mm = scan.to_index(findings[:, :3])[:, 0], scan.spacing_mm[0]
    radii = findings[:, 3] / 2 / step_mm
    needed = np.concatenate([lung_slices, marked_slices - radii, marked_slices + radii])
    first, last = needed.min() - MARGIN_MM / step_mm, needed.max() + MARGIN_MM / step_mm
    chest = scan.crop(np.s_[max(0, round(first)) : round(last) + 1, :, :])
    lungs = onto(Volume((labels.voxels > 0) * np.uint8(255), labels.affine), chest, 0).voxels
    voxels = np.empty_like(chest.voxels)
    for index, plane in enumerate(chest.voxels):
        voxels[index] = np.where(_body(plane, lungs[index] > 0, scan.spacing_mm[2]), plane, AIR_HU)
    return Volume(voxels, chest.affine)


def _body(plane: NDArray, lungs: NDArray[np.bool_], pixel_mm: float) -> NDArray[np.bool_]:
    """Find the convex hull of the lungs and the largest piece of tissue, which a tight field may cut open."""
    stroke = np.ones((max(3, round(STROKE_MM / pixel_mm)) | 1,) * 2, np.uint8)
    solid = cv2.morphologyEx(((plane > TISSUE_HU) | lungs).astype(np.uint8), cv2.MORPH_OPEN, stroke)
    body = np.zeros(plane.shape, np.uint8)
    pieces, of_lungs = (
        cv2.findContours(each, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        for each in (solid, lungs.astype(np.uint8))
    )
    if kept := [*sorted(pieces, key=cv2.contourArea)[-1:], *of_lungs]:
        hull = cv2.convexHull(np.vstack(kept))
        cv2.fillConvexPoly(body, hull, 1)
        cv2.polylines(body, [hull], True, 1, max(1, round(2 * SKIN_MM / pixel_mm)))
    return body > 0
