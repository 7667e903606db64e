"""A nodule's outline as a smooth solid, and a shaded picture of it."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from worker.cad.nodule import Nodule
from worker.cad.volume import Volume
from worker.results.pictures.canvas import BOLD, MUTED, Canvas, Style
from worker.results.pictures.sections import label, scale_bar
from worker.results.text.lesions import colour

LEVEL = 0.5
STEPS = 55

# Columns are the patient directions of depth, screen down and screen right: from the front, a little
# from the patient's left and from above.
_FROM_FRONT = np.array([[0, 0, 1], [1, 0, 0], [0, -1, 0]], float)
_VIEW = Rotation.from_euler("xz", [-20, 30], degrees=True).as_matrix() @ _FROM_FRONT
_LIGHT = np.array([-0.74, -0.52, -0.42])


def smooth_mask(scan: Volume, nodule: Nodule, axes: ArrayLike, steps: int) -> Volume:
    """Resample an outline, with rounded corners, on a cube of `steps` along `axes`.

    Inside is over `LEVEL`.
    """
    mask = nodule.outline.on(scan)
    points = mask.to_patient(np.argwhere(nodule.outline.mask))
    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    # With an odd number of steps, a sample falls on this voxel however thin the outline is.
    center = points[np.linalg.norm(points - middle, axis=1).argmin()]
    reach_mm = 1.2 * (np.linalg.norm(points - center, axis=1).max() + scan.spacing_mm.max())
    step_mm = 2 * reach_mm / steps
    affine = np.eye(4)
    affine[:3, :3] = np.asarray(axes) * step_mm
    affine[:3, 3] = center - affine[:3, :3] @ np.full(3, (steps - 1) / 2)
    to_mask = np.linalg.inv(mask.affine) @ affine
    share = ndimage.affine_transform(
        mask.voxels, to_mask, output_shape=(steps,) * 3, order=1, mode="grid-constant"
    )
    share = ndimage.gaussian_filter(share, max(0.9, 0.55 * scan.spacing_mm[1:].max() / step_mm), truncate=3)
    # Smoothing shrinks a small body: move the surface to where it encloses the outline's volume again.
    inside = max(1, min(round(len(points) * scan.voxel_volume_mm3 / step_mm**3), np.count_nonzero(share)))
    level = 0.999 * np.partition(share[share > 0], -inside)[-inside]
    return Volume(share * (LEVEL / level), affine)


def surface_view(scan: Volume, nodule: Nodule, size: int) -> Image.Image:
    """Draw a nodule's surface, shaded, from the front and a little from the left and above."""
    body = smooth_mask(scan, nodule, _VIEW, STEPS)
    share = body.voxels
    # Rays that miss take the place where they come nearest, which shades the silhouette's edge.
    peak = share.max(axis=0)
    depth = np.maximum((share >= np.minimum(peak, LEVEL)).argmax(axis=0), 1)
    rows, columns = np.indices(depth.shape)
    before, after = share[depth - 1, rows, columns], share[depth, rows, columns]
    hit = [depth - 1 + np.clip((LEVEL - before) / np.maximum(after - before, 1e-6), 0, 1), rows, columns]
    normal = -np.stack(
        [ndimage.map_coordinates(slope, hit, order=1) for slope in np.gradient(share)], axis=-1
    )
    normal = cv2.resize(normal, (size, size), interpolation=cv2.INTER_CUBIC)
    normal /= np.sqrt(np.einsum("ijk,ijk->ij", normal, normal))[..., None] + 1e-9
    lit = np.clip(normal @ _LIGHT.astype(np.float32), 0, 1)
    edge = cv2.resize(peak, (size, size), interpolation=cv2.INTER_CUBIC)
    cover = np.clip((edge - LEVEL) * 40 + 0.5, 0, 1)
    shade, gloss = (0.2 + 0.75 * lit) * cover, 70 * lit**24 * cover
    pixels = cv2.merge([cv2.convertScaleAbs(shade * channel + gloss) for channel in colour(nodule.number)])
    canvas = Canvas(Image.fromarray(pixels))
    label(canvas, "3D surface", "")
    _compass(canvas, 44, size - 36)
    length_mm = 5 if STEPS * body.spacing_mm[0] < 30 else 10
    scale_bar(canvas, size / (STEPS * body.spacing_mm[0]), length_mm)
    return canvas.image


def _compass(canvas: Canvas, x: int, y: int) -> None:
    directions: dict[str, NDArray] = {"L": _VIEW[0], "A": -_VIEW[1], "H": _VIEW[2]}
    for letter, (_, down, right) in directions.items():
        canvas.draw.line((x, y, x + 26 * right, y + 26 * down), MUTED, 2)
        beyond = 26 + 11 / np.hypot(down, right)
        canvas.text(x + beyond * right, y + beyond * down + 5, letter, Style(14, MUTED, BOLD), align=0.5)
