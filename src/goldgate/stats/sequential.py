"""A sequential test of pass rates: its evidence, and the boundaries at which it may stop.

The evidence for "no worse" against "worse by the margin" is a log likelihood ratio. Plotted
against information, (margin / standard error) squared, it moves as Brownian motion with drift
+1/2 or -1/2, whatever the suite. So one pair of boundaries serves every suite. They narrow and
then meet, and are placed by integrating that motion, as if it were watched without a pause.

The evidence comes from the likelihood ratio test for independent binomials under one linear
constraint. A claim is given its best case, with the difference spread over the groups in whichever
way fits the counts best, so the answer holds for any shape of change.
"""

from collections.abc import Sequence
from functools import cache
from math import copysign, exp, inf, log, pi, sqrt
from typing import Literal, NamedTuple

from goldgate.stats.distributions import normal_upper_tail, z_score

_NARROWING = 0.5  # the share of their width that the boundaries lose before they meet
_STEPS = 14
_NODES = 25


# A weight in the sum, passes and trials. The counts need not be whole.
Group = tuple[float, float, float]


class Boundaries(NamedTuple):
    """The levels of evidence at which the test blocks and passes."""

    centre: float
    width: float  # from the centre to either boundary, at the start
    end: float  # the information at which they meet

    def at(self, information: float) -> tuple[float, float]:
        """Return the lower and upper boundary at this much information."""
        share = information / self.end
        half = self.width * (1 - _NARROWING * share * share) if share < 1 else 0.0
        return self.centre - half, self.centre + half

    def crossed(self, evidence: float, information: float) -> Literal["pass", "block"] | None:
        low, high = self.at(information)
        return "pass" if evidence >= high else "block" if evidence <= low else None


def fixed_information(false_block: float, miss: float) -> float:
    """Return the information that a test with a single look needs for these error rates."""
    return (z_score(false_block) + z_score(miss)) ** 2


@cache
def fit_boundaries(false_block: float, miss: float, end: float) -> Boundaries:
    """Return the boundaries that meet at `end` and have these error rates.

    `end` must be above `fixed_information`.
    """

    def residuals(centre: float, width: float) -> tuple[float, float]:
        blocks, misses = error_rates(Boundaries(centre, width, end))
        return log(blocks / false_block), log(misses / miss)

    centre, width = log(false_block / miss) / 2, -log(false_block * miss) / 2
    for _ in range(30):
        a, b = residuals(centre, width)
        if max(abs(a), abs(b)) < 2e-3:
            break
        (ac, bc), (aw, bw) = residuals(centre + 0.01, width), residuals(centre, width + 0.01)
        ac, bc, aw, bw = ac - a, bc - b, aw - a, bw - b
        scale = 0.01 / (ac * bw - aw * bc)
        centre -= max(-1.0, min(1.0, scale * (a * bw - b * aw)))
        width -= max(-1.0, min(width / 4, scale * (b * ac - a * bc)))
    return Boundaries(centre, width, end)


def error_rates(limits: Boundaries) -> tuple[float, float]:
    """Return the chance to block with drift +1/2, and to pass with drift -1/2."""
    step = limits.end / _STEPS
    deviation = sqrt(step)

    def escapes(before: float, after: float) -> float:
        """Return the chance of touching a straight boundary, from its distance at either end."""
        bounce = exp(min(700.0, -2 * before * (after - before) / step))
        return normal_upper_tail(after / deviation) + bounce * normal_upper_tail(
            (2 * before - after) / deviation
        )

    # The paths still running, under drift +1/2. Under -1/2 each weighs exp(-evidence) as much.
    paths = [(0.0, 1.0)]
    blocks = misses = 0.0
    for number in range(_STEPS - 1):
        low, high = limits.at(number * step)
        next_low, next_high = limits.at((number + 1) * step)
        for x, mass in paths:
            blocks += mass * escapes(x - low, x + step / 2 - next_low)
            misses += mass * exp(-x) * escapes(high - x, next_high - x + step / 2)
        spacing = (next_high - next_low) / _NODES
        arrivals = []
        for node in range(_NODES):
            y = next_low + (node + 0.5) * spacing
            below, above = -2 * (y - next_low) / step, -2 * (next_high - y) / step
            density = sum(
                mass
                * exp(-((y - x - step / 2) ** 2) / (2 * step))
                * max(0.0, 1 - exp(below * (x - low)) - exp(above * (high - x)))
                for x, mass in paths
            )
            arrivals.append((y, density * spacing / sqrt(2 * pi * step)))
        paths = arrivals
    for x, mass in paths:
        blocks += mass * normal_upper_tail((x + step / 2 - limits.centre) / deviation)
        misses += mass * exp(-x) * normal_upper_tail((limits.centre - x + step / 2) / deviation)
    return blocks, misses


def weighted_rate(groups: Sequence[Group]) -> float:
    return sum(weight * passes / trials for weight, passes, trials in groups)


def signed_root(groups: Sequence[Group], claim: float) -> float:
    """Return how far the counts lie above the claim, in standard deviations."""
    gap = weighted_rate(groups) - claim
    if abs(gap) < 1e-12:
        return 0.0
    loss = 0.0
    for (_, passes, trials), rate in zip(groups, closest_rates(groups, claim), strict=True):
        fails = trials - passes
        if passes > 0:
            loss += passes * log(passes / trials / max(rate, 1e-300))
        if fails > 0:
            loss += fails * log(fails / trials / max(1 - rate, 1e-300))
    return copysign(sqrt(2 * max(loss, 0.0)), gap)


def closest_rates(groups: Sequence[Group], claim: float) -> list[float]:
    """Return the likeliest pass rates that meet the claim.

    It is Newton's method on the Lagrange multiplier.
    """
    gap = weighted_rate(groups) - claim
    low, high = (0.0, inf) if gap > 0 else (-inf, 0.0)
    spread = sum(w * w * (k + 0.5) * (n - k + 0.5) / (n + 1) ** 2 / n for w, k, n in groups)
    multiplier = gap / spread
    rates: list[float] = []
    for _ in range(100):
        rates, excess, slope = [], -claim, 0.0
        for weight, passes, trials in groups:
            force = multiplier * weight
            middle = force + trials
            root = sqrt(max(0.0, middle * middle - 4 * force * passes))
            rate = 2 * passes / (middle + root) if middle > 0 else (middle - root) / (2 * force)
            rates.append(rate)
            excess += weight * rate
            if root > 0:
                slope += weight * weight * rate * (1 - rate) / root
        if abs(excess) < 1e-7:
            break
        low, high = (multiplier, high) if excess > 0 else (low, multiplier)
        step = multiplier + excess / slope if slope > 1e-14 else inf
        if low < step < high and abs(step) < 8 * abs(multiplier):
            multiplier = step
        else:
            multiplier = 2 * multiplier if high - low == inf else (low + high) / 2
    return rates
