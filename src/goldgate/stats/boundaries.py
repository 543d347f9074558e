"""When a sequential test may stop, for given error rates.

The evidence for "no worse" against "worse by the margin" is a log likelihood ratio. Plotted
against information, (margin / standard error) squared, it moves as Brownian motion with drift
+1/2 or -1/2, whatever the suite. So one pair of boundaries serves every suite. They narrow and
then meet, and are placed by integrating that motion, as if it were watched without a pause.
"""

from functools import cache
from math import erfc, exp, log, pi, sqrt
from typing import Literal, NamedTuple

_NARROWING = 0.5  # the share of their width that the boundaries lose before they meet
_STEPS = 14
_NODES = 25


class Boundaries(NamedTuple):
    centre: float
    width: float  # from the centre to either boundary, at the start
    end: float  # the information at which they meet

    def at(self, information: float) -> tuple[float, float]:
        share = information / self.end
        half = self.width * (1 - _NARROWING * share * share) if share < 1 else 0.0
        return self.centre - half, self.centre + half

    def crossed(self, evidence: float, information: float) -> Literal["pass", "block"] | None:
        low, high = self.at(information)
        return "pass" if evidence >= high else "block" if evidence <= low else None


def upper_tail(z: float) -> float:
    return erfc(z / sqrt(2)) / 2


def normal_point(tail: float) -> float:
    """The z that has this much of the normal distribution above it."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf(tail)


def fixed_information(false_block: float, miss: float) -> float:
    """What a test that looks only once needs for these error rates."""
    return (normal_point(false_block) + normal_point(miss)) ** 2


@cache
def boundaries(false_block: float, miss: float, end: float) -> Boundaries:
    """`end` must be above `fixed_information`."""

    def misfit(centre: float, width: float) -> tuple[float, float]:
        blocks, misses = error_rates(Boundaries(centre, width, end))
        return log(blocks / false_block), log(misses / miss)

    centre, width = log(false_block / miss) / 2, -log(false_block * miss) / 2
    for _ in range(30):
        a, b = misfit(centre, width)
        if max(abs(a), abs(b)) < 2e-3:
            break
        (ac, bc), (aw, bw) = misfit(centre + 0.01, width), misfit(centre, width + 0.01)
        ac, bc, aw, bw = ac - a, bc - b, aw - a, bw - b
        scale = 0.01 / (ac * bw - aw * bc)
        centre -= max(-1.0, min(1.0, scale * (a * bw - b * aw)))
        width -= max(-1.0, min(width / 4, scale * (b * ac - a * bc)))
    return Boundaries(centre, width, end)


def error_rates(limits: Boundaries) -> tuple[float, float]:
    """The chance to block with drift +1/2, and to pass with drift -1/2."""
    step = limits.end / _STEPS
    deviation = sqrt(step)

    def escapes(before: float, after: float) -> float:
        """Of touching a straight boundary that starts and, on average, ends this far away."""
        bounce = exp(min(700.0, -2 * before * (after - before) / step))
        return upper_tail(after / deviation) + bounce * upper_tail((2 * before - after) / deviation)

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
        blocks += mass * upper_tail((x + step / 2 - limits.centre) / deviation)
        misses += mass * exp(-x) * upper_tail((limits.centre - x + step / 2) / deviation)
    return blocks, misses
