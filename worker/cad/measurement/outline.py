"""A nodule's outline, as LIDC's readers would draw it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage, special

from worker.cad.morphology import dilated
from worker.cad.networks import Network
from worker.cad.resample import AIR_HU, bounds_mm, onto, upright
from worker.cad.volume import Volume

PATCH = 24
VOXELS_ACROSS = 12  # the patch is scaled so that a nodule fills half of it
FINEST_MM = 0.8
COARSEST_TRAINED_MM = 2.5
LARGEST_OUTLINED_MM = 45  # above it the network leaves a rim along the chest wall and takes in haze
MIN_OUTLINED_SHARE = 0.8  # of a mass's traced volume
VIEWS = ((), (0, 1, 2), (1,), (0, 2))  # axes to mirror


@dataclass(frozen=True, eq=False)
class SoftOutline:
    """An outline with a soft edge: `share` is the share of readers expected to count each voxel in.

    It lies on an upright grid, and so does `hu`. `ratings` are the network's raw output.
    """

    share: Volume
    hu: NDArray
    ratings: NDArray

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        """The voxels that most readers would count in."""
        return self.share.voxels >= self.share.voxels.max() / 2

    @cached_property
    def core(self) -> NDArray[np.bool_]:
        """The voxels away from the edge, where partial volume mixes in lung."""
        return inner_half(self.inside)

    @property
    def volume_mm3(self) -> float:
        """The volume that readers would outline on average."""
        return float(self.share.voxels.sum()) * self.share.voxel_volume_mm3

    @property
    def diameter_mm(self) -> float:
        """The diameter of the sphere of equal volume."""
        return (6 * self.volume_mm3 / np.pi) ** (1 / 3)

    @property
    def center_mm(self) -> NDArray:
        """The centre of mass."""
        return self.share.to_patient(ndimage.center_of_mass(self.share.voxels))


def inner_half(mask: NDArray) -> NDArray[np.bool_]:
    """Give the voxels of a mask that lie deeper than half of its greatest depth."""
    depth = ndimage.distance_transform_edt(mask)
    return depth > depth.max() / 2


def spacing_for(diameter_mm: float) -> float:
    """Give the voxel size at which a nodule fills half of the network's patch."""
    return max(FINEST_MM, diameter_mm / VOXELS_ACROSS)


def network_input(hu: NDArray, spacing_mm: float) -> NDArray:
    """Stack the network's two channels: HU, and the scale that the patch was taken at."""
    return np.array([hu, np.full(hu.shape, np.log(min(spacing_mm, COARSEST_TRAINED_MM)))], np.float32)


def outline(scan: Volume, center_mm: ArrayLike, diameter_mm: float, network: Network) -> SoftOutline:
    """Outline the nodule at a mark. One pass corrects its place and size; a second averages four views."""
    first = _predict(scan, center_mm, spacing_for(diameter_mm), network, VIEWS[:1])
    inside = np.argwhere(first.inside)
    extent_mm = np.ptp(inside, axis=0).max() * first.share.spacing_mm[0]
    return _predict(
        scan, first.center_mm, spacing_for(max(first.diameter_mm, 0.7 * extent_mm)), network, VIEWS
    )


def outline_of_mass(scan: Volume, extent: Volume, seen: SoftOutline) -> SoftOutline:
    """Outline a mass by its traced `extent` if it is too large for the network, or `seen` is only a part."""
    traced = SoftOutline(extent, onto(scan, extent, AIR_HU, smooth=True).voxels, seen.ratings)
    is_whole = seen.volume_mm3 >= MIN_OUTLINED_SHARE * traced.volume_mm3
    return seen if is_whole and traced.diameter_mm <= LARGEST_OUTLINED_MM else traced


def _predict(
    scan: Volume,
    center_mm: ArrayLike,
    spacing_mm: float,
    network: Network,
    views: tuple[tuple[int, ...], ...],
) -> SoftOutline:
    origin = np.asarray(center_mm) - spacing_mm * (PATCH - 1) / 2
    grid = Volume.upright(np.empty((PATCH,) * 3), origin, spacing_mm)
    # By way of 1 mm, like the cubes that the network learned from.
    hu = onto(upright(scan, 1, bounds_mm(grid) + np.array([[-2], [2]])), grid, AIR_HU).voxels
    logits, ratings = network(np.array([network_input(np.flip(hu, axes), spacing_mm) for axes in views]))
    share = special.expit(
        np.mean([np.flip(one[0], axes) for one, axes in zip(logits, views, strict=True)], 0)
    )
    return SoftOutline(Volume(share * _middle_piece(share), grid.affine), hu, ratings.mean(axis=0))


def _middle_piece(share: NDArray) -> NDArray[np.bool_]:
    """Find the connected piece that the patch is centred on, with its soft rim."""
    offsets = np.indices(share.shape) - (PATCH - 1) / 2
    seed = np.unravel_index(np.argmax(share * np.exp(-(offsets**2).sum(axis=0) / 32)), share.shape)
    pieces, _ = ndimage.label(share >= min(0.3, share[seed] / 2))
    return dilated(pieces == pieces[seed], 2)
