from itertools import combinations
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from goldgate.stats.distributions import t_upper_tail
from goldgate.stats.exact import permutation_p_value
from goldgate.stats.sequential import closest_rates, fit_boundaries, fixed_information, signed_root

counts = st.integers(1, 400).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
marks = st.lists(st.integers(0, 5), min_size=1, max_size=5)


@given(counts, counts, st.floats(-0.9, 0.9))
def test_distance_is_the_likelihood_ratio(now, then, claim):
    def loss(rate):
        return -stats.binom.logpmf(*now, rate + claim) - stats.binom.logpmf(*then, rate)

    bounds = max(0, -claim) + 1e-12, min(1, 1 - claim) - 1e-12
    closest = optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-11}).fun
    best = -sum(stats.binom.logpmf(k, n, k / n) for k, n in (now, then))
    found = signed_root([(1, *now), (-1, *then)], claim)
    assert found**2 == pytest.approx(2 * (closest - best), rel=1e-3, abs=1e-3)


@given(st.lists(counts, min_size=1, max_size=5), counts, st.floats(-0.9, 0))
def test_the_closest_rates_meet_the_claim(groups, then, claim):
    weighted = [*((1 / len(groups), *group) for group in groups), (-1, *then)]
    signed_root(weighted, claim)
    if abs(sum(w * k / n for w, k, n in weighted) - claim) > 1e-9:
        rates = closest_rates(weighted, claim)
        met = sum(group[0] * rate for group, rate in zip(weighted, rates, strict=True))
        assert met == pytest.approx(claim, abs=1e-5)


@pytest.mark.parametrize(("drift", "wrong", "rate"), [(0.5, "block", 0.1), (-0.5, "pass", 0.2)])
def test_the_boundaries_give_their_error_rates(drift, wrong, rate):
    limits, random = fit_boundaries(0.1, 0.2, 1.3 * fixed_information(0.1, 0.2)), Random(0)

    def walk(step=0.02):
        evidence = information = 0
        while not (decision := limits.crossed(evidence, information)):
            evidence += random.gauss(drift * step, step**0.5)
            information += step
        return decision

    assert sum(walk() == wrong for _ in range(3000)) / 3000 == pytest.approx(rate, abs=0.022)


@given(marks, marks)
def test_the_permutation_test_is_exact(old, new):
    old = [0, 5, *old]
    sums = [sum(pick) for pick in combinations(old + new, len(new))]
    assert permutation_p_value(old, new) == pytest.approx(
        sum(s <= sum(new) for s in sums) / len(sums)
    )


@given(st.floats(-8, 8), st.integers(1, 300))
def test_students_t(t, freedom):
    assert t_upper_tail(t, freedom) == pytest.approx(stats.t.sf(t, freedom), abs=1e-9)
