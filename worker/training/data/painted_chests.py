"""Examples for the image model: real chests, warped, with lesions and hernias painted in."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.anatomy import chest_grid
from worker.cad.anatomy.chest_grid import (
    AIR,
    AIRWAY,
    CHANNELS,
    DENSITY,
    ENHANCEMENT,
    ENHANCEMENT_HU,
    SHAPE,
    TISSUE,
    UNSEEN,
)
from worker.cad.anatomy.lungs import Lungs
from worker.cad.morphology import dilated
from worker.cad.networks import Network
from worker.cad.resample import bounds_mm, downsample_by_two, onto
from worker.cad.volume import Volume
from worker.training.data.chest_warp import random_field_of_view, warped
from worker.training.data.lesion_shapes import OneLung, lesions, lumpy_ball, noise, ramp

BLOOD_HU = 50  # without contrast
LESION_HU = ((15, 100), (0, 25), (25, 120))  # mass, effusion, consolidation; up to those with contrast


@dataclass(frozen=True, eq=False)
class Chest:
    """A real chest at 4 mm, and the extent of its lungs and their offset from its middle.

    `voxels` holds the model's channels, with `UNSEEN` inverted so that zeros can surround it, and two more:
    the lungs with their pleura, 1 on the right and -1 on the left; and 1 in a tumour, -1 where in doubt.
    """

    voxels: NDArray
    spacing_mm: float
    extent_mm: NDArray
    offset_mm: NDArray

    @classmethod
    def of(cls, lungs: Lungs, tumours: NDArray, lesions: NDArray, lung_shape: Network) -> "Chest":
        """Prepare a chest. Within the spheres of `tumours`, the shape model says which voxels are tumour."""
        bounds = chest_grid.expected_bounds(lungs)
        grid = chest_grid.grid_round(bounds)
        box = chest_grid.box_round(lungs, grid)
        volumes = chest_grid.channels(lungs, box)
        coarse = volumes[AIR]
        side = np.where(np.arange(lungs.hu.shape[2]) < lungs.divide[..., None], np.int8(1), np.int8(-1))
        pleura = Volume(dilated(lungs.aerated, 2) * side, lungs.labels.affine).crop(box)

        logits = lung_shape(chest_grid.sampled(volumes, grid)[None, : chest_grid.SHAPE_CHANNELS])[0][0, 0]
        airless = onto(Volume(logits, grid.affine), coarse, -10).voxels > 0
        places = coarse.to_patient(np.moveaxis(np.indices(coarse.voxels.shape), 0, -1))
        known = np.zeros(coarse.voxels.shape)
        for index, (*center, diameter_mm) in enumerate(np.vstack([lesions, tumours])):
            within = np.linalg.norm(places - center, axis=-1) < diameter_mm / 2 + 4
            known[within] = np.where(airless[within] & (index >= len(lesions)), 1, -1)

        voxels = np.array([*(v.voxels for v in volumes), downsample_by_two(pleura).voxels, known], np.float32)
        voxels[UNSEEN] = 1 - voxels[UNSEEN]
        offset_mm = bounds.mean(axis=0) - bounds_mm(coarse).mean(axis=0)
        return cls(voxels, coarse.spacing_mm[0], np.ptp(bounds, axis=0)[::-1], offset_mm[::-1])


def examples(rng: Generator, chest: Chest, count: int) -> list[tuple[NDArray, NDArray, NDArray]]:
    """Warp a chest once, and make `count` examples of it: channels, lesions' shares, voxels' weights."""
    voxels, spacing_mm = warped(
        rng, chest.voxels, chest.spacing_mm, chest.extent_mm, chest.offset_mm, int(rng.integers(3))
    )
    signed, known = voxels[CHANNELS:]
    field = random_field_of_view(rng, spacing_mm) * voxels[UNSEEN]
    made = []
    for _ in range(count):
        given = voxels[:CHANNELS].copy()
        _vary_patient(rng, given)
        # A lesion must cover the pleura's partial volume, or that line would tell it from the organs.
        lungs = [OneLung.of(np.clip(1.4 * side * signed, 0, 1) * field, side, spacing_mm) for side in (1, -1)]
        if rng.random() < 0.15 and len(lungs[1].points) > 2000:
            _paint_hernia(rng, given, lungs)
        lung = given[AIR].copy()
        shares = _paint_lesions(rng, given, lungs) * ramp(lung - 0.4, 0.8)
        shares[0] = np.maximum(shares[0], known * (1 - shares[1:].sum(axis=0)))
        given[AIR] = chest_grid.sharpened(given[AIR])
        given[AIRWAY] *= rng.random() < 0.85
        given = given.clip(0, 1) * field
        given[UNSEEN] = 1 - field
        made.append((given, shares, field * (known > -0.3)))
    return made


def _vary_patient(rng: Generator, given: NDArray) -> None:
    """Change the contrast, the breath and the build."""
    blood = BLOOD_HU / ENHANCEMENT_HU
    if rng.random() < 0.6:
        given[ENHANCEMENT] += np.maximum(given[ENHANCEMENT] - blood, 0) * rng.uniform(-1, 0.7)
    given[ENHANCEMENT] = np.minimum(given[ENHANCEMENT] * rng.uniform(0.8, 1.25), 1)
    given[DENSITY] += given[AIR] * (1 - given[DENSITY]) * rng.uniform(-0.08, 0.2)
    if rng.random() < 0.35:  # in a shallow breath or with motion, the vessels of a hilum run together
        vessels = ramp(given[DENSITY] - 0.42, 0.25) * (ndimage.uniform_filter(given[AIR], 3) > 0.7)
        spread = np.minimum(ndimage.uniform_filter(vessels, 2) * rng.uniform(0.5, 2), 0.9)
        given[DENSITY] += spread * (1 - given[DENSITY])
        given[TISSUE] += spread**2 * (1 - given[TISSUE]) * rng.random()
        given[AIR] *= ramp(rng.uniform(0.5, 0.65) - given[DENSITY], 0.3)
    if rng.random() < 0.3:  # a lean patient has no planes of fat
        given[TISSUE] += (1 - given[TISSUE]) * ramp(given[DENSITY] - 0.85, 0.1) * rng.uniform(0, 0.9)


def _fill(rng: Generator, given: NDArray, share: NDArray, hu: float, gas: float) -> None:
    """Fill a share of each voxel with tissue of `hu`, which has pockets of air with the probability `gas`."""
    lung = given[AIR].copy()
    if rng.random() < gas:
        share = share * (1 - ramp(noise(rng, SHAPE, rng.choice([0.7, 1.5])) - rng.uniform(0.6, 2), 1) * lung)
    given[AIR] *= 1 - share
    given[AIRWAY] *= 1 - share * (rng.random() < 0.5)
    given[DENSITY] += share * (1 - given[DENSITY]) * rng.uniform(0.96, 1)
    solid = np.maximum(1.4 * share - 0.4, 0)  # a voxel that is partly air is darker than fat
    given[TISSUE] += solid * np.maximum(rng.uniform(0.8, 1) - given[TISSUE], 0)
    level = (
        np.maximum(hu + noise(rng, SHAPE, rng.choice([0.7, 1.5])) * rng.uniform(2, 20), 0) / ENHANCEMENT_HU
    )
    change = level - given[ENHANCEMENT]
    given[ENHANCEMENT] += solid * np.maximum(change, change * lung * rng.random())  # vessels may run through


def _paint_lesions(rng: Generator, given: NDArray, lungs: list[OneLung]) -> NDArray:
    if rng.random() < 0.4:  # lesions that invade the fat of the mediastinum or the chest wall
        lungs = [OneLung(ndimage.maximum_filter(a.share, 3), a.points, a.medial, a.spacing_mm) for a in lungs]
    shares = lesions(rng, lungs, rng.choice(4, p=[0.2, 0.3, 0.3, 0.2]))
    for share, hu, gas in zip(shares, LESION_HU, (0.2, 0, 0.6), strict=True):
        if share.any():
            if gas and rng.random() < 0.4:  # a halo of ground glass
                halo = ndimage.uniform_filter(share, 3) * (1 + 0.5 * noise(rng, SHAPE, 1.5)) * given[AIR]
                given[DENSITY] += (1 - given[DENSITY]) * np.clip(halo * rng.uniform(0.3, 1.5), 0, 0.5)
            _fill(rng, given, share ** np.float32(rng.uniform(1, 1.6)), rng.uniform(*hu), gas)
    return shares


def _paint_hernia(rng: Generator, given: NDArray, lungs: list[OneLung]) -> None:
    """Paint a stomach that has slid up behind the heart, where it pushes both lungs aside."""
    points, spacing_mm = np.vstack([lung.points for lung in lungs]), lungs[0].spacing_mm
    midline = (points[:, 2].min() + points[:, 2].max()) / 2
    center = np.array([np.percentile(points[:, 0], rng.uniform(8, 28)), points[:, 1].mean(), midline])
    center += rng.normal([0, -2, 12], [0, 6, 8]) / spacing_mm
    radii = rng.uniform(20, 42) / spacing_mm * np.exp(rng.normal(0, 0.12, 3))
    sac = lumpy_ball(rng, SHAPE, center, radii) * (given[ENHANCEMENT] < 0.5)
    given[AIR] *= 1 - sac
    given[DENSITY] += sac * (0.92 - given[DENSITY])
    given[[TISSUE, ENHANCEMENT]] *= 1 - sac
    stomach = sac * lumpy_ball(rng, SHAPE, center, radii * rng.uniform(0.7, 1.1))
    _fill(rng, given, stomach, rng.uniform(15, 70), 0)
    gas = lumpy_ball(rng, SHAPE, center + rng.normal(0, 1, 3), radii * rng.uniform(0.05, 0.5))
    given[[DENSITY, TISSUE, ENHANCEMENT]] *= 1 - gas * stomach
