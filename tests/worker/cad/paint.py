"""Lesions painted into a scan."""

import numpy as np

from worker.cad.anatomy.lungs import LABELS
from worker.cad.resample import onto
from worker.cad.volume import Volume


def distances_mm(scan, center_mm):
    z, y, x = (
        (np.arange(n, dtype=np.float32) - np.float32(middle)) * np.float32(step)
        for n, middle, step in zip(scan.voxels.shape, scan.to_index(center_mm), scan.spacing_mm, strict=True)
    )
    return np.sqrt(z[:, None, None] ** 2 + y[:, None] ** 2 + x**2)


def filled(scan, where, hu=35):
    """Whatever is less dense than tissue in `where` becomes tissue."""
    voxels = scan.voxels.copy()
    where = where & (voxels < -30)
    voxels[where] = np.random.default_rng(0).normal(hu, 20, np.count_nonzero(where))
    return Volume(voxels, scan.affine)


def lung_of(scan, lungs, side):
    """On the scan's grid, with the pleura's partial volume."""
    lung = Volume((lungs.labels.voxels == LABELS[side]) * np.uint8(255), lungs.labels.affine)
    return onto(lung, scan, 0).voxels > 0


def on_the_pleura(lungs, side, direction):
    """The lung's outermost point from its middle along a direction."""
    points = lungs.labels.to_patient(np.argwhere(lungs.labels.voxels == LABELS[side]))
    offsets = points - points.mean(axis=0)
    along = offsets @ direction
    on_line = np.linalg.norm(offsets - along[:, None] * direction, axis=1) < 3
    return points[on_line][along[on_line].argmax()]
