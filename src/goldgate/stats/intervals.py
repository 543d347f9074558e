"""Estimates and 95% intervals over cases. Callers collapse a case's repeats into one value."""

import math
from array import array
from collections.abc import Mapping, Sequence
from itertools import repeat
from math import comb
from operator import mul, sub

Z = 1.959963984540054
FEWEST_FOR_A_MEAN = 5
# A few cases say little about their own spread, so this many of the widest kind are mixed in.
DOUBTFUL_CASES = 4


def chance_all_pass(passed: int, trials: int, k: int) -> float:
    """Return an unbiased estimate of the chance that k fresh repeats all pass."""
    return comb(passed, k) / comb(trials, k)


def chance_any_passes(passed: int, trials: int, k: int) -> float:
    """Return an unbiased estimate of the chance that at least one of k fresh repeats passes."""
    draws = comb(trials, k)
    return (draws - comb(trials - passed, k)) / draws


def weighted_quantile(by_weight: Mapping[float, list[float]], level: float) -> float:
    """Return the smallest value with at least `level` of the weight at or below it."""
    above = (1 - level) * sum(weight * len(values) for weight, values in by_weight.items())
    above *= 1 + 1e-9  # so that rounding cannot move the answer by a whole rank
    tail = [
        (value, weight)
        for weight, values in by_weight.items()
        for value in sorted(values, reverse=True)[: int(above / weight) + 1]
    ]
    tail.sort(reverse=True)
    for value, weight in tail:
        above -= weight
        if above < 0:
            return value
    return tail[-1][0]


def wilson(share: float, size: float) -> tuple[float, float]:
    """Return Wilson's score interval. `size` need not be whole."""
    shrinkage = Z * Z / size
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half = math.sqrt(max(0.0, shrinkage * share * (1 - share)) + shrinkage * shrinkage / 4) / (
        1 + shrinkage
    )
    return 0.0 if share <= 0 else centre - half, 1.0 if share >= 1 else centre + half


def clustered_share(
    tally: Sequence[tuple[float, int]], most: float
) -> tuple[float, tuple[float, float]]:
    """Return the mean and interval of per-case shares, given as (share, cases that have it).

    It is Wilson's at an effective size: the number of cases where each always passes or always
    fails, rising towards `most`, the independent observations, as the cases resemble each other.
    """
    cases = sum(times for _, times in tally)
    mean = math.fsum(share * times for share, times in tally) / cases
    widest = mean * (1 - mean)
    if widest <= 0:
        return mean, wilson(mean, cases)
    squares = sum((share - mean) ** 2 * times for share, times in tally)
    variance = (squares + DOUBTFUL_CASES * widest) / (cases + DOUBTFUL_CASES)
    return mean, wilson(mean, max(cases, min(most, cases * widest / variance)))


def student_t(freedom: int) -> float:
    """Return the 97.5% point of Student's t, by a series that is good to 0.001 from 4 up."""
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + sum(term * freedom**-power for power, term in enumerate(terms, 1))


def mean_interval(values: Sequence[float], mean: float) -> tuple[float, float] | None:
    """Return the interval of a mean of non-negative amounts, or None if they show no spread.

    It is Student's, stretched on the side of the long tail that times and costs usually have.
    """
    size = len(values)
    if size < FEWEST_FOR_A_MEAN:
        return None
    gaps = array("d", map(sub, values, repeat(mean)))  # a quarter of a list's memory
    squares = array("d", map(mul, gaps, gaps))
    spread = math.sqrt(sum(squares) / (size - 1))
    if not max(mean * 1e-12, 1e-100) < spread < 1e100:
        return None
    skew = sum(map(mul, squares, gaps)) / size / spread**3
    t = student_t(size - 1)
    stretch = skew * (2 * t * t + 1) / (6 * math.sqrt(size))
    error = spread / math.sqrt(size)
    return max(0.0, mean - (t - min(stretch, 0)) * error), mean + (t + max(stretch, 0)) * error
