"""From a nodule's shape to its voxels on the scan's grid, its size and its place."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull, distance

from worker.cad.anatomy.lobes import LobeMap
from worker.cad.anatomy.lungs import LABELS, Lungs
from worker.cad.isosurface import longest_contour, surface_points
from worker.cad.measurement.outline import FINEST_MM, SoftOutline, inner_half
from worker.cad.morphology import bounding_box, dilated
from worker.cad.nodule import MASS_MM, Axis, Location, Measurements, Outline, Side, SolidPart, Zone
from worker.cad.resample import AIR_HU, bounds_mm, onto
from worker.cad.volume import Volume, point

USUAL_LUNG_HEIGHT_MM = 240  # assumed where one end of the lung is not in the images
SOLID_HU = -300  # the usual cut between ground glass and a solid part; also "not lung"
AIR_TO_CUT_HU = SOLID_HU - AIR_HU
SOLID_SMOOTHING_MM = 0.5  # so that a sharp kernel's noise makes no solid part
MIN_SOLID_PART_MM = 1.5
CORE_DEPTH_HU = 100  # from a diluted core's peak to its edge
CLEARLY_LONGER_MM, CLEARLY_LONGER_SHARE = 2.0, 0.15
MOSTLY_SOLID_SHARE = 0.3
CONTACT_MM = 2.0
CONTACT_SHARE = 0.05  # of a nodule's surface


def measure(scan: Volume, shape: SoftOutline) -> tuple[Outline, Measurements]:
    """Put a soft outline on the scan's own grid, and measure it."""
    reach = scan.to_index(shape.share.corners_mm)
    low = np.clip(np.floor(reach.min(axis=0)).astype(int), 0, np.array(scan.voxels.shape) - 1)
    high = np.maximum(np.ceil(reach.max(axis=0)).astype(int) + 1, low + 1)
    part = scan.crop(tuple(map(slice, low, high)))
    share = onto(shape.share, part, 0).voxels

    # The likeliest voxels, as many as make up the volume: a fixed cut loses small nodules on thick slices.
    count = max(1, min(round(shape.volume_mm3 / scan.voxel_volume_mm3), int(np.count_nonzero(share))))
    mask = np.zeros(share.shape, bool)
    mask.flat[np.argpartition(-share, count - 1, axis=None)[:count]] = True

    section = int(np.argmax((share * mask).sum(axis=(1, 2))))
    # A large lesion is outlined on a coarse grid, whose steps would lengthen the longest chord.
    plane = ndimage.gaussian_filter(
        share[section], 0.6 * (shape.share.spacing_mm[0] - FINEST_MM) / part.spacing_mm[1:]
    )
    long_axis, short_axis = section_axes(part, section, plane, plane.max() / 2)
    box = bounding_box(mask)
    z, y, x = (int(start + s.start) for start, s in zip(low, box, strict=True))
    return Outline((z, y, x), mask[box]), Measurements(
        center_mm=point(shape.center_mm),
        slice_index=int(low[0]) + section,
        long_axis=long_axis,
        short_axis=short_axis,
        volume_mm3=shape.volume_mm3,
        mean_hu=float(part.voxels[mask].mean()),
        longest_axis=_longest_axis(shape, long_axis, scan.spacing_mm[0]),
        core_hu=_core_hu(shape),
    )


def measure_solid_part(scan: Volume, outline: Outline, lowest_cut_hu: float = SOLID_HU) -> SolidPart | None:
    """Measure the largest solid piece within an outline, if it is more than a speck.

    Partial volume dilutes a small core. Round a faint peak the cut may therefore fall, to `lowest_cut_hu`.
    """
    part = scan.crop(outline.box)
    sigma = 0, *(SOLID_SMOOTHING_MM / scan.spacing_mm[1:])
    hu = ndimage.gaussian_filter(part.voxels.astype(np.float32), sigma)
    cut_hu = np.clip(hu.max(where=outline.mask, initial=AIR_HU) - CORE_DEPTH_HU, lowest_cut_hu, SOLID_HU)
    pieces, count = ndimage.label(outline.mask & (hu > cut_hu))
    if not count:
        return None
    solid = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    section = int(solid.sum(axis=(1, 2)).argmax())
    # The edge runs where the attenuation crosses the cut, which is between pixels.
    excess = hu[section] - cut_hu
    plane = np.where(solid[section], excess, -np.abs(excess)) + AIR_TO_CUT_HU
    long_axis, short_axis = section_axes(part, section, plane, AIR_TO_CUT_HU)
    if long_axis.length_mm < MIN_SOLID_PART_MM:
        return None
    box = bounding_box(solid)
    z, y, x = (start + s.start for start, s in zip(outline.corner, box, strict=True))
    volume_mm3 = float(solid.sum()) * scan.voxel_volume_mm3
    return SolidPart(Outline((z, y, x), solid[box]), long_axis, short_axis, volume_mm3)


def _longest_axis(shape: SoftOutline, long_axis: Axis, slice_spacing_mm: float) -> Axis | None:
    """Find the longest chord in any plane, if it exceeds the axial one by more than the slices blur."""
    share = shape.share.voxels
    surface = shape.share.to_patient(surface_points(share, share.max() / 2))
    longest = Axis(*map(point, _farthest_pair(surface[ConvexHull(surface, qhull_options="QJ").vertices])))
    margin_mm = max(CLEARLY_LONGER_MM, slice_spacing_mm)
    if not long_axis.length_mm <= MASS_MM < longest.length_mm:  # there, a little more makes it a mass
        margin_mm = max(margin_mm, CLEARLY_LONGER_SHARE * long_axis.length_mm)
    return longest if longest.length_mm >= long_axis.length_mm + margin_mm else None


def _farthest_pair(points: NDArray) -> NDArray:
    apart = distance.cdist(points, points)
    return points[list(np.unravel_index(apart.argmax(), apart.shape))]


def _core_hu(shape: SoftOutline) -> float:
    """Measure the core's median. If much of the nodule is solid, use that tissue's core, without a cavity."""
    solid = shape.inside & (shape.hu > SOLID_HU)
    has_hole = not solid[shape.core].all() and solid.sum() > MOSTLY_SOLID_SHARE * shape.inside.sum()
    return float(np.median(shape.hu[inner_half(solid) if has_hole else shape.core]))


def section_axes(grid: Volume, slice_index: int, values: NDArray, level: float) -> tuple[Axis, Axis]:
    """Find the longest chord of the largest contour on one slice, and the longest at right angles to it."""
    contour = longest_contour(values, level)
    # Four points to a pixel, so that the short axis need not start at a corner of the contour.
    steps = np.arange(len(contour) * 4 - 3) / 4
    rows, columns = (np.interp(steps, np.arange(len(contour)), c) for c in contour.T)
    points = grid.to_patient(np.column_stack([np.full_like(rows, slice_index), rows, columns]))
    hull = ConvexHull(np.column_stack([rows, columns]), qhull_options="QJ")
    start, end = _farthest_pair(points[hull.vertices])

    along = (end - start) / np.linalg.norm(end - start)
    normal = np.cross(grid.affine[:3, 1], grid.affine[:3, 2])
    across = np.cross(normal / np.linalg.norm(normal), along)
    u, v = (points - start) @ along, (points - start) @ across
    stations = np.linspace(0, u.max(), 66)[1:-1, None]
    crosses = (u[:-1] < stations) != (u[1:] < stations)
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = np.where(crosses, v[:-1] + np.diff(v) * (stations - u[:-1]) / np.diff(u), np.nan)
    low, high = np.nanmin(crossings, axis=1), np.nanmax(crossings, axis=1)
    widest = np.argmax(high - low)
    foot = start + stations[widest] * along
    short = Axis(point(foot + low[widest] * across), point(foot + high[widest] * across))
    return Axis(point(start), point(end)), short


def locate(shape: SoftOutline, lungs: Lungs, lobes: LobeMap) -> Location:
    """Name a nodule's side, zone and lobe, and tell whether it touches the pleura."""
    center = shape.center_mm
    side = Side.RIGHT if lungs.is_right(center) else Side.LEFT
    lung = lungs.labels.voxels == LABELS[side]
    bottom, top = bounds_mm(lungs.labels.crop(bounding_box(lung if lung.any() else lungs.aerated)))[:, 2]
    if "top" in lungs.cut_off and "bottom" not in lungs.cut_off:
        top = max(top, bottom + USUAL_LUNG_HEIGHT_MM)
    if "bottom" in lungs.cut_off and "top" not in lungs.cut_off:
        bottom = min(bottom, top - USUAL_LUNG_HEIGHT_MM)
    third = int(np.clip(3 * (center[2] - bottom) / max(top - bottom, 1), 0, 2))

    inside = shape.inside
    steps = max(1, round(CONTACT_MM / shape.share.spacing_mm[0]))
    shell = dilated(inside, steps + 1) & ~dilated(inside, steps - 1)
    beyond_lung = lungs.labels.at(shape.share.to_patient(np.argwhere(shell))) == 0
    dense = ndimage.uniform_filter(shape.hu, 2)[shell] > SOLID_HU
    touches = bool(np.sum(beyond_lung & dense) > CONTACT_SHARE * len(dense))
    return Location(
        side,
        (Zone.LOWER, Zone.MIDDLE, Zone.UPPER)[third],
        touches,
        lobes.lobes_at(center, shape.diameter_mm / 2),
    )
