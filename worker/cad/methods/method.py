"""What every detection method offers, and the stages that all the published ones go through."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special

from worker.cad.detection.detect import Mark, one_per_lesion
from worker.cad.methods.masks import Lung, boxes
from worker.cad.networks import Models, Network
from worker.cad.nodule import RATINGS, Characteristics
from worker.cad.volume import Volume, point

MAX_MARKS = 400  # only a lung full of nodules has as many that matter
CHUNK = 128  # candidates whose views are in memory at once


class Method(Protocol):
    """A way to mark nodules, as `--method` chooses it."""

    @property
    def caution(self) -> tuple[str, ...]:
        """What the reader of a result must know about the method."""

    def mark(self, image: Volume, parts: list[Volume] | None, models: Models) -> list[Mark]:
        """Mark the nodules in an upright 1 mm image, strongest first.

        It searches within the lungs' `parts`, or everywhere if there are none.
        """

    def graded(self, character: Characteristics, models: Models) -> Characteristics:
        """Put the method's own degrees of suspicion, if it has any, into a nodule's characteristics."""

    def warm_up(self, models: Models) -> None:
        """Open the method's own models."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The candidates in one lung, one to a row of each array.

    `rules` say which of them pass each of the paper's cuts, in the paper's order.
    """

    indices: NDArray
    diameters_mm: NDArray
    features: NDArray
    rules: Mapping[str, NDArray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: NDArray | slice) -> "Candidates":
        rules = {name: passed[rows] for name, passed in self.rules.items()}
        return Candidates(self.indices[rows], self.diameters_mm[rows], self.features[rows], rules)

    def passed(self) -> "Candidates":
        """Select the candidates that pass every rule."""
        return self[np.all([np.ones(len(self), bool), *self.rules.values()], axis=0)]


class Searched(NamedTuple):
    """One lung and the candidates that were found in it."""

    lung: Lung
    candidates: Candidates


def one_view(lung: Lung, candidates: Candidates) -> NDArray:
    """Give each candidate's features as its only view."""
    return candidates.features[:, None]


@dataclass(frozen=True)
class Published:
    """A paper's system: `segment` a lung, `find` candidates in it, and classify their `views`.

    `views` gives (candidates, views, features). The views of one candidate vote with their mean score.
    """

    name: str
    source: str
    segment: Callable[[NDArray, NDArray], NDArray]
    find: Callable[[Lung], Candidates]
    views: Callable[[Lung, Candidates], NDArray] = one_view
    grader: str | None = None

    @property
    def caution(self) -> tuple[str, ...]:
        """The warning that a published method misses more nodules than the default one."""
        return (
            f"Nodules were marked by the method {self.name} ({self.source}), "
            "which misses more of them than the default method.",
        )

    def mark(self, image: Volume, parts: list[Volume] | None, models: Models) -> list[Mark]:
        """Search for candidates and classify them, as `Method.mark` describes."""
        return self.classify(
            list(self.search(image, parts)), models[self.name], models.calibration_in(f"{self.name}.json")
        )

    def search(self, image: Volume, parts: list[Volume] | None) -> Iterator[Searched]:
        """Segment each lung and find its candidates."""
        for box, territory in boxes(image, parts):
            lung = Lung.within(box, self.segment(box.voxels, territory))
            if lung.mask.any():
                yield Searched(lung, self.find(lung))

    def viewed(self, lung: Lung, candidates: Candidates) -> Iterator[NDArray]:
        """Compute the candidates' views, a chunk at a time."""
        for start in range(0, len(candidates), CHUNK):
            yield self.views(lung, candidates[start : start + CHUNK]).astype(np.float32, copy=False)

    def classify(
        self, searched: list[Searched], classifier: Network, calibration: tuple[float, float]
    ) -> list[Mark]:
        """Turn the candidates that pass the rules into calibrated marks, one for each lesion."""
        slope, offset = calibration
        marks: list[Mark] = []
        for lung, found in searched:
            passed = found.passed()
            scores = np.hstack([[], *(vote(views, classifier) for views in self.viewed(lung, passed))])
            probabilities = special.expit(slope * scores + offset)
            rows = zip(lung.image.to_patient(passed.indices), passed.diameters_mm, probabilities, strict=True)
            marks += [
                Mark(point(center), float(size), float(probability)) for center, size, probability in rows
            ]
        return one_per_lesion(sorted(marks, key=lambda mark: -mark.confidence)[:MAX_MARKS])

    def graded(self, character: Characteristics, models: Models) -> Characteristics:
        """Replace the degrees of suspicion with those of the paper's own classifier, if it has one."""
        if not self.grader:
            return character
        degrees = models[self.grader](np.array([[character.ratings[name] for name in RATINGS]], np.float32))
        return replace(character, suspicion_degrees=tuple((degrees[1][0] / degrees[1].sum()).tolist()))

    def warm_up(self, models: Models) -> None:
        """Open the method's calibration and classifiers."""
        models.calibration_in(f"{self.name}.json")
        for name in filter(None, (self.name, self.grader)):
            models[name]


def vote(views: NDArray, classifier: Network) -> NDArray:
    """Score each candidate by the classifier's mean over its views."""
    scores = classifier(views.reshape(-1, views.shape[-1]))[1][:, -1]
    return scores.reshape(views.shape[:2]).mean(axis=1, dtype=float)
