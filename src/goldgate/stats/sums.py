"""Tail chances of a sum of independent whole numbers."""

from collections.abc import Sequence
from math import erfc, fsum, gcd, sqrt

Law = dict[int, float]  # value -> chance

# In multiplications. A sum that needs more has so many terms that it is close to normal.
_MOST_WORK = 3_000_000


def upper_tail(terms: Sequence[tuple[Law, int]], least: int) -> float:
    """The chance of a sum of `least` or more. Each law comes with how many terms follow it."""
    step = gcd(*(value - min(law) for law, _ in terms for value in law)) or 1
    needed = -((sum(min(law) * times for law, times in terms) - least) // step)
    if needed <= 0:
        return 1.0
    from_zero = [
        ({(value - min(law)) // step: chance for value, chance in law.items()}, times)
        for law, times in terms
        if len(law) > 1
    ]
    width = sum(max(law) * times for law, times in from_zero)
    work = width * sum(len(law) * times for law, times in from_zero) / 2
    return _exact(from_zero, needed) if work <= _MOST_WORK else _normal(from_zero, needed)


def _exact(terms: Sequence[tuple[Law, int]], least: int) -> float:
    chances = [1.0]
    for law, times in terms:
        for _ in range(times):
            grown = [0.0] * (len(chances) + max(law))
            for value, chance in law.items():
                span = slice(value, value + len(chances))
                grown[span] = [g + chance * c for g, c in zip(grown[span], chances, strict=True)]
            chances = grown
    return fsum(chances[least:])


def _normal(terms: Sequence[tuple[Law, int]], least: int) -> float:
    mean = variance = 0.0
    for law, times in terms:
        own = fsum(value * chance for value, chance in law.items())
        mean += own * times
        variance += fsum((value - own) ** 2 * chance for value, chance in law.items()) * times
    return erfc((least - 0.5 - mean) / sqrt(2 * variance)) / 2
