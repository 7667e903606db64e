"""Fits the two numbers that turn the detector's score into a probability."""

import json
from pathlib import Path

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from worker.cad.networks import CALIBRATION, Models
from worker.training.data.cases import TrainingSet
from worker.training.evaluation.froc import Curve
from worker.training.evaluation.marking import mark_split

NODULES_PER_SCAN = 1186 / 888  # LUNA16's; the confidence is right for a population like it


class Uncalibrated(Models):
    """A folder of models whose calibration is still to be fitted."""

    @property
    def calibration(self) -> tuple[float, float]:
        """The slope and offset that leave a score as it is."""
        return 1.0, 0.0


def calibrate(data: TrainingSet, out: Path, effort: float) -> None:
    """Fit the detector's Platt scaling, which keeps the marks' order.

    On the validation split, because the networks are surer of their training scans than of any other.
    """
    write_calibration(mark_split(data.labels, "validation", Uncalibrated(out)).curve(), out / CALIBRATION)


def write_calibration(curve: Curve, path: Path) -> None:
    """Fit a Platt scaling to a curve's uncalibrated scores, and write it as JSON."""
    hits, false = curve.scores[np.isfinite(curve.scores)], np.concatenate(curve.false_positives)
    logits = special.logit(np.clip(np.concatenate([hits, false]), 1e-9, 1 - 1e-9))
    is_hit = np.arange(len(logits)) < len(hits)
    weight = np.where(is_hit, NODULES_PER_SCAN * len(curve.false_positives) / len(curve.scores), 1)
    fitted = LogisticRegression(C=100).fit(logits[:, None], is_hit, weight)
    # Barely trained models may rank no better than chance; a slope of zero or less would lose their order.
    slope, offset = max(float(fitted.coef_[0, 0]), 0.1), float(fitted.intercept_[0])
    path.write_text(json.dumps({"slope": round(slope, 4), "offset": round(offset, 4)}) + "\n")
