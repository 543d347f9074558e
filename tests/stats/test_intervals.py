import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from goldgate.stats.intervals import (
    chance_all_pass,
    chance_any_passes,
    clustered_share,
    mean_interval,
    student_t,
    weighted_quantile,
    wilson,
)


@given(st.integers(0, 200), st.integers(1, 200))
def test_wilson_matches_scipy(hits, size):
    hits = min(hits, size)
    reference = stats.binomtest(hits, size).proportion_ci(method="wilson")
    assert wilson(hits / size, size) == pytest.approx(tuple(reference))


@pytest.mark.parametrize("freedom", [4, 5, 10, 100, 100_000])
def test_student_t_matches_scipy(freedom):
    assert student_t(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-3)


@pytest.mark.parametrize("cases, repeats", [(5, 8), (20, 1), (20, 4), (50, 10)])
@pytest.mark.parametrize("a, b", [(0.2, 0.2), (0.9, 0.1), (2, 1), (40, 10)])
def test_shares_are_covered_however_the_cases_differ(cases, repeats, a, b):
    rng = np.random.default_rng(1)
    runs = rng.binomial(repeats, rng.beta(a, b, (1000, cases))) / repeats
    found = [clustered_share(list(Counter(run).items()), cases * repeats) for run in runs.tolist()]
    assert np.mean([low <= a / (a + b) <= high for _, (low, high) in found]) >= 0.93


@pytest.mark.parametrize("size", [5, 20, 100])
def test_the_mean_of_skewed_times_is_covered(size):
    rng = random.Random(1)
    runs = [[rng.gammavariate(2, 1) for _ in range(size)] for _ in range(1000)]
    found = [mean_interval(run, sum(run) / size) for run in runs]
    assert np.mean([low <= 2 <= high for low, high in found]) >= 0.92


def test_a_symmetric_sample_gets_students_interval():
    values = [10, 11, 12, 13, 14]
    reference = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values, 12) == pytest.approx(tuple(reference), abs=1e-3)


@pytest.mark.parametrize("values", [[3.0], [1, 2, 3, 4], [0.1] * 9, [0] * 9, [1e300, 0, 0, 0, 0]])
def test_no_interval_where_the_spread_is_unknown(values):
    assert mean_interval(values, sum(values) / len(values)) is None


@given(st.integers(0, 30), st.integers(1, 30), st.integers(1, 30))
def test_repeat_estimators_are_hypergeometric(passed, trials, k):
    passed, k = min(passed, trials), min(k, trials)
    draws = stats.hypergeom(trials, passed, k)
    assert chance_all_pass(passed, trials, k) == pytest.approx(draws.pmf(k))
    assert chance_any_passes(passed, trials, k) == pytest.approx(draws.sf(0))


@given(st.dictionaries(st.integers(1, 4), st.lists(st.integers(0, 99), min_size=1), min_size=1))
def test_a_weight_acts_like_copies_of_the_value(columns):
    copies = sorted(v for repeats, column in columns.items() for v in column * (12 // repeats))
    weighted = {1 / repeats: column for repeats, column in columns.items()}
    assert weighted_quantile(weighted, 0.95) == copies[-(-len(copies) * 95 // 100) - 1]
