"""Point estimates."""

from collections.abc import Mapping
from math import comb


def all_of(passed: int, trials: int, k: int) -> float:
    """Unbiased estimate of the chance that k fresh repeats all pass."""
    return comb(passed, k) / comb(trials, k)


def any_of(passed: int, trials: int, k: int) -> float:
    """Unbiased estimate of the chance that at least one of k fresh repeats passes."""
    draws = comb(trials, k)
    return (draws - comb(trials - passed, k)) / draws


def weighted_quantile(by_weight: Mapping[float, list[float]], level: float) -> float:
    """The smallest value with at least `level` of the weight at or below it."""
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
