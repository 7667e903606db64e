"""Each published method's scikit-learn classifier, and its way to ONNX."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from worker.cad.methods.firmino import HOG_LENGTH


@dataclass(frozen=True)
class Recipe:
    """How a published method's classifier is trained.

    It learns from `views` of each nodule and `negatives` other rows, and then from `rounds` of its errors.
    """

    classifier: Callable[[], Pipeline]
    views: int = 1
    negatives: int = 6000
    rounds: int = 2


def _scaled(classifier: BaseEstimator) -> Pipeline:
    return make_pipeline(StandardScaler(), classifier)


def _riccardi() -> Pipeline:
    svm = SVC(kernel="poly", degree=2, coef0=1, C=1, cache_size=500)
    return make_pipeline(PCA(48, whiten=True, random_state=0), svm)


def _magic5() -> Pipeline:
    return _scaled(MLPClassifier((128,), alpha=0.03, batch_size=256, max_iter=25, random_state=0))


def _firmino() -> Pipeline:
    hog = make_pipeline(PCA(0.8, svd_solver="covariance_eigh"))
    columns = ColumnTransformer([("hog", hog, list(range(HOG_LENGTH)))], remainder=StandardScaler())
    return make_pipeline(columns, SVC(C=5, cache_size=500))


RECIPES = {
    "riccardi": Recipe(_riccardi, views=6),
    "armato": Recipe(lambda: _scaled(LinearDiscriminantAnalysis()), negatives=50_000, rounds=0),
    "magic5": Recipe(_magic5, views=15, negatives=60_000, rounds=0),
    "magic5-147": Recipe(_magic5, views=15, negatives=60_000, rounds=0),
    "alilou": Recipe(lambda: _scaled(SVC(C=5, cache_size=500))),
    "firmino": Recipe(_firmino),
    "matched-filter": Recipe(lambda: _scaled(SVC(C=5, cache_size=500)), rounds=0),
}


def exported(fitted: Pipeline, example: NDArray) -> bytes:
    """Export a classifier as ONNX whose second output ends in a column of decision values or logits."""
    fitted = copy.deepcopy(fitted)
    options = {"zipmap": False}
    if isinstance(fitted[-1], MLPClassifier):
        fitted[-1].out_activation_ = "identity"
    elif isinstance(fitted[-1], LinearDiscriminantAnalysis):
        options["raw_scores"] = True
    else:  # the converted SVM's last column would speak for the first class
        fitted[-1].dual_coef_, fitted[-1].intercept_ = -fitted[-1].dual_coef_, -fitted[-1].intercept_
    return as_onnx(fitted, example, {id(fitted[-1]): options})


def as_onnx(fitted: BaseEstimator, example: NDArray, options: dict) -> bytes:
    """Convert a scikit-learn estimator to ONNX, for rows like those of `example`."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # the converter's own
        model = to_onnx(fitted, example[:1].astype(np.float32), name="classifier", options=options)
    return model.SerializeToString()
