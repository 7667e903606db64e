"""How radiologists would rate a nodule: a forest on measured features, and the outline network."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from worker.cad.measurement.form import principal_spread_mm
from worker.cad.measurement.measure import SOLID_HU, measure_solid_part
from worker.cad.measurement.outline import SoftOutline
from worker.cad.morphology import dilated, eroded
from worker.cad.networks import Network
from worker.cad.nodule import RATINGS, Measurements, Outline, SolidPart, Texture
from worker.cad.volume import Volume

TEXTURE_CUTS = (7 / 3, 11 / 3)  # the five-point rating in three equal parts
# Predictions shrink towards the mean, so their cuts lie higher; set on the train split, out of bag.
PREDICTED_TEXTURE_CUTS = (2.5, 4.0)
# The forest alone where it does as well as the network (calcification, internal structure), the network alone
# where the forest falls behind (the five degrees), and their mean where that beats both.
FOREST_SHARE = np.array([1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0, 0, 0, 0, 0])
CALCIUM_HU, DILUTED_CALCIUM_HU, CALCIUM_PEAK_HU = 200, 150, 450
CALCIFIED_RATING = 5  # where 6 is none; with the voxels' consent, no uncalcified train nodule passes
SMALL_MM, FAINT_SOLID_RATING = 6.5, 3.0
DILUTED_SOLID_HU = -500  # nine in ten small train nodules that readers call part-solid peak above it
BROAD_SOLID_PART_MM = 5
WHOLLY_SOLID_SHARE = 0.8  # of the volume; the rest is the blurred edge


def features(shape: SoftOutline) -> NDArray:
    """Compute the forest's inputs: size, density, edge, form and surroundings."""
    share, hu, step_mm = shape.share.voxels, shape.hu.astype(np.float32), shape.share.spacing_mm[0]
    inside, core = shape.inside, shape.core
    near = dilated(inside, 2)
    rim, around = near & ~eroded(inside, 1), dilated(near, 3) & ~near
    slope = np.linalg.norm(np.gradient(hu.clip(None, CALCIUM_HU), step_mm), axis=0)
    spread = principal_spread_mm(shape)
    surface = np.linalg.norm(np.gradient(share, step_mm), axis=0).sum() * step_mm**3
    # An outline that fills its patch has neither.
    edge, outside = slope[rim] if rim.any() else slope, hu[around] if around.any() else hu
    return np.array(
        [
            shape.diameter_mm,
            *spread,
            *spread[:2] / spread[2],
            surface / shape.diameter_mm**2,
            (share * (1 - share)).sum() / share.sum(),
            *np.percentile(hu[inside], [5, 25, 50, 75, 95, 100]),
            *np.percentile(hu[core], [0, 10, 50, 90]),
            hu[core].std(),
            *(np.mean(hu[inside] > cut) for cut in (-600, -450, SOLID_HU, -100, CALCIUM_HU)),
            *np.percentile(edge, [25, 50, 90]),
            np.median(edge) / max(np.median(hu[core]) - np.percentile(outside, 25), 50),
            *np.percentile(outside, [10, 50, 75, 90]),
        ],
        np.float32,
    )


def network_ratings(shape: SoftOutline) -> NDArray:
    """Give the network's seven ratings, then its probabilities of the five degrees."""
    return np.hstack([shape.ratings[: len(RATINGS)] + 3, special.softmax(shape.ratings[len(RATINGS) :])])


def forest_ratings(shape: SoftOutline, forest: Network) -> NDArray:
    """Give the forest's seven ratings, then its probabilities of the five degrees."""
    return forest(features(shape)[None])[0].ravel()


def texture_of(rating: float, cuts: tuple[float, float] = TEXTURE_CUTS) -> Texture:
    """Turn a texture rating of 1 to 5 into one of the three classes."""
    return (Texture.NON_SOLID, Texture.PART_SOLID, Texture.SOLID)[int(np.digitize(rating, cuts))]


def rate(shape: SoftOutline, forest: Network) -> tuple[dict[str, float], tuple[float, ...]]:
    """Predict the readers' seven ratings, and the probabilities of their five degrees of suspicion."""
    mixed = FOREST_SHARE * forest_ratings(shape, forest) + (1 - FOREST_SHARE) * network_ratings(shape)
    ratings = {name: float(np.clip(mixed[i], 1, top)) for i, (name, top) in enumerate(RATINGS.items())}
    degrees = mixed[len(RATINGS) :]
    return ratings, tuple((degrees / degrees.sum()).tolist())


def find_solid_part(scan: Volume, outline: Outline, rating: float, whole: Measurements) -> SolidPart | None:
    """Measure the solid part of a nodule that is not rated solid.

    In a small nodule that is rated part-solid, partial volume may keep the core under the usual cut.
    """
    rated = texture_of(rating, PREDICTED_TEXTURE_CUTS)
    if rated is Texture.SOLID:
        return None
    is_diluted = rated is Texture.PART_SOLID and whole.equivalent_diameter_mm < SMALL_MM
    return measure_solid_part(scan, outline, DILUTED_SOLID_HU if is_diluted else SOLID_HU)


def settle_texture(rating: float, measurements: Measurements, solid: SolidPart | None) -> Texture:
    """Give the texture on which the predicted rating and the measured solid part agree."""
    rated = texture_of(rating, PREDICTED_TEXTURE_CUTS)
    if not solid:
        # Partial volume makes a small solid nodule faint throughout.
        is_small = measurements.equivalent_diameter_mm < SMALL_MM
        if rated is Texture.PART_SOLID:
            return Texture.SOLID if is_small and rating >= FAINT_SOLID_RATING else Texture.NON_SOLID
        return rated
    if rated is Texture.NON_SOLID:  # a vessel that crosses ground glass is long, but thin
        is_broad = solid.short_axis.length_mm >= BROAD_SOLID_PART_MM
        return Texture.PART_SOLID if is_broad else rated
    if rated is Texture.PART_SOLID and solid.volume_mm3 > WHOLLY_SOLID_SHARE * measurements.volume_mm3:
        return Texture.SOLID
    return rated


def is_calcified(shape: SoftOutline, rating: float) -> bool:
    """Tell whether a nodule is calcified. Guidelines discharge it then, so the voxels must agree too."""
    core = shape.hu[shape.core]
    # In a small nodule on thick slices, lung dilutes all but the peak.
    is_diluted = np.median(core) > DILUTED_CALCIUM_HU and core.max() > CALCIUM_PEAK_HU
    return bool(rating < CALCIFIED_RATING and (np.median(core) > CALCIUM_HU or is_diluted))
