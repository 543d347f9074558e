"""Corrects a judge's figures with labels: prediction-powered inference for yes-or-no verdicts."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from goldgate.stats.intervals import wilson

# Above this share of the trials in groups with no label, a single figure would be a guess.
MOST_UNLABELLED = 0.1


class Ranged(NamedTuple):
    value: float
    low: float
    high: float


class Stratum(NamedTuple):
    """The trials that got one verdict."""

    mass: float  # their share of the whole
    size: int
    labels: Sequence[tuple[bool, float]]  # each with its weight


def effective_size(weights: Iterable[float]) -> float:
    """Kish's: how many equal observations these are worth."""
    listed = list(weights)
    return math.fsum(listed) ** 2 / math.fsum(weight * weight for weight in listed)


def ranged_share(share: float, size: float) -> Ranged:
    return Ranged(share, *wilson(share, size))


def propagate(function: Callable[..., float], parts: Sequence[Ranged]) -> Ranged:
    """A function of independent parts, with limits recovered from theirs (Zou and Donner's MOVER).

    Unlike a standard error, this keeps a width where a part shows no variation in a few labels.
    """
    values = [part.value for part in parts]
    centre = function(*values)
    below = above = 0.0
    for index, part in enumerate(parts):
        moves = [function(*values[:index], end, *values[index + 1 :]) - centre for end in part[1:]]
        below += min(0, *moves) ** 2
        above += max(0, *moves) ** 2
    return Ranged(centre, centre - math.sqrt(below), centre + math.sqrt(above))


def post_stratified(strata: Sequence[Stratum]) -> tuple[float | None, tuple[float, float]]:
    """The share that labelling every trial would give, and its 95% interval.

    Each verdict's trials count at the rate at which its labels accept them, which is what the
    power-tuned estimator comes to for two verdicts. A verdict with no label is counted both ways.
    """
    known = [stratum for stratum in strata if stratum.labels]
    unknown = math.fsum(stratum.mass for stratum in strata if not stratum.labels)

    def total(*shares: float) -> float:
        return math.fsum(s.mass * share for s, share in zip(known, shares, strict=True))

    found = propagate(total, [_accepted(stratum) for stratum in known])
    interval = max(0.0, found.low), min(1.0, found.high + unknown)
    if not known or unknown > MOST_UNLABELLED:
        return None, interval
    return min(1.0, found.value / (1 - unknown)), interval


def _accepted(stratum: Stratum) -> Ranged:
    weights = [weight for _, weight in stratum.labels]
    share = math.fsum(weight for yes, weight in stratum.labels if yes) / math.fsum(weights)
    unseen = 1 - len(weights) / stratum.size  # the finite-population correction
    if unseen <= 0:
        return Ranged(share, share, share)
    return ranged_share(share, effective_size(weights) / unseen)


def undo_errors(passed: Ranged, false_pass: Ranged, false_fail: Ranged) -> Ranged | None:
    """The true share behind a judge's, from error rates measured elsewhere (Rogan and Gladen).

    The interval holds every share that the three intervals leave plausible (Fieller's way), so it
    opens up as the judge nears chance. None if the judge is no better than chance.
    """
    skill = 1 - false_pass.value - false_fail.value
    if skill <= 0:
        return None

    def gap(truth: float) -> Ranged:
        return propagate(
            lambda seen, lax, harsh: truth * (1 - harsh) + (1 - truth) * lax - seen,
            (passed, false_pass, false_fail),
        )

    def limit(inside: float, outside: float) -> float:
        for _ in range(40):
            middle = (inside + outside) / 2
            _, low, high = gap(middle)
            inside, outside = (middle, outside) if low <= 0 <= high else (inside, middle)
        return outside

    value = (passed.value - false_pass.value) / skill
    nearest = min(1.0, max(0.0, value))
    if not gap(nearest).low - 1e-12 <= 0 <= gap(nearest).high + 1e-12:
        return None  # no true share gives what was seen, so the rates do not hold here
    return Ranged(nearest, limit(nearest, 0.0), limit(nearest, 1.0))
