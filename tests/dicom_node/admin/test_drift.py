from collections import Counter

import numpy as np
import pytest
from scipy import stats

from dicom_node.admin.drift import FALSE_NOTICES, Comparison, chance_of_sum
from tests.verdicts import counts


def studies(rng, count, mean):
    return Counter(counts(rng, count, mean))


@pytest.mark.parametrize(("drawn", "found"), [(30, 0), (30, 14), (64, 64), (8000, 2550)])
def test_with_counts_of_one_at_most_the_chance_is_the_binomial_s(drawn, found):
    sample, pool = Counter({0: drawn - found, 1: found}), Counter({0: 70_000, 1: 30_000})
    expected = stats.binom.sf(found - 1, drawn, 0.3), stats.binom.cdf(found, drawn, 0.3)
    chances = chance_of_sum(sample, pool, True), chance_of_sum(sample, pool, False)
    assert chances == pytest.approx(expected, abs=1e-10)


def test_chance_alone_gives_a_notice_no_oftener_than_stated():
    rng = np.random.default_rng(1)
    notices = [
        Comparison(studies(rng, count, mean), studies(rng, 10 * count, mean)).has_drifted(1)
        for count in (30, 100)
        for mean in (0.05, 0.5, 3)
        for _ in range(350)
    ]
    assert np.mean(notices) <= FALSE_NOTICES


@pytest.mark.parametrize(("before", "recent"), [(1, 2), (2, 1), (0.1, 0.3)])
def test_a_real_change_is_found_in_a_busy_month(before, recent):
    rng = np.random.default_rng(2)
    found = [
        Comparison(studies(rng, 400, recent), studies(rng, 4000, before)).has_drifted(12) for _ in range(100)
    ]
    assert np.mean(found) >= 0.8


def test_one_lung_full_of_marks_is_one_study():
    assert not Comparison(Counter({0: 20, 1: 19, 200: 1}), Counter({0: 200, 1: 200})).has_drifted(1)


def test_a_change_that_is_certain_and_small_is_no_drift():
    assert not Comparison(Counter({0: 4500, 1: 5500}), Counter({0: 50_000, 1: 50_000})).has_drifted(1)


def test_marks_that_stop_altogether_are_drift_and_none_ever_are_not():
    assert Comparison(Counter({0: 30}), Counter({0: 100, 1: 100, 3: 100})).has_drifted(12)
    assert not Comparison(Counter({0: 30}), Counter({0: 300})).has_drifted(1)
