"""The features of a nodule's form that the guidelines weigh: spiculation, a cavity, fat, a lymph node."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from worker.cad.measurement.outline import SoftOutline
from worker.cad.morphology import IN_PLANE, dilated
from worker.cad.nodule import Characteristics, Form, Location, Measurements, Texture

# On LIDC's scales of 1 to 5. Predictions shrink towards the mean; the cuts were set on the train split.
SPICULATED = 2.4
SMOOTH_SPICULATION, SMOOTH_LOBULATION, SMOOTH_MARGIN = 2.0, 2.25, 3.5

WALL_HU, AIR_HU = -450, -650
MIN_CAVITY_MM = 3.5  # across; less is a bronchus or a bubble
FAT_HU = (-130, -40)
MIN_FAT_SHARE, MIN_FAT_MM3 = 0.2, 25  # of the part that is too deep for partial volume with lung
MAX_NODE_MM = 10
MAX_NODE_ROUNDNESS = 0.8  # its thinnest over its widest extent; lymph nodes are oval, flat or triangular
FISSURE_CONTACT_MM = 1.5


def inner_form(
    shape: SoftOutline, texture: Texture, ratings: Mapping[str, float], slice_spacing_mm: float
) -> tuple[Form, ...]:
    """Flag what the nodule itself shows: spiculation, a cavity, fat."""
    flags = {
        Form.SPICULATION: texture is not Texture.NON_SOLID and ratings["spiculation"] >= SPICULATED,
        Form.CAVITY: texture is not Texture.NON_SOLID and _has_cavity(shape),
        # Fat is offered as a reason to clear a nodule, so never beside a sign of cancer.
        Form.FAT: texture is Texture.SOLID
        and ratings["spiculation"] < SMOOTH_SPICULATION
        and _has_fat(shape, slice_spacing_mm),
    }
    return tuple(form for form, is_present in flags.items() if is_present)


def lymph_node_form(
    shape: SoftOutline,
    measurements: Measurements,
    character: Characteristics,
    location: Location,
    fissure_distance_mm: Callable[[NDArray], float | None],
) -> tuple[Form, ...]:
    """Flag a typical lymph node: solid, under 10 mm, smooth, not round, and on a fissure or the pleura."""
    ratings, covariance = character.ratings, _covariance_mm2(shape)
    # Thick slices stretch a round nodule from head to foot, so only an axial width counts as its widest.
    roundness = np.sqrt(np.linalg.eigvalsh(covariance)[0] / np.linalg.eigvalsh(covariance[1:, 1:])[-1])
    is_typical = (
        character.texture is Texture.SOLID
        and not (character.calcified or character.form)
        and measurements.mean_diameter_mm < MAX_NODE_MM
        and ratings["spiculation"] < SMOOTH_SPICULATION
        and ratings["lobulation"] < SMOOTH_LOBULATION
        and ratings["margin"] >= SMOOTH_MARGIN
        and roundness <= MAX_NODE_ROUNDNESS
    )
    if not is_typical:
        return ()
    distance_mm = fissure_distance_mm(shape.center_mm)
    if distance_mm is not None and distance_mm <= measurements.short_axis.length_mm / 2 + FISSURE_CONTACT_MM:
        return (Form.PERIFISSURAL_NODE,)
    return (Form.JUXTAPLEURAL_NODE,) if location.touches_pleura else ()


def principal_spread_mm(shape: SoftOutline) -> NDArray:
    """Give the standard deviation of the nodule's voxels along its three principal axes, the least first."""
    return np.sqrt(np.linalg.eigvalsh(_covariance_mm2(shape)))


def _covariance_mm2(shape: SoftOutline) -> NDArray:
    step_mm = shape.share.spacing_mm[0]
    return np.cov((np.argwhere(shape.inside) * step_mm).T, ddof=0) + np.eye(3) * step_mm**2 / 12


def _has_cavity(shape: SoftOutline) -> bool:
    """Tell whether the nodule's own tissue encloses air on an axial section."""
    step_mm = shape.share.spacing_mm[0]
    hu = ndimage.gaussian_filter(shape.hu.astype(np.float32), (0, 0.5, 0.5))  # against streaks and noise
    enclosed = ndimage.binary_fill_holes((hu > WALL_HU) & dilated(shape.inside, 1), IN_PLANE)
    enclosed &= ndimage.binary_fill_holes(shape.inside, IN_PLANE)
    holes, count = ndimage.label(enclosed & (hu <= WALL_HU), IN_PLANE)
    areas_mm2 = np.bincount(holes.ravel())[1:] * step_mm**2
    large = 1 + np.flatnonzero(areas_mm2 >= np.pi * MIN_CAVITY_MM**2 / 4)
    return bool(count and (hu[np.isin(holes, large)] < AIR_HU).any())


def _has_fat(shape: SoftOutline, slice_spacing_mm: float) -> bool:
    step_mm = shape.share.spacing_mm[0]
    hu = ndimage.gaussian_filter(shape.hu.astype(np.float32), 0.8 / step_mm)
    depth_mm = ndimage.distance_transform_edt(shape.inside & (hu > 2 * FAT_HU[0]), step_mm)
    deep = hu[depth_mm > step_mm / 2 + max(2.0, slice_spacing_mm)]
    fat = np.count_nonzero((deep > FAT_HU[0]) & (deep < FAT_HU[1]))
    return bool(fat * step_mm**3 >= MIN_FAT_MM3 and fat >= MIN_FAT_SHARE * deep.size)
