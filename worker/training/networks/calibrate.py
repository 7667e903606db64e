"""Fits the numbers that turn a detector's score into a probability."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.linear_model import LogisticRegression

from worker.cad.detection.score import size_evidence
from worker.cad.networks import CALIBRATION, Models
from worker.training.data.cases import TrainingSet
from worker.training.evaluation.froc import Curve
from worker.training.evaluation.marking import mark_split
from worker.training.evaluation.reliability import hit_weight, outcomes


class Uncalibrated(Models):
    """A folder of models whose calibration is still to be fitted."""

    @property
    def calibration(self) -> tuple[float, ...]:
        """The numbers that leave a score as it is."""
        return 1.0, 0.0, 0.0


def calibrate(data: TrainingSet, out: Path, effort: float) -> None:
    """Fit the detector's Platt scaling, with a term that makes a confidence mean the same at any size.

    On the validation split, because the networks are surer of their training scans than of any other.
    """
    found = outcomes(mark_split(data.labels, "validation", Uncalibrated(out), describe=False))
    terms = {"slope": _logits(found.confidences), "size_slope": size_evidence(found.diameters_mm)}
    _write_fit(terms, found.is_nodule, found.weights, out / CALIBRATION)


def write_calibration(curve: Curve, path: Path) -> None:
    """Fit a Platt scaling to a curve's uncalibrated scores, and write it as JSON."""
    hits, false = curve.scores[np.isfinite(curve.scores)], np.concatenate(curve.false_positives)
    is_hit = np.arange(len(hits) + len(false)) < len(hits)
    weights = np.where(is_hit, hit_weight(len(curve.scores), len(curve.false_positives)), 1)
    _write_fit({"slope": _logits(np.concatenate([hits, false]))}, is_hit, weights, path)


def _logits(probabilities: NDArray) -> NDArray:
    return special.logit(np.clip(probabilities, 1e-9, 1 - 1e-9))


def _write_fit(terms: dict[str, NDArray], is_hit: NDArray, weights: NDArray, path: Path) -> None:
    fitted = LogisticRegression(C=100).fit(np.column_stack(list(terms.values())), is_hit, weights)
    numbers = dict(zip(terms, fitted.coef_[0], strict=True)) | {"offset": fitted.intercept_[0]}
    # Barely trained models may rank no better than chance; a slope of zero or less would lose their order.
    numbers["slope"] = max(numbers["slope"], 0.1)
    path.write_text(json.dumps({name: round(float(x), 4) for name, x in numbers.items()}) + "\n")
