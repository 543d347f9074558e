"""Exact one-sided tests of two samples: whether a share rose, and whether values fell."""

from collections.abc import Sequence
from math import comb, exp

from goldgate.stats.distributions import log_choose

_LEVELS = 50


def rise_p_value(hits: int, size: int, earlier_hits: int, earlier_size: int) -> float:
    """Return Fisher's exact p-value for a rise from the earlier share of hits."""
    all_hits, total = hits + earlier_hits, size + earlier_size
    if hits * total > all_hits * size:
        return _hypergeometric_tail(hits, size, all_hits, total)
    if not hits or earlier_hits == earlier_size:
        return 1.0
    # Summed from the far side, since terms must fall for the sum to be cut short.
    return max(0.0, 1 - _hypergeometric_tail(earlier_hits + 1, earlier_size, all_hits, total))


def _hypergeometric_tail(hits: int, size: int, all_hits: int, total: int) -> float:
    misses = total - all_hits
    term = exp(
        log_choose(all_hits, hits) + log_choose(misses, size - hits) - log_choose(total, size)
    )
    tail = 0.0
    while term > tail * 1e-12:
        tail += term
        term *= (all_hits - hits) * (size - hits) / ((hits + 1) * (misses - size + hits + 1))
        hits += 1
    return min(1.0, tail)


def permutation_p_value(old: Sequence[float], new: Sequence[float]) -> float:
    """Return the p-value for the new values being lower, whatever their distribution.

    It is the share of the ways to pick as many of all the values that sum to no more than `new`.
    """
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
