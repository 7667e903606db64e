"""Surfaces of the lungs and nodules, packed small for the web page's 3D view."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.anatomy.lungs import Lungs
from worker.cad.isosurface import surface_mesh
from worker.cad.morphology import bounding_box
from worker.cad.nodule import Nodule
from worker.cad.volume import Volume
from worker.results.pictures.overview import lung_bounds_mm
from worker.results.pictures.surface import LEVEL, smooth_mask
from worker.results.text.lesions import colour, is_possible

UNITS_PER_MM = 32
NODULE_STEPS = 25


def scene(scan: Volume, lungs: Lungs, nodules: Sequence[Nodule]) -> dict[str, Any]:
    """Build the meshes for the 3D view. Positions are from the middle of the lungs, in `UNITS_PER_MM`."""
    low, high = lung_bounds_mm(lungs)
    middle = (low + high) / 2
    shells = (
        (_smoothed(lungs.labels.voxels > 0, lungs.labels, stride=2, sigma=1.6), (110, 165, 235)),
        (_smoothed(lungs.airway, lungs.labels, stride=1, sigma=0.9), (170, 190, 215)),
    )
    return {
        "half_size": ((high - low) / 2 * UNITS_PER_MM).tolist(),
        "shells": [_mesh(body, middle) | {"colour": ink} for body, ink in shells if body],
        "nodules": [
            _mesh(smooth_mask(scan, nodule, np.eye(3), NODULE_STEPS), middle)
            | {
                "colour": colour(nodule.number),
                "number": nodule.number,
                "possible": is_possible(nodule),
                "center": ((nodule.measurements.center_mm - middle) * UNITS_PER_MM).tolist(),
                "radius": nodule.measurements.long_axis.length_mm / 2 * UNITS_PER_MM,
            }
            for nodule in nodules
        ],
    }


def _smoothed(mask: NDArray[np.bool_], grid: Volume, stride: int, sigma: float) -> Volume | None:
    if not mask.any():
        return None
    part = Volume(mask, grid.affine).crop(bounding_box(mask, 4))
    share = part.voxels.astype(np.float32)
    for axis in range(3):
        share = ndimage.gaussian_filter1d(share, sigma, axis, truncate=2.5)
        share = share[(slice(None),) * axis + (slice(None, None, stride),)]
    return Volume(share, part.affine @ np.diag([stride, stride, stride, 1])) if share.max() > LEVEL else None


def _mesh(body: Volume, origin_mm: NDArray) -> dict[str, Any]:
    """Encode a body's surface, closed even where it leaves its cubic grid, with outward normals."""
    indices, normals, faces = surface_mesh(body.voxels, LEVEL)
    normals = normals @ (body.affine[:3, :3] / body.spacing_mm).T
    arrays = {
        "positions": np.rint((body.to_patient(indices) - origin_mm) * UNITS_PER_MM).astype("<i2"),
        "normals": np.rint(normals * 127).astype("i1"),
        "faces": faces.astype("<u4"),
    }
    return {name: b64encode(array.tobytes()).decode() for name, array in arrays.items()}
