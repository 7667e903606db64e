"""How well outlines and ratings of the detector's own hits agree with the readers."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from worker.cad.measurement.characterise import forest_ratings, network_ratings, texture_of
from worker.cad.measurement.describe import Described
from worker.cad.measurement.measure import measure
from worker.cad.measurement.outline import SoftOutline
from worker.cad.networks import Network
from worker.cad.nodule import RATINGS, Texture
from worker.training.data.labels import Cube
from worker.training.data.readers import Readers

SIZES_MM = {
    "under 6 mm": (0, 6),
    "6 to 10 mm": (6, 10),
    "10 to 20 mm": (10, 20),
    "20 mm and over": (20, np.inf),
}

Hits = list[tuple[Cube, Described]]
Figures = dict[str, float]


def auc(scores: ArrayLike, is_positive: NDArray) -> float:
    """Give the area under the ROC curve, or NaN if a class is empty."""
    positives, negatives = is_positive.sum(), (~is_positive).sum()
    if not positives or not negatives:
        return np.nan
    return (stats.rankdata(scores)[is_positive].mean() - (positives + 1) / 2) / negatives


def dice(a: NDArray, b: NDArray) -> float:
    """Give the Dice coefficient of two masks."""
    return 2 * int(np.sum(a & b)) / max(1, int(a.sum() + b.sum()))


def sizes(hits: Hits) -> Figures:
    """Give the error in equivalent diameter, overall and by size."""
    truth = np.array([cube.nodule[3] for cube, _ in hits])
    error = np.array([found.shape.diameter_mm for _, found in hits]) - truth
    figures = {"median absolute error, mm": np.median(np.abs(error))}
    for name, (low, high) in SIZES_MM.items():
        if (group := (truth >= low) & (truth < high)).any():
            figures[f"median signed error {name}, mm"] = np.median(error[group])
    return figures


def outlines(hits: Hits, readers: Readers) -> Figures:
    """Give the Dice of our outlines with the readers', and of theirs, on each scan's own grid."""
    scores: list[list] = []
    for cube, found in hits:
        if len(cube.annotation_ids) > 1:
            drawn = readers.outlines(cube)
            masks, ours = [outline.voxels for outline in drawn], np.zeros_like(drawn[0].voxels)
            outline, _ = measure(drawn[0], found.shape)
            ours[outline.box] = outline.mask
            scores.append(
                [
                    np.mean([dice(ours, mask) for mask in masks]),
                    np.mean([dice(*pair) for pair in combinations(masks, 2)]),
                    dice(ours, np.mean(masks, axis=0) >= 0.5),
                ]
            )
    names = (
        "mean Dice with each reader",
        "mean Dice between readers",
        "mean Dice with half or more of the readers",
    )
    return dict(zip(names, np.mean(scores, axis=0), strict=True)) if scores else {}


def textures(hits: Hits) -> Figures:
    """Give the recall of each texture, and their mean."""
    pairs = [
        (texture_of(float(np.mean(c.texture))), found.character.texture) for c, found in hits if c.texture
    ]
    figures = {}
    for kind in Texture:
        if right := [said == kind for truth, said in pairs if truth == kind]:
            figures[f"{kind} called so ({len(right)})"] = float(np.mean(right))
    return {"balanced accuracy": float(np.mean(list(figures.values())))} | figures if figures else {}


def suspicion(hits: Hits) -> Figures:
    """Give how well the predicted suspicion separates the readers' degrees."""
    hits = [(cube, found) for cube, found in hits if cube.malignancy]
    mean = np.array([np.mean(cube.malignancy) for cube, _ in hits])
    decided, characters = mean != 3, [found.character for _, found in hits]
    figures = {
        name: auc(np.array(scores)[decided], mean[decided] > 3)
        for name, scores in {
            "AUC, mean rating above 3 against below": [character.suspicion for character in characters],
            "the same from our diameter alone": [found.shape.diameter_mm for _, found in hits],
        }.items()
    }
    for degree in range(1, 6):
        chances = [character.suspicion_degrees[degree - 1] for character in characters]
        figures[f"AUC of degree {degree} against the rest"] = auc(chances, np.floor(mean + 0.5) == degree)
    return figures


def ratings(hits: Hits, readers: Readers, forest: Network) -> dict[str, Figures]:
    """Give the mean absolute error against the readers' mean, of each model and of what is reported."""
    hits = [(cube, found) for cube, found in hits if cube.annotation_ids]
    if not hits:
        return {}
    shapes: list[SoftOutline] = [found.shape for _, found in hits]
    truth = np.array([readers.ratings(cube) for cube, _ in hits])
    said = {
        "one constant": np.median(truth, axis=0),
        "forest": np.array([forest_ratings(shape, forest) for shape in shapes]),
        "network": np.array([network_ratings(shape) for shape in shapes]),
        "reported": np.array(
            [[*f.character.ratings.values(), *f.character.suspicion_degrees] for _, f in hits]
        ),
    }
    return {
        name: {model: np.abs(values[..., i] - truth[:, i]).mean() for model, values in said.items()}
        for i, name in enumerate(RATINGS)
    }
