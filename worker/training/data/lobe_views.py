"""Random views of a traced lung, as other chests, diseases and scanners would give."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.anatomy.lobes_input import COARSE, SHAPE, STRIDE, lung_box_mm, sagittal_grid, sagittal_hu
from worker.cad.anatomy.lungs import LABELS, Lungs
from worker.cad.nodule import Side
from worker.cad.resample import AIR_HU
from worker.cad.volume import Volume
from worker.training.data.augment import sample, thickened
from worker.training.data.fissures import TracedLung

SOURCE_SHAPE = (112, 248, 200)  # the network's view, and room to warp it
SLABS = (SHAPE[0] // 2, *SHAPE[1:])
WAVES = 5  # cosines along each axis of a smooth random field


@dataclass(frozen=True, eq=False)
class SourceLung:
    """A lung in sagittal slabs. `fields` are on a grid `STRIDE` times as coarse.

    They are the heights above the oblique and the horizontal fissure, and the distance from the lung, in mm.
    """

    side: Side
    slabs: Volume
    fields: NDArray[np.float32]
    lung_points_mm: NDArray
    slice_spacing_mm: float


def source_lung(scan: Volume, lungs: Lungs, traced: TracedLung) -> SourceLung:
    """Cut a traced lung out of its scan."""
    mask = Volume(lungs.labels.voxels == LABELS[traced.side], lungs.labels.affine)
    points_mm = mask.to_patient(np.argwhere(mask.voxels)[::41])
    box = lung_box_mm(points_mm)
    box = box.mean(axis=0) + (box - box.mean(axis=0)) * np.divide(SOURCE_SHAPE, SHAPE)[[0, 2, 1]]
    grid, coarse = (
        sagittal_grid(box, traced.side, np.floor_divide(SOURCE_SHAPE, step)) for step in (1, STRIDE)
    )
    slabs = ndimage.convolve1d(sagittal_hu(scan, grid), [0.25, 0.5, 0.25], axis=0)
    places = coarse.to_patient(np.argwhere(np.ones(coarse.voxels.shape)))
    outside = ~mask.at(places).reshape(coarse.voxels.shape)
    fields = [
        traced.oblique.height_mm(places),
        traced.horizontal.height_mm(places) if traced.horizontal else np.full(len(places), 1000),
        ndimage.distance_transform_edt(outside, coarse.spacing_mm).ravel(),
    ]
    stacked = np.reshape(fields, (3, *outside.shape)).astype(np.float32)
    return SourceLung(traced.side, Volume(slabs, grid.affine), stacked, points_mm, scan.spacing_mm[0])


def random_view(rng: Generator, lung: SourceLung) -> tuple[NDArray, NDArray]:
    """Draw HU of shape `SLABS`, and the lung's three fields on the `COARSE` grid."""
    points_mm = lung.lung_points_mm
    top, bottom = np.inf, -np.inf
    if rng.random() < 0.2:  # a scan of the neck, the abdomen or the heart
        low, high = np.quantile(points_mm[:, 2], [rng.uniform(0, 0.85), rng.uniform(0.15, 1)])
        bottom, top = [(low, top), (bottom, high), (min(low, high) - 30, max(low, high) + 30)][
            rng.integers(3)
        ]
        points_mm = points_mm[(points_mm[:, 2] >= bottom) & (points_mm[:, 2] <= top)]
    view = sagittal_grid(lung_box_mm(points_mm), lung.side, SHAPE)
    warp = _random_warp(rng, view, lung.slabs)

    x, z, y = (_evaluated(part, SLABS) for part in warp)
    rows = np.clip(z, 0, SOURCE_SHAPE[1] - 1) + np.rint(np.clip(x, 0, SOURCE_SHAPE[0] - 1)) * SOURCE_SHAPE[1]
    stacked = lung.slabs.voxels.reshape(-1, SOURCE_SHAPE[2]).astype(np.float32)
    maps = (part.reshape(-1, SLABS[2]) for part in (y, rows))
    hu = cv2.remap(stacked, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).reshape(SLABS)
    places = (np.stack([_evaluated(part, COARSE) for part in warp], axis=-1) + 0.5) / STRIDE - 0.5
    fields = np.array([sample(field, places.astype(np.float32)) for field in lung.fields])

    hu = _rescanned(
        rng, _diseased(rng, np.maximum(hu, AIR_HU), fields), lung.slice_spacing_mm / view.spacing_mm[1]
    )
    heights = view.to_patient(np.outer(np.arange(SHAPE[1]), [0, 1, 0]))[:, 2]
    is_cut = (heights < bottom) | (heights > top)
    hu[:, is_cut] = AIR_HU
    fields[2][:, is_cut[STRIDE // 2 :: STRIDE]] = 1000
    return hu, fields


@cache
def _basis(size: int) -> NDArray[np.float32]:
    """Return `WAVES` cosines, the first of them constant, and then a ramp from -0.5 to 0.5, as columns."""
    along = (np.arange(size) + 0.5) / size
    return np.c_[np.cos(np.pi * np.outer(along, np.arange(WAVES))), along - 0.5].astype(np.float32)


def _evaluated(weights: NDArray, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Return the smooth field that weights of `_basis` along three axes describe."""
    x, z, y = map(_basis, shape)
    return ((z @ np.tensordot(x, weights.astype(np.float32), 1)).reshape(-1, WAVES + 1) @ y.T).reshape(shape)


def _random_weights(rng: Generator) -> NDArray:
    """Draw a field of unit spread, whose long waves are the strongest."""
    weights = np.zeros((WAVES + 1,) * 3)
    frequency = np.linalg.norm(np.indices((WAVES,) * 3), axis=0)
    weights[:-1, :-1, :-1] = rng.standard_normal(frequency.shape) * (frequency > 1.1) / (1 + frequency**2)
    return weights * 1.9


def _random_warp(rng: Generator, view: Volume, source: Volume) -> NDArray:
    """Draw the weights of three fields: the source's indices at each place in the view."""
    spread = [[0.04, 0.05, 0.08], [0.12, 0.05, 0.13], [0.13, 0.1, 0.05]]
    matrix_mm = (np.eye(3) + rng.normal(0, spread)) * view.spacing_mm * SHAPE
    warp = np.array([_random_weights(rng) * rng.uniform(0.3, 1) * size_mm for size_mm in (5, 13, 9)])
    warp[:, 0, 0, 0] = rng.normal(0, 4, 3)
    warp[:, -1, 0, 0], warp[:, 0, -1, 0], warp[:, 0, 0, -1] = matrix_mm.T
    warp /= source.spacing_mm[:, None, None, None]
    warp[:, 0, 0, 0] += source.to_index(view.corners_mm.mean(axis=0))
    return warp


def _diseased(rng: Generator, hu: NDArray, fields: NDArray) -> NDArray:
    """Paint in uneven aeration and, now and then, something that takes the place of air."""
    airless = _random_field(rng) * rng.uniform(0, 0.04) + rng.uniform(-0.03, 0.12) * rng.random()
    if rng.random() < 0.4:
        lesion = (_tumour, _effusion, _fluid_in_fissure, _scar)[rng.choice(4, p=[0.55, 0.15, 0.15, 0.15])]
        share = np.clip(lesion(rng, fields) * rng.uniform(0.15, 1), 0, 1)
        airless += share * (1 - airless) * min(rng.uniform(0.2, 2.5), 1)
    return hu + np.maximum(30 - hu, 0) * airless


def _tumour(rng: Generator, fields: NDArray) -> NDArray:
    """Return the depth, in about mm, within a tumour or consolidation. Half stop at the oblique fissure."""
    center = np.unravel_index(np.argmin((fields[2] > 2) + rng.random(COARSE)), COARSE)
    x, z, y = _offsets(np.divide(center, COARSE))
    depth = rng.uniform(8, 50) - 200 * np.sqrt(0.5 * x * x + 1.8 * z * z + y * y) + 6 * _random_field(rng)
    if rng.random() < 0.5:
        return np.minimum(depth, 3 * _on_slabs(fields[0] * np.sign(fields[0][center])))
    return depth


def _effusion(rng: Generator, _: NDArray) -> NDArray:
    x, z, y = _offsets(np.array([0.5, 0.5, rng.uniform(0.6, 0.9)]))
    return 200 * (y - z * rng.uniform(0, 0.4) + 0.3 * x * x) + 6 * _random_field(rng)


def _fluid_in_fissure(rng: Generator, fields: NDArray) -> NDArray:
    return rng.uniform(1, 7) * (1 + _random_field(rng)) - np.abs(_on_slabs(fields[0]))


def _scar(rng: Generator, _: NDArray) -> NDArray:
    """Return the depth within a plate of collapsed lung, so that not every plate is taken for a fissure."""
    x, z, y = _offsets(rng.uniform(0.25, 0.75, 3))
    height = 270 * z + x * rng.normal(0, 60) + y * rng.normal(0, 150) + 6 * _random_field(rng)
    return rng.uniform(1.5, 5) * (1 - 12 * (x * x + y * y)) - np.abs(height)


def _random_field(rng: Generator) -> NDArray:
    return _evaluated(_random_weights(rng), SLABS)


def _offsets(center: NDArray) -> tuple[NDArray, ...]:
    """Return the slabs' offsets from a place along each axis; all are shares of the view's size."""
    return np.ix_(*(_basis(size)[:, -1] + float(0.5 - at) for size, at in zip(SLABS, center, strict=True)))


def _on_slabs(field: NDArray) -> NDArray:
    """Interpolate a field from the `COARSE` grid."""
    slabs = ndimage.zoom(field, (2, 1, 1), order=1, mode="nearest", grid_mode=True)
    return np.array([cv2.resize(slab, SLABS[:0:-1]) for slab in slabs])


def _rescanned(rng: Generator, hu: NDArray, slice_spacing: float) -> NDArray:
    """Imitate another kernel, dose and slice thickness. `slice_spacing` is the source's, in voxels."""
    plane = hu.reshape(-1, SLABS[2])
    sharpening = rng.uniform(-0.1, 0.5)
    plane = cv2.filter2D(plane, -1, np.array([[-sharpening, 1 + 2 * sharpening, -sharpening]]))
    if rng.random() < 0.5:
        start = rng.integers(len(plane))
        plane += _noise(min(int(slice_spacing), 2))[start : start + len(plane)] * min(rng.exponential(12), 45)
    hu = plane.reshape(SLABS)
    if rng.random() < 0.2:
        hu = thickened(hu.swapaxes(0, 1), rng.uniform(2.2, 4), rng.random()).swapaxes(0, 1)
    return hu


@cache
def _noise(smoothing: int) -> NDArray[np.float32]:
    """Return twice a view's worth of unit noise, drawn out from head to foot as thick slices draw it."""
    noise = np.random.default_rng(0).standard_normal((2 * SLABS[0] * SLABS[1], SLABS[2]), np.float32)
    return cv2.blur(noise, (1, smoothing + 1)) * (smoothing + 1) ** 0.5
