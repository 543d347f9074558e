"""Fisher's exact test of whether a share has risen."""

from math import exp, lgamma


def rise_p_value(hits: int, size: int, earlier_hits: int, earlier_size: int) -> float:
    """The chance that `size` would hold this many of all the hits, or more, were they dealt out."""
    all_hits, total = hits + earlier_hits, size + earlier_size
    if hits * total > all_hits * size:
        return _upper_tail(hits, size, all_hits, total)
    if not hits or earlier_hits == earlier_size:
        return 1.0
    # Summed from the far side, since terms must fall for the sum to be cut short.
    return max(0.0, 1 - _upper_tail(earlier_hits + 1, earlier_size, all_hits, total))


def _upper_tail(hits: int, size: int, all_hits: int, total: int) -> float:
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


def log_choose(pool: int, chosen: int) -> float:
    return lgamma(pool + 1) - lgamma(chosen + 1) - lgamma(pool - chosen + 1)
