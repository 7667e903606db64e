"""The rule by which a count per study is said to have drifted.

The study is the unit, not the mark: one sick lung with thirty rejected marks is one observation. The test is
a bootstrap of the sum, worked out exactly, so it assumes no distribution and holds for small numbers.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

RECENT_DAYS = 30
BASELINE_DAYS = 365
MIN_STUDIES = 30  # in each of the two periods
MIN_RATIO = 1.25  # between the two means; thousands of studies would prove a change that matters to no one
CAP_QUANTILE = 0.95  # higher counts are lowered to it, so that a few studies cannot decide
FALSE_NOTICES = 0.001  # the chance of any notice at one look, shared among all the comparisons


@dataclass(frozen=True)
class Comparison:
    """The number of studies with each count, in the recent period and in the one before it."""

    recent: Counter[int]
    before: Counter[int]

    @property
    def has_enough_studies(self) -> bool:
        """Whether both periods have enough studies to be compared."""
        return min(self.recent.total(), self.before.total()) >= MIN_STUDIES

    @property
    def means(self) -> tuple[float, float]:
        """The mean count, recently and before."""
        recent, before = (
            sum(count * studies for count, studies in each.items()) / each.total()
            for each in (self.recent, self.before)
        )
        return recent, before

    def has_drifted(self, comparisons: int) -> bool:
        """Tell whether the change is both large and beyond chance, as one of so many `comparisons`."""
        recent, before = self.means
        if max(recent, before) < MIN_RATIO * min(recent, before):
            return False
        smaller = min(self.recent, self.before, key=Counter.total)
        is_higher = (recent > before) == (smaller is self.recent)
        return 2 * chance_of_sum(smaller, self.recent + self.before, is_higher) < FALSE_NOTICES / comparisons


def chance_of_sum(sample: Counter[int], pool: Counter[int], or_more: bool) -> float:
    """Give the chance that as many studies, drawn from `pool`, have the sample's sum or a more extreme one.

    Each count is capped first. The distribution of a sum of draws is a power of the pool's spectrum.
    """
    counts, studies = np.array(sorted(pool.items())).T
    cap = max(1, counts[np.searchsorted(studies.cumsum(), CAP_QUANTILE * pool.total())])
    shares = np.bincount(np.minimum(counts, cap), studies) / pool.total()
    size = 1 << int(cap * sample.total()).bit_length()
    chances = np.fft.irfft(np.fft.rfft(shares, size) ** sample.total(), size)
    found = sum(min(count, cap) * each for count, each in sample.items())
    return float((chances[found:] if or_more else chances[: found + 1]).sum())
