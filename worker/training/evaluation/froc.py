"""LUNA16's scoring rules, and the curve that they give."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)  # false marks per scan; their mean sensitivity is the CPM
MOST_MARKS = 100  # per scan
UNSIZED_RADIUS_MM = 5


def judge(marks: NDArray, nodules: NDArray, excluded: NDArray) -> tuple[NDArray, NDArray]:
    """Each nodule's best score, -inf if missed, and the false marks.

    All are rows of x, y and z, with a score for marks and a diameter for the others.
    """
    if len(marks) > MOST_MARKS:
        marks = marks[marks[:, 3] > np.sort(marks[:, 3])[-MOST_MARKS - 1]]
    hits = within(marks, nodules)
    scores = np.max(np.where(hits, marks[:, 3:], -np.inf), axis=0, initial=-np.inf)
    return scores, marks[~hits.any(axis=1) & ~within(marks, excluded).any(axis=1)]


def within(marks: NDArray, findings: NDArray) -> NDArray[np.bool_]:
    """Whether each mark (row) lies within the radius of each finding (column)."""
    radii = np.where(findings[:, 3] < 0, UNSIZED_RADIUS_MM, findings[:, 3] / 2)
    return np.linalg.norm(marks[:, None, :3] - findings[:, :3], axis=-1) < radii


@dataclass(frozen=True, eq=False)
class Curve:
    """Each nodule's score and patient, and each whole scan's false marks' scores."""

    scores: NDArray
    patients: NDArray
    false: list[NDArray]

    def thresholds(self, rates: ArrayLike) -> NDArray:
        """At f false marks per scan over n scans, the score of the false mark ranked floor(f n) + 1."""
        ranked = np.append(-np.sort(-np.concatenate(self.false)), -np.inf)
        return ranked[np.minimum(np.multiply(rates, len(self.false)).astype(int), len(ranked) - 1)]

    def sensitivity(self, rates: ArrayLike = RATES) -> NDArray:
        return (self.scores[:, None] > self.thresholds(rates)).mean(axis=0)

    @property
    def cpm(self) -> float:
        return float(self.sensitivity().mean())

    def of(self, nodules: NDArray) -> "Curve":
        return Curve(self.scores[nodules], self.patients[nodules], self.false)

    def resampled(self, rates: ArrayLike = RATES, draws: int = 1000) -> NDArray:
        """Bootstrap sensitivities, (draws, rates), drawing the patients and the whole scans."""
        rng = np.random.default_rng(0)
        groups = [np.flatnonzero(self.patients == patient) for patient in np.unique(self.patients)]
        drawn = []
        for _ in range(draws):
            nodules = np.concatenate([groups[i] for i in rng.integers(len(groups), size=len(groups))])
            false = [self.false[i] for i in rng.integers(len(self.false), size=len(self.false))]
            drawn.append(Curve(self.scores[nodules], self.patients[nodules], false).sensitivity(rates))
        return np.array(drawn)
