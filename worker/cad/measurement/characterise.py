"""How radiologists would rate a nodule: a forest on measured features, and the outline network."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from worker.cad.measurement.measure import SOLID_HU, section_axes
from worker.cad.measurement.outline import SoftOutline
from worker.cad.morphology import dilated, eroded
from worker.cad.networks import Network
from worker.cad.nodule import RATINGS, Characteristics, Measurements, Texture

TEXTURE_CUTS = (7 / 3, 11 / 3)  # the five-point rating in three equal parts
# Predictions shrink towards the mean, so their cuts lie higher; set on the train split, out of bag.
PREDICTED_TEXTURE_CUTS = (2.5, 4.0)
# The forest alone where it does as well as the network (calcification, internal structure), the network alone
# where the forest falls behind (the five degrees), and their mean where that beats both.
FOREST_SHARE = np.array([1, 1, 0.5, 0.5, 0.5, 0.5, 0.5, 0, 0, 0, 0, 0])
CALCIUM_HU = 200


def features(shape: SoftOutline) -> NDArray:
    """Size, density, edge, form and surroundings."""
    share, hu, step_mm = shape.share.voxels, shape.hu.astype(np.float32), shape.share.spacing_mm[0]
    inside, core = _inside(shape), _core(shape)
    near = dilated(inside, 2)
    rim, around = near & ~eroded(inside, 1), dilated(near, 3) & ~near
    slope = np.linalg.norm(np.gradient(hu.clip(None, CALCIUM_HU), step_mm), axis=0)
    points = np.argwhere(inside) * step_mm
    spread = np.sqrt(np.linalg.eigvalsh(np.cov(points.T, ddof=0) + np.eye(3) * step_mm**2 / 12))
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
    """The seven ratings, then the chances of the five degrees."""
    return np.hstack([shape.ratings[: len(RATINGS)] + 3, special.softmax(shape.ratings[len(RATINGS) :])])


def forest_ratings(shape: SoftOutline, forest: Network) -> NDArray:
    return forest(features(shape)[None])[0].ravel()


def texture_of(rating: float, cuts: tuple[float, float] = TEXTURE_CUTS) -> Texture:
    return (Texture.NON_SOLID, Texture.PART_SOLID, Texture.SOLID)[int(np.digitize(rating, cuts))]


def characterise(shape: SoftOutline, measurements: Measurements, forest: Network) -> Characteristics:
    opinion = FOREST_SHARE * forest_ratings(shape, forest) + (1 - FOREST_SHARE) * network_ratings(shape)
    ratings = {name: float(np.clip(opinion[i], 1, top)) for i, (name, top) in enumerate(RATINGS.items())}
    texture = texture_of(ratings["texture"], PREDICTED_TEXTURE_CUTS)
    solid_part_mm = {
        Texture.SOLID: measurements.long_axis.length_mm,
        Texture.PART_SOLID: min(_solid_part_mm(shape), measurements.long_axis.length_mm),
        Texture.NON_SOLID: 0.0,
    }[texture]
    # Guidelines discharge a calcified nodule, so the voxels must bear the models out.
    calcified = ratings["calcification"] < 4 and np.median(shape.hu[_core(shape)]) > CALCIUM_HU
    degrees = opinion[len(RATINGS) :]
    return Characteristics(
        texture, solid_part_mm, bool(calcified), ratings, tuple((degrees / degrees.sum()).tolist())
    )


def _inside(shape: SoftOutline) -> NDArray[np.bool_]:
    return shape.share.voxels >= shape.share.voxels.max() / 2


def _core(shape: SoftOutline) -> NDArray[np.bool_]:
    """Away from the edge, where partial volume mixes in lung."""
    depth = ndimage.distance_transform_edt(_inside(shape))
    return depth > depth.max() / 2


def _solid_part_mm(shape: SoftOutline) -> float:
    """The longest axial diameter of the largest solid piece."""
    pieces, count = ndimage.label(_inside(shape) & (shape.hu > SOLID_HU))
    if not count:
        return 0.0
    solid = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    section = int(solid.sum(axis=(1, 2)).argmax())
    return section_axes(shape.share, section, solid[section].astype(float), 0.5)[0].length_mm
