"""Trains a published method's classifier, on the train split alone."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.progress import track
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from worker.cad.methods.method import Published, Searched
from worker.cad.networks import load
from worker.cad.nodule import RATINGS
from worker.training.data.cases import Case, TrainingSet
from worker.training.data.labels import DataError
from worker.training.evaluation.froc import Curve, match_marks
from worker.training.evaluation.marking import rows
from worker.training.networks.calibrate import write_calibration
from worker.training.networks.classifiers import RECIPES, Recipe, as_onnx, exported

BEST_HITS = 2  # per nodule; its other candidates are fragments, or hold too much else
CUBE_EDGE_MM = 6  # nearer to a cube's face, structures are cut short and look round
FOLDS = 3


class Example(NamedTuple):
    """An image's candidates, and rows of features from those that are nodules and from those that are not."""

    case: Case
    searched: list[Searched]
    nodules: NDArray
    others: NDArray


def train_published(method: Published, data: TrainingSet, out: Path, effort: float) -> None:
    """Train and calibrate one published method's classifier, into `out`."""
    rng = np.random.default_rng(0)
    examples = [
        example(method, case, list(method.search(case.image, case.parts)), rng)
        for case in track([*data.scans, *data.cubes], "Finding candidates", transient=True)
    ]
    if method.grader:
        (out / f"{method.grader}.onnx").write_bytes(train_grader(data.ratings))
    patients = np.unique([cube.patient_id for cube in data.listed], return_inverse=True)[1]
    folds = np.hstack([np.arange(len(data.scans)), patients]) % FOLDS
    fit_and_calibrate(method, examples, folds, out, effort)


def fit_and_calibrate(
    method: Published, examples: list[Example], folds: NDArray, out: Path, effort: float
) -> Curve:
    """Write a classifier and its calibration. Return the cross-validated curve.

    A classifier is too sure of what it learnt, so the calibration is fitted to that curve.
    """
    recipe, curves = RECIPES[method.name], []
    for fold in range(FOLDS):
        trial = fit(recipe, [examples[i] for i in np.flatnonzero(folds != fold)], effort)
        curves.append(curve_of(method, trial, [examples[i] for i in np.flatnonzero(folds == fold)]))
    scores = np.hstack([each.scores for each in curves])
    curve = Curve(scores, np.arange(len(scores)), [scan for each in curves for scan in each.false_positives])
    final = fit(recipe, examples, effort)
    write_calibration(curve, out / f"{method.name}.json")
    (out / f"{method.name}.onnx").write_bytes(final)
    return curve


def example(method: Published, case: Case, searched: list[Searched], rng: np.random.Generator) -> Example:
    """Label an image's candidates, and compute the features of those that are clearly one or the other."""
    wanted = RECIPES[method.name].views
    nodules: list[NDArray] = []
    others: list[NDArray] = []
    for lung, found in searched:
        passed = found.passed()
        indices = case.image.to_index(lung.image.to_patient(passed.indices))
        clear = case.is_clear(indices)
        if case.lungs is None:
            clear &= (np.minimum(indices, case.image.voxels.shape - indices) > CUBE_EDGE_MM).all(axis=1)
        for chosen, kept, count in (
            (_best_hits(indices, passed.diameters_mm, case.nodules), nodules, wanted),
            (clear, others, -(-wanted // 4)),
        ):
            for views in method.viewed(lung, passed[chosen]):
                some = rng.random(views.shape[:2]).argsort(axis=1)[:, :count, None]
                kept.extend(np.take_along_axis(views, some, 1).reshape(-1, views.shape[2]))
    return Example(case, searched, np.array(nodules), np.array(others))


def _best_hits(indices: NDArray, diameters_mm: NDArray, nodules: NDArray) -> NDArray:
    best: list[int] = []
    for *center, diameter_mm in nodules:
        off_center = np.linalg.norm(indices - center, axis=1) / (diameter_mm / 2)
        misfit = off_center + np.abs(np.log(diameters_mm / diameter_mm))
        hits = np.flatnonzero(off_center < 1)
        hits = hits[np.argsort(misfit[hits])[:BEST_HITS]]
        best.extend(hits[misfit[hits] < misfit[hits].min(initial=np.inf) + 0.4])
    return np.array(best, int)


def fit(recipe: Recipe, examples: Sequence[Example], effort: float) -> bytes:
    """Train a classifier on some images, and return it as ONNX."""
    nodules = [each.nodules for each in examples if len(each.nodules)]
    others = [each.others for each in examples if len(each.others)]
    if not nodules or not others:
        raise DataError(
            "the train split gives too few candidates, of nodules or of anything else, to learn from"
        )
    return _fit(recipe, np.vstack(nodules), np.vstack(others), effort)


def _fit(recipe: Recipe, nodules: NDArray, others: NDArray, effort: float) -> bytes:
    """Fit to a sample of the others, adding in each round those that the classifier scores highest."""
    count = max(round(recipe.negatives * effort), 200)
    used = np.random.default_rng(0).permutation(len(others)) < count
    for left in range(recipe.rounds, -1, -1):
        features = np.vstack([nodules, others[used]])
        with warnings.catch_warnings(
            action="ignore", category=ConvergenceWarning
        ):  # stopped early on purpose
            fitted: Pipeline = recipe.classifier().fit(features, np.arange(len(features)) < len(nodules))
        if left:
            scores = np.where(used, -np.inf, load(exported(fitted, others), 1)(others)[1][:, -1])
            used[np.argsort(-scores)[: count // 4]] = True
    return exported(fitted, features)


def curve_of(method: Published, classifier: bytes, examples: Sequence[Example]) -> Curve:
    """Score a classifier, uncalibrated: false positives from the whole scans and nodules from the cubes."""
    network, scores, false = load(classifier, 1), [], []
    for case, searched, _, _ in examples:
        marks = rows(method.classify(searched, network, (1, 0)))
        marks[:, :3] = case.image.to_index(marks[:, :3])
        hits, others = match_marks(marks, case.nodules, case.excluded)
        if case.lungs:
            false.append(others[:, 3])
        else:
            scores.append(hits[0])
    return Curve(np.array(scores), np.arange(len(scores)), false)


def train_grader(ratings: NDArray) -> bytes:
    """Train Firmino's SVM from the seven ratings to the five degrees. Each nodule has about four votes."""
    ratings = ratings[np.isfinite(ratings).all(axis=1)]
    votes = np.rint(4 * ratings[:, len(RATINGS) :]).astype(int)
    if votes.sum(axis=0).min() < 2:
        raise DataError("the train split's readers must have given each degree of malignancy at least twice")
    nodules, degrees = np.divmod(np.repeat(np.arange(votes.size), votes.ravel()), votes.shape[1])
    svm = CalibratedClassifierCV(SVC(C=5, gamma=1 / len(RATINGS)), cv=2, ensemble=False)
    features = ratings[nodules, : len(RATINGS)]
    return as_onnx(svm.fit(features, degrees), features, {id(svm): {"zipmap": False}})
