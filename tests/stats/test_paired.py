import itertools
import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from goldgate.stats import distributions, paired


def one_repeat(gained, lost, same):
    return +Counter({(0, 1, 1, 1): gained, (1, 1, 0, 1): lost, (1, 1, 1, 1): same})


def draw(rng, rates_a, rates_b, repeats):
    def side(rate, trials):
        return sum(rng.random() < rate for _ in range(trials)), trials

    return Counter(
        (*side(a, rng.choice(repeats[0])), *side(b, rng.choice(repeats[1])))
        for a, b in zip(rates_a, rates_b, strict=True)
    )


sides = st.integers(1, 7).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
counts = st.builds(lambda a, b: a + b, sides, sides)


@pytest.mark.parametrize(
    ("gained", "lost"), [(1, 6), (0, 5), (3, 3), (589, 277), (50_300, 49_700), (54_000, 46_000)]
)
def test_one_repeat_is_mcnemars_exact_test(gained, lost):
    expected = stats.binomtest(gained, gained + lost).pvalue
    assert paired.p_value(one_repeat(gained, lost, 9)) == pytest.approx(expected, rel=1e-8, abs=0)


def test_a_chance_too_small_for_a_float_is_not_zero():
    assert 0 < paired.p_value(one_repeat(100_000, 0, 0)) < 1e-300


@pytest.mark.parametrize("table", [(1, 6, 18), (589, 277, 2744), (9, 2, 0)])
def test_one_repeat_gives_tangos_interval(table):
    gained, lost, same = table
    size = sum(table)

    def score(claim):
        def unlikeliness(q):
            rest = same * math.log(1 - 2 * q - claim)
            return -(gained * math.log(q + claim) + lost * math.log(q) + rest)

        bounds = (max(0, -claim), (1 - claim) / 2)
        q = optimize.minimize_scalar(unlikeliness, bounds=bounds, options={"xatol": 1e-10}).x
        return (gained - lost - size * claim) / math.sqrt(size * (2 * q + claim * (1 - claim)))

    ends = paired.tango(gained, lost, size)
    assert [score(end) for end in ends] == pytest.approx([1.96, -1.96], abs=1e-3)
    if same:
        tally = one_repeat(*table)
        assert paired.interval(tally, paired.p_value(tally)) == pytest.approx(ends)


@given(
    st.lists(counts, min_size=1, max_size=25).map(Counter)
    | st.builds(one_repeat, st.integers(0, 12), st.integers(0, 12), st.integers(0, 30)).filter(bool)
)
def test_the_interval_agrees_with_the_test_and_both_are_symmetric(tally):
    p = paired.p_value(tally)
    low, high = paired.interval(tally, p)
    assert -1 <= low <= paired.mean_gap(tally) + 1e-9 <= high + 2e-9 <= 1 + 2e-9
    assert high - low > 0.01
    assert (low > 0 or high < 0) == (p < 0.05)
    swapped = {own[2:] + own[:2]: cases for own, cases in tally.items()}
    assert paired.p_value(swapped) == pytest.approx(p)
    assert paired.interval(swapped, p) == pytest.approx((-high, -low), abs=1e-6)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=9))
def test_even_repeats_give_the_exact_sign_flip_test(passes):
    gaps = [b - a for a, b in passes]
    totals = [sum(signed) for signed in itertools.product(*((g, -g) for g in gaps))]
    expected = sum(abs(total) >= abs(sum(gaps)) for total in totals) / len(totals)
    assert paired.p_value(Counter((a, 4, b, 4) for a, b in passes)) == pytest.approx(expected)


def test_repeating_a_case_does_not_make_it_several():
    assert paired.p_value({(0, 50, 50, 50): 1, (50, 50, 0, 50): 6}) == pytest.approx(0.125)


def test_large_sums_are_approximated_closely(monkeypatch):
    tally = draw(random.Random(1), [0.6] * 300, [0.55] * 300, ([4], [2, 4]))
    exact = paired.p_value(tally)
    monkeypatch.setattr(distributions, "_MOST_WORK", 0)
    assert exact != paired.p_value(tally) == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    ("rates", "repeats"),
    [
        ([0.5] * 8, ([4], [4])),
        ([0.95] * 20, ([16], [1])),  # sign flips alone cry wolf about three times in ten here
        ([0.1, 0.5, 0.9, 1] * 4, ([8], [1, 2, 3])),
    ],
)
def test_an_unchanged_agent_is_rarely_called_different(rates, repeats):
    rng = random.Random(7)
    alarms = sum(paired.p_value(draw(rng, rates, rates, repeats)) < 0.05 for _ in range(600))
    assert alarms / 600 <= 0.055


@pytest.mark.parametrize("repeats", [([1], [1]), ([4], [4]), ([8], [1, 2])])
@pytest.mark.parametrize("shape", ["even", "few broken"])
def test_the_interval_covers_a_real_drop_and_the_test_can_find_it(shape, repeats):
    rng = random.Random(3)
    covered = found = 0
    for _ in range(200):
        after = [0.7 if shape == "even" else 0.9 * (rng.random() > 2 / 9) for _ in range(30)]
        tally = draw(rng, [0.9] * 30, after, repeats)
        p = paired.p_value(tally)
        low, high = paired.interval(tally, p)
        covered += low <= -0.2 <= high
        found += p < 0.05
    assert covered >= 182
    assert found >= 50


@given(counts)
def test_fisher_matches_scipy(own):
    passes_a, trials_a, passes_b, trials_b = own
    table = [[passes_b, trials_b - passes_b], [passes_a, trials_a - passes_a]]
    tail = stats.fisher_exact(table, alternative="greater" if paired.gap(own) > 0 else "less")
    expected = min(1, 2 * tail.pvalue) if paired.gap(own) else 1
    assert paired.fisher(own) == pytest.approx(expected)


def test_holm():
    assert paired.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
