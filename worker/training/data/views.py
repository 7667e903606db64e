"""Augmented examples for the multi-view network."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from worker.cad.detection.multiview import view_grid
from worker.cad.detection.sampling import sample
from worker.cad.resample import patch, patch_corner
from worker.training.data import lesions
from worker.training.data.augment import maybe_thickened, rescanned, smooth_noise
from worker.training.data.cases import Case
from worker.training.data.lesions import LesionType

CUBE_MM = 50
INFILTRATED_SHARE = 0.08  # of negatives, and half as many solid nodules, so that haze alone decides nothing
LESION_TYPE_SHARES = (0.4, 0.2, 0.2, 0.2)
LARGEST_MADE_MM = 27
SMALL_MADE_MM, SMALL_GROUND_GLASS_SHARE = (4, 8), 0.6
MAX_SOLID_ENLARGEMENT = 1.7  # more would give away a made lesion by its blur
HOST_MAX_HU = -660  # under a made lesion; denser is not lung
CENTERED = view_grid(np.zeros(3), np.eye(3))

Place = tuple[Case, NDArray]


class Example(NamedTuple):
    """Views of a place. For a nodule, also its diameter and where its centre lies in the views' axes."""

    hu: NDArray
    probability: float
    diameter_mm: float
    offset_mm: NDArray


@dataclass(frozen=True, eq=False)
class Outlined:
    """A cube whose own nodule has the readers' `mask`."""

    case: Case
    mask: NDArray
    is_solid: bool

    @property
    def nodule(self) -> NDArray:
        """The centre's index and the diameter."""
        return self.case.nodules[0]

    @cached_property
    def depth(self) -> NDArray:
        """Each voxel's distance inside the nodule's surface."""
        return lesions.signed_depth(self.mask)

    @cached_property
    def voxels(self) -> NDArray:
        """The indices inside the nodule."""
        return np.argwhere(self.mask >= min(0.5, self.mask.max()))


def negative(rng: Generator, case: Case, index: NDArray) -> Example:
    """Make an example of a place that holds no nodule."""
    center = index + rng.normal(0, 1.5 if rng.random() < 1 / 3 else 0.6, 3)
    hu = _views(rng, case, center, _pose(rng), is_nodule=False)
    if rng.random() < INFILTRATED_SHARE:
        hu = lesions.with_infiltrate(rng, hu, CENTERED, 650)
    return _example(rng, hu, 0.003, 0, np.zeros(3))


def reference_nodule(rng: Generator, outlined: Outlined) -> Example:
    """Make an example of a nodule, seen from near its centre or from anywhere in it."""
    nodule, pose = outlined.nodule, _pose(rng)
    # On a long or lobed nodule the screen's peak is often at one end.
    anywhere = outlined.voxels[rng.integers(len(outlined.voxels))] - nodule[:3]
    shift = anywhere if rng.random() < 0.2 and outlined.mask.any() else _shift(rng, nodule[3])
    hu = _views(rng, outlined.case, nodule[:3] + shift, pose)
    if outlined.is_solid and rng.random() < INFILTRATED_SHARE / 2:
        hu = lesions.with_infiltrate(rng, hu, CENTERED, 350)
    return _example(rng, hu, 0.995, nodule[3] / _zoom(pose), np.linalg.solve(pose, -shift))


def minority_nodule(rng: Generator, case: Case, finding: NDArray) -> Example:
    """Make an example of a nodule that only one or two readers outlined: subtle, and mostly real."""
    pose, shift = _pose(rng), _shift(rng, finding[3])
    hu = _views(rng, case, finding[:3] + shift, pose)
    return _example(rng, hu, 0.8, finding[3] / _zoom(pose), np.linalg.solve(pose, -shift))


def large_lesion(rng: Generator, donor: Outlined, hosts: list[Place]) -> Example:
    """Make a lesion of any type, up to the size of a mass."""
    kind = LesionType(rng.choice(len(LesionType), p=LESION_TYPE_SHARES))
    wanted_mm = lesions.log_uniform(rng, 6 if kind is LesionType.GROUND_GLASS else 9, LARGEST_MADE_MM)
    return _made_lesion(rng, donor, hosts, kind, wanted_mm)


def small_lesion(rng: Generator, donor: Outlined, hosts: list[Place]) -> Example:
    """Make a small spot of ground glass, or move a nodule: those that are missed are faint or on a vessel."""
    if rng.random() < SMALL_GROUND_GLASS_SHARE:
        return _made_lesion(rng, donor, hosts, LesionType.GROUND_GLASS, rng.uniform(*SMALL_MADE_MM))
    return _made_lesion(rng, donor, hosts, LesionType.SOLID, min(donor.nodule[3], SMALL_MADE_MM[1]))


def _made_lesion(
    rng: Generator, donor: Outlined, hosts: list[Place], kind: LesionType, wanted_mm: float
) -> Example:
    """Make a lesion with a real nodule's shape, beside another patient's vessel, scar or pleura."""
    nodule, is_hazy = donor.nodule, kind in (LesionType.GROUND_GLASS, LesionType.PART_SOLID)
    pose = _pose(rng) * max(nodule[3] / wanted_mm, 0 if is_hazy else 1 / MAX_SOLID_ENLARGEMENT)
    diameter_mm = nodule[3] / _zoom(pose)
    shift = _shift(rng, diameter_mm) * _zoom(pose)
    grid = view_grid(nodule[:3] + shift, pose)
    depth_mm = sample(donor.depth, grid) / _zoom(pose)
    if (hu := _host_views(rng, hosts, depth_mm > 0, diameter_mm)) is None:
        return reference_nodule(rng, donor)
    lumps = smooth_noise(rng, CENTERED, 5)
    if is_hazy:
        hu = lesions.with_ground_glass(rng, hu, depth_mm, lumps, diameter_mm, kind is LesionType.PART_SOLID)
    else:
        hu = lesions.with_nodule(hu, depth_mm, sample(donor.case.image.voxels, grid))
    if kind is LesionType.CAVITY:
        hu = lesions.hollowed(rng, hu, depth_mm, lumps)
    return _example(rng, hu, 0.995, diameter_mm, np.linalg.solve(pose, -shift))


def _host_views(rng: Generator, hosts: list[Place], lesion: NDArray, diameter_mm: float) -> NDArray | None:
    """Find views near one of `hosts` in which the lesion lies mostly in lung, if a few tries can."""
    for _ in range(6):
        case, index = hosts[rng.integers(len(hosts))]
        away = rng.normal(size=3)
        away *= rng.uniform(0, diameter_mm / 2 + 8) / np.linalg.norm(away)
        hu = np.maximum(_views(rng, case, index + away, _pose(rng)), -1024)
        if hu[lesion].sum() < HOST_MAX_HU * lesion.sum():
            return hu
    return None


def _views(rng: Generator, case: Case, center: NDArray, pose: NDArray, is_nodule: bool = True) -> NDArray:
    voxels = case.image.voxels
    if case.lungs:  # cut to a cube, or the mirrored border would tell nodules from negatives
        middle = center + rng.normal(0, 2, 3)
        voxels, center = patch(voxels, middle, CUBE_MM), center - patch_corner(middle, CUBE_MM)
    return sample(maybe_thickened(rng, voxels, case.slice_spacing_mm, is_nodule), view_grid(center, pose))


def _example(rng: Generator, hu: NDArray, probability: float, diameter_mm: float, offset: NDArray) -> Example:
    # Thick slices were simulated on the volume; a stack of views has no slice axis.
    return Example(rescanned(rng, hu, slice_spacing_mm=np.inf), probability, diameter_mm, offset)


def _pose(rng: Generator) -> NDArray:
    """Draw a mirrored and stretched pose, turned freely about the body's axis and often tilted."""
    scale = np.exp(rng.uniform(-0.2, 0.2) + rng.uniform(-0.14, 0.14, 3)) * (rng.integers(2, size=3) * 2 - 1)
    tilt = np.array([0, *rng.normal(0, 0.45, 2)]) * (rng.random() < 0.6)
    return cv2.Rodrigues(np.array([rng.uniform(-np.pi, np.pi), 0, 0]))[0] @ cv2.Rodrigues(tilt)[0] * scale


def _zoom(pose: NDArray) -> float:
    return float(np.cbrt(abs(np.linalg.det(pose))))


def _shift(rng: Generator, diameter_mm: float) -> NDArray:
    """Draw how far off a nodule's centre the screen's peak may be."""
    shift = rng.normal(0, 0.5 + diameter_mm * rng.uniform(0.03, 0.2), 3)
    return shift * min(1, max(diameter_mm / 2, 2) / float(np.linalg.norm(shift)))
