"""The examples that `rank` and `multiview` draw from, the hardest most often."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import special

from worker.cad.networks import Network
from worker.training.data.cases import TrainingSet
from worker.training.data.labels import DataError
from worker.training.data.views import Place
from worker.training.networks.screen import false_positive_peaks

PEAKS_PER_SCAN, PEAKS_PER_CUBE = 400, 12


class Pool:
    """The numbers of some examples. Large ones, and those that the net still gets wrong, are drawn most."""

    def __init__(self, errors: NDArray, least_weight: float, error_cap: float) -> None:
        self.errors, self.least_weight, self.error_cap = errors, least_weight, error_cap
        self.diameters_mm = np.zeros(len(errors))

    def draw(self, rng: Generator, count: int) -> NDArray:
        """Choose the numbers of `count` examples."""
        # The cap keeps a wrong label, such as a real lesion that no reader listed, from being drilled in.
        weight = np.minimum(self.errors, self.error_cap) + self.least_weight
        weight *= np.clip(self.diameters_mm / 6, 1, 2.5)
        return rng.choice(len(weight), count, p=weight / weight.sum())


class Mined:
    """Pools of the screen's false positives, by where they were found, and of the reference nodules.

    Without the other vendors' chests, the whole scans fill their pool too.
    """

    def __init__(self, data: TrainingSet, screen: Network) -> None:
        in_scans = false_positive_peaks(data.scans, screen, PEAKS_PER_SCAN)
        in_cubes = false_positive_peaks(data.cubes, screen, PEAKS_PER_CUBE)
        peaks = {
            "scan": in_scans,
            "chest": false_positive_peaks(data.chests, screen, PEAKS_PER_SCAN) or in_scans,
            "cube": [(case, index, logit) for case, index, logit in in_cubes if case.holds(index)],
        }
        if not all(peaks.values()):
            raise DataError("the screen network marks nothing to learn from; train it with more effort")
        self.places: dict[str, list[Place]] = {
            name: [(case, index) for case, index, _ in found] for name, found in peaks.items()
        }
        self.pools = {
            name: Pool(special.expit([logit - 1 for *_, logit in found]), 0.01, 0.3)
            for name, found in peaks.items()
        } | {"reference": Pool(np.full(len(data.cubes), 0.3), 0.15, 0.4)}

    def draw(self, rng: Generator, counts: dict[str, int]) -> dict[str, NDArray]:
        """Choose numbers from each pool: of `places`, and last of the cubes."""
        return {name: pool.draw(rng, counts[name]) for name, pool in self.pools.items()}

    def negatives(self, drawn: dict[str, NDArray]) -> list[Place]:
        """List the false positives among those drawn."""
        return [places[number] for name, places in self.places.items() for number in drawn[name]]

    def learn(self, drawn: dict[str, NDArray], logits: NDArray, diameters_mm: NDArray | None = None) -> None:
        """Update the pools from the net's outputs for a batch that begins with the drawn examples.

        With `diameters_mm`, large examples are drawn more from then on.
        """
        start = 0
        for name, numbers in drawn.items():
            own, pool = slice(start, start := start + len(numbers)), self.pools[name]
            errors = np.abs(special.expit(logits[own]) - (name == "reference"))
            pool.errors[numbers] += 0.4 * (errors - pool.errors[numbers])
            if diameters_mm is not None:
                pool.diameters_mm[numbers] = diameters_mm[own]
