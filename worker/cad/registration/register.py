"""Which place in one scan of the lungs is which in another, and whether they are the same lungs at all.

A shift lays one chest over the other. Blocks are then matched twice: coarsely by all that they hold, and
finely by their vessels alone. No two people's vessels agree, so the fine match also tells patients apart.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from worker.cad.anatomy.lungs import Lungs
from worker.cad.morphology import bounding_box, eroded
from worker.cad.resample import downsample_by_two
from worker.cad.volume import Volume

MAX_HU = 0  # bone slides past the lung, and contrast comes and goes
FIELD_STEP = 4  # voxels between the places at which the field is worked out for warping
NEIGHBOURS = 12
MIN_BLOCKS = 12
MIN_AGREEMENT = 0.25  # pairs made from one scan gave 0.87 and up, two patients' scans 0.02 at most

_TOO_LITTLE = "The two scans have too little lung in common."
_OTHER_LUNGS = "The lungs in the earlier scan do not match these. Check that it is this patient's."


class RegistrationError(Exception):
    """Two scans cannot be registered. The message is a sentence for the reader of the result."""


@dataclass(frozen=True)
class Level:
    """One resolution of the block matching, with about `count` blocks.

    In voxels of its grid: a block's side, how far it is sought, and how far it may stray from its neighbours.
    """

    block: int
    reach: int
    tolerance: float
    count: int


COARSE = Level(block=12, reach=9, tolerance=2.0, count=130)  # at 4 mm
FINE = Level(block=14, reach=5, tolerance=1.0, count=260)  # at 2 mm


class Registration:
    """A smooth map from the fixed scan to the moving one. `agreement` is the share of blocks that fit it."""

    def __init__(self, fixed_mm: NDArray, moving_mm: NDArray, agreement: float) -> None:
        self.agreement = agreement
        self.anchors_mm = fixed_mm, moving_mm
        self._forward = _spline(fixed_mm, moving_mm - fixed_mm)

    def transform(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Map (n, 3) places of the fixed scan into the moving one."""
        points = np.reshape(points_mm, (-1, 3))
        return points + self._forward(points)

    def inverse(self) -> "Registration":
        """Give the map from the moving scan to the fixed one."""
        return Registration(self.anchors_mm[1], self.anchors_mm[0], self.agreement)

    def anchor_distance_mm(self, point_mm: ArrayLike) -> float:
        """Give how far a place of the fixed scan lies from the nearest block that matched."""
        return float(np.linalg.norm(self.anchors_mm[0] - point_mm, axis=1).min())


def register(fixed: Lungs, moving: Lungs) -> Registration:
    """Find the map from one scan's lungs to another's. Raises `RegistrationError` if they do not match."""
    fixed_hu, moving_hu = (
        Volume(np.clip(each.hu, -1000, MAX_HU), each.labels.affine) for each in (fixed, moving)
    )
    fixed_mask, moving_mask = (
        downsample_by_two(Volume(each.aerated, each.labels.affine)) for each in (fixed, moving)
    )
    shift_mm = _translation_mm(downsample_by_two(fixed_mask), downsample_by_two(moving_mask))
    registration = Registration(fixed_hu.corners_mm, fixed_hu.corners_mm + shift_mm, 1)

    box = bounding_box(fixed_mask.voxels > 0, COARSE.reach)
    coarse = downsample_by_two(fixed_hu).crop(box)
    warped = _warped(downsample_by_two(moving_hu), coarse, registration)
    inside = fixed_mask.voxels[box] > 0.5
    registration = _refined(registration, coarse, warped, inside & np.isfinite(warped), COARSE)

    box = bounding_box(fixed.aerated, FINE.reach)
    fixed_vessels = _vessels(fixed_hu, fixed, box)
    moving_vessels = _vessels(moving_hu, moving, bounding_box(moving.aerated))
    inside = eroded(fixed.aerated[box], 2)
    for _ in range(2):  # the second time, with the stretch of the breath taken out of each block
        warped = _warped(moving_vessels, fixed_vessels, registration)
        registration = _refined(registration, fixed_vessels, warped, inside & np.isfinite(warped), FINE)
    if registration.agreement < MIN_AGREEMENT:
        raise RegistrationError(_OTHER_LUNGS)
    return registration


def _translation_mm(fixed: Volume, moving: Volume) -> NDArray[np.float64]:
    """Find the shift at which the two lung masks fit best, judged on the slices that both scans have."""
    from scipy import fft  # slow to load, and most studies have no prior

    shape = [
        fft.next_fast_len(a + b, real=True)
        for a, b in zip(fixed.voxels.shape, moving.voxels.shape, strict=True)
    ]
    spectrum = fft.rfftn(moving.voxels, shape) * fft.rfftn(fixed.voxels, shape).conj()
    shared = fft.irfftn(spectrum, shape)
    sizes = [(each.voxels**2).sum(axis=(1, 2)) for each in (fixed, moving)]
    rises = np.arange(1 - len(sizes[0]), len(sizes[1]))
    in_range = np.correlate(np.ones(len(sizes[1])), sizes[0], "full") + np.correlate(
        sizes[1], np.ones(len(sizes[0])), "full"
    )
    # A few slices fit anywhere, so the overlap is judged against at least half of the smaller lung.
    dice = shared[rises] / np.maximum(in_range, min(map(np.sum, sizes)))[:, None, None]
    rise, *across = np.unravel_index(dice.argmax(), dice.shape)
    steps = [
        step if step < n else step - size
        for step, n, size in zip(across, moving.voxels.shape[1:], shape[1:], strict=True)
    ]
    return moving.to_patient([rises[rise], *steps]) - fixed.to_patient([0, 0, 0])


def _vessels(hu: Volume, lungs: Lungs, box: tuple[slice, ...]) -> Volume:
    """Bring out the fine pattern within the lungs, whatever their density, with large vessels toned down."""
    inside = eroded(lungs.labels.voxels[box] > 0, 1).astype(np.float32)
    density = np.log(hu.voxels[box] + np.float32(1150)) * inside
    mean = ndimage.uniform_filter(density, 7) / np.maximum(ndimage.uniform_filter(inside, 7), 0.01)
    return Volume(ndimage.gaussian_filter((density - mean) * inside, 0.6, radius=1), hu.crop(box).affine)


def _warped(volume: Volume, grid: Volume, registration: Registration) -> NDArray[np.float32]:
    """Resample `volume` on `grid` through the registration, with NaN where it has nothing."""
    axes = [np.arange(0, n + FIELD_STEP, FIELD_STEP) for n in grid.voxels.shape]
    knots = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    indices = volume.to_index(registration.transform(grid.to_patient(knots))).reshape(knots.shape)
    indices = indices.astype(np.float32)
    for axis, size in zip(axes, grid.voxels.shape, strict=True):  # each turn moves the axis to the end
        weights = np.clip(1 - np.abs(axis[:, None] - np.arange(size)) / FIELD_STEP, 0, 1)
        indices = np.tensordot(indices, weights.astype(np.float32), (0, 0))
    return ndimage.map_coordinates(volume.voxels, indices, np.float32, order=1, cval=np.nan)


def _refined(
    before: Registration, fixed: Volume, warped: NDArray, where: NDArray, level: Level
) -> Registration:
    step = max(2, round((np.count_nonzero(where) / level.count) ** (1 / 3)))
    centers = np.argwhere(where[::step, ::step, ::step]) * step
    if len(centers) < MIN_BLOCKS:
        raise RegistrationError(_TOO_LITTLE)
    shifts = block_shifts(fixed.voxels, warped, centers, level.block, level.reach)
    agree = _agreeing(centers, shifts, level.tolerance)
    if agree.sum() < MIN_BLOCKS:
        raise RegistrationError(_OTHER_LUNGS)
    places = fixed.to_patient(centers[agree]), before.transform(fixed.to_patient((centers + shifts)[agree]))
    return Registration(*places, float(agree.mean()))


def block_shifts(
    fixed: NDArray, warped: NDArray, centers: NDArray, block: int, reach: int
) -> NDArray[np.float64]:
    """Find, for each block of `fixed`, the shift at which its normalised correlation with `warped` peaks."""
    from scipy import fft

    side, span = block + 2 * reach, 2 * reach + 1
    warped = np.pad(np.nan_to_num(warped, nan=np.nanmean(warped)), side // 2, "edge")
    mean = ndimage.uniform_filter(warped, block)
    spread = np.sqrt(np.maximum(ndimage.uniform_filter(warped**2, block) - mean**2, 0))
    spread = (spread + 0.2 * spread.mean() + 1e-6)[(np.s_[block // 2 :],) * 3]
    at = tuple(centers.T)
    blocks = sliding_window_view(np.pad(fixed, block // 2, "edge"), (block,) * 3)[at]
    blocks -= blocks.mean(axis=(1, 2, 3), keepdims=True)
    spectrum = fft.rfftn(sliding_window_view(warped, (side,) * 3)[at], axes=(1, 2, 3))
    spectrum *= fft.rfftn(blocks, (side,) * 3, axes=(1, 2, 3)).conj()
    scores = fft.irfftn(spectrum, (side,) * 3, axes=(1, 2, 3))[:, :span, :span, :span]
    scores /= sliding_window_view(spread, (span,) * 3)[at]

    rows = np.arange(len(scores))
    peaks = np.transpose(np.unravel_index(scores.reshape(len(scores), -1).argmax(axis=1), (span,) * 3))
    peaks = np.clip(peaks, 1, span - 2)
    top = scores[(rows, *peaks.T)]
    shifts = peaks - float(reach)
    for axis, step in enumerate(np.eye(3, dtype=int)):  # the top of a parabola, between voxels
        below, above = (scores[(rows, *(peaks + sign * step).T)] for sign in (-1, 1))
        shifts[:, axis] += np.clip((above - below) / np.maximum(2 * (2 * top - below - above), 1e-9), -1, 1)
    return shifts


def _agreeing(centers: NDArray, shifts: NDArray, tolerance: float) -> NDArray[np.bool_]:
    """Find the blocks that move as their neighbours do."""
    _, near = KDTree(centers).query(centers, min(NEIGHBOURS + 1, len(centers)))
    return np.linalg.norm(shifts - np.median(shifts[near[:, 1:]], axis=1), axis=1) < tolerance


def _spline(points_mm: NDArray, shifts_mm: NDArray) -> Callable[[NDArray], NDArray]:
    from scipy.interpolate import RBFInterpolator  # slow to load, and most studies have no prior

    try:
        return RBFInterpolator(points_mm, shifts_mm, kernel="linear", degree=1, smoothing=5)
    except np.linalg.LinAlgError as error:  # they lie in one plane
        raise RegistrationError(_TOO_LITTLE) from error
