"""LUNA16's scoring rules, and the curve that they give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)  # false positives per scan; their mean sensitivity is the CPM
MAX_MARKS = 100  # per scan
UNSIZED_RADIUS_MM = 5


def match_marks(marks: NDArray, nodules: NDArray, excluded: NDArray) -> tuple[NDArray, NDArray]:
    """Match marks to nodules. Return each nodule's best score, -inf if missed, and the false positives.

    All are rows of x, y and z, with a score for marks and a diameter for the others.
    """
    if len(marks) > MAX_MARKS:
        marks = marks[marks[:, 3] > np.sort(marks[:, 3])[-MAX_MARKS - 1]]
    hits = within(marks, nodules)
    scores = np.max(np.where(hits, marks[:, 3:], -np.inf), axis=0, initial=-np.inf)
    return scores, marks[~hits.any(axis=1) & ~within(marks, excluded).any(axis=1)]


def within(marks: NDArray, findings: NDArray) -> NDArray[np.bool_]:
    """Tell whether each mark (row) lies within the radius of each finding (column)."""
    radii = np.where(findings[:, 3] < 0, UNSIZED_RADIUS_MM, findings[:, 3] / 2)
    return np.linalg.norm(marks[:, None, :3] - findings[:, :3], axis=-1) < radii


@dataclass(frozen=True, eq=False)
class Curve:
    """A FROC curve: each nodule's score and patient, and the false positives' scores in each whole scan."""

    scores: NDArray
    patients: NDArray
    false_positives: list[NDArray]

    def thresholds(self, rates: ArrayLike) -> NDArray:
        """Return the score that a nodule must beat at each rate of false positives per scan.

        At f per scan over n scans, it is that of the false positive ranked floor(f n) + 1.
        """
        ranked = np.append(-np.sort(-np.concatenate(self.false_positives)), -np.inf)
        return ranked[np.minimum(np.multiply(rates, len(self.false_positives)).astype(int), len(ranked) - 1)]

    def sensitivity(self, rates: ArrayLike = RATES) -> NDArray:
        """Return the share of nodules found at each rate of false positives per scan."""
        return (self.scores[:, None] > self.thresholds(rates)).mean(axis=0)

    @property
    def cpm(self) -> float:
        """LUNA16's competition performance metric: the mean sensitivity at `RATES`."""
        return float(self.sensitivity().mean())

    def of(self, nodules: NDArray) -> "Curve":
        """Restrict the curve to some of its nodules, keeping every false positive."""
        return Curve(self.scores[nodules], self.patients[nodules], self.false_positives)

    def resampled(self, rates: ArrayLike = RATES, draws: int = 1000) -> NDArray:
        """Bootstrap the sensitivities, as (draws, rates), drawing the patients and the whole scans."""
        rng = np.random.default_rng(0)
        groups = [np.flatnonzero(self.patients == patient) for patient in np.unique(self.patients)]
        drawn = []
        for _ in range(draws):
            nodules = np.concatenate([groups[i] for i in rng.integers(len(groups), size=len(groups))])
            false = [
                self.false_positives[i]
                for i in rng.integers(len(self.false_positives), size=len(self.false_positives))
            ]
            drawn.append(Curve(self.scores[nodules], self.patients[nodules], false).sensitivity(rates))
        return np.array(drawn)
