"""An exact test of whether new values are lower than old ones, whatever their distribution."""

from collections.abc import Sequence
from math import comb

_LEVELS = 50


def chance_so_low(old: Sequence[float], new: Sequence[float]) -> float:
    """The share of the ways to pick as many of all the values that sum to no more than `new`."""
    pooled = [*old, *new]
    lowest, span = min(pooled), max(pooled) - min(pooled)
    if not span:
        return 1.0
    # Rounding treats old and new alike, so the test stays exact.
    levels = [round((value - lowest) / span * _LEVELS) for value in pooled]
    picks, observed = len(new), sum(levels[len(old) :])
    # ways[n] packs, into one integer, how many picks of n values reach each sum.
    bits = comb(len(pooled), min(picks, len(pooled) // 2)).bit_length() + 1
    wanted = (1 << bits * (observed + 1)) - 1
    ways = [1] + [0] * picks
    for level in levels:
        for n in range(picks, 0, -1):
            ways[n] += (ways[n - 1] << bits * level) & wanted
    return ways[picks] % ((1 << bits) - 1) / comb(len(pooled), picks)  # the sum of the packed
