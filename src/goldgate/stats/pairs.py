"""The likelihood ratio test for the change in a pass rate, from pairs of trials.

A pair is a trial before and after a change, and its difference is +1, 0 or -1. Some pairs are
known for nothing. The others are open: their first half is known, and a random sample of them has
been finished. Every first half counts, so a finished pair adds the noise of one trial, not of two.
"""

from functools import lru_cache
from math import copysign, log, sqrt
from typing import NamedTuple

_HALVINGS = 22


class OpenPairs(NamedTuple):
    """The open pairs that began with one outcome, and how the finished ones among them ended."""

    size: float = 0
    passes: float = 0
    fails: float = 0

    def pass_rate(self, otherwise: float) -> float:
        finished = self.passes + self.fails
        return self.passes / finished if finished else otherwise


class Pairs(NamedTuple):
    """Counts of pairs, which need not be whole."""

    same: float = 0
    lost: float = 0
    gained: float = 0
    passed: OpenPairs = OpenPairs()  # by their first half
    failed: OpenPairs = OpenPairs()

    @property
    def size(self) -> float:
        return self.same + self.lost + self.gained + self.passed.size + self.failed.size

    @property
    def changed_passes(self) -> tuple[float, float]:
        """The passes before and after, among the pairs that differ or are open.

        Open pairs of which none is finished are taken to end as they began.
        """
        passed, failed = self.passed, self.failed
        after = passed.size * passed.pass_rate(1) + failed.size * failed.pass_rate(0)
        return self.lost + passed.size, self.gained + after

    @property
    def difference(self) -> float:
        before, after = self.changed_passes
        return (after - before) / self.size


@lru_cache(4096)
def signed_root_of_pairs(pairs: Pairs, claim: float) -> float:
    """Return how far the difference lies above the claim, in standard deviations.

    The claim gets its best case, found by halving the range of its Lagrange multiplier.
    """
    low, high = -1 / (1 - claim), 1 / (1 + claim)
    known = (pairs.same, -claim), (pairs.lost, -1 - claim), (pairs.gained, 1 - claim)
    unknown = [
        (_within_size(own), failing - claim)
        for own, failing in ((pairs.passed, -1), (pairs.failed, 0))
        if own.size
    ]
    for _ in range(_HALVINGS):
        force = (low + high) / 2
        slope = sum(count * gap / (1 + force * gap) for count, gap in known)
        for own, failing in unknown:
            gap = failing + _closest_rate(own, force, 1 + force * failing)
            slope += own.size * gap / (1 + force * gap)
        low, high = (force, high) if slope > 0 else (low, force)
    loss = sum(count * log(1 + force * gap) for count, gap in known)
    for own, failing in unknown:
        rate, seen = _closest_rate(own, force, 1 + force * failing), own.pass_rate(0)
        loss += own.size * log(1 + force * (failing + rate))
        if own.passes:
            loss += own.passes * log(seen / max(rate, 1e-300))
        if own.fails:
            loss += own.fails * log((1 - seen) / max(1 - rate, 1e-300))
    return copysign(sqrt(2 * max(loss, 0.0)), force)


def _within_size(own: OpenPairs) -> OpenPairs:
    """Return the counts with no more finished than there are, which weighting can bring about."""
    share = own.size / max(own.size, own.passes + own.fails)
    return OpenPairs(own.size, own.passes * share, own.fails * share)


def _closest_rate(own: OpenPairs, force: float, price: float) -> float:
    """Return the open pairs' likeliest pass rate under the multiplier: a quadratic's root."""
    finished = own.passes + own.fails
    a = force * (own.size - finished)
    b = force * (own.passes - own.size) - finished * price
    c = own.passes * price
    root = sqrt(max(0.0, b * b - 4 * a * c))
    if b < 0:
        return min(1.0, 2 * c / (root - b))
    return min(1.0, (-b - root) / (2 * a)) if a < 0 else 1.0
