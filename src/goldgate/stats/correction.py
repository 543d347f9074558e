"""Draws a sample to label, and corrects a judge's figures with the labels.

The method is prediction-powered inference for yes-or-no verdicts.
"""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from goldgate.stats.intervals import wilson

# Above this share of the trials in groups with no label, a single figure would be a guess.
MOST_UNLABELLED = 0.1
_BEYOND_CHANCE = 3.0  # standard errors

Label = tuple[bool, float]  # whether it accepts, and its weight


class Bounded(NamedTuple):
    """A value with its 95% limits."""

    value: float
    low: float
    high: float


class Stratum(NamedTuple):
    """The trials that got one verdict."""

    mass: float  # their share of the whole
    size: int
    labels: Sequence[Label] | Counter[Label]


def effective_size(weights: Iterable[float]) -> float:
    """Return Kish's effective size: how many equal observations these are worth."""
    listed = list(weights)
    return math.fsum(listed) ** 2 / math.fsum(weight * weight for weight in listed)


def bounded_share(share: float, size: float) -> Bounded:
    return Bounded(share, *wilson(share, size))


def propagate(function: Callable[..., float], parts: Sequence[Bounded]) -> Bounded:
    """Return a function of independent parts, with limits recovered from theirs.

    This is Zou and Donner's MOVER. Unlike a standard error, it keeps a width where a part shows no
    variation in a few labels.
    """
    values = [part.value for part in parts]
    centre = function(*values)
    below = above = 0.0
    for index, part in enumerate(parts):
        moves = [function(*values[:index], end, *values[index + 1 :]) - centre for end in part[1:]]
        below += min(0, *moves) ** 2
        above += max(0, *moves) ** 2
    return Bounded(centre, centre - math.sqrt(below), centre + math.sqrt(above))


def post_stratified(
    strata: Sequence[Stratum], *, continuity: bool = False
) -> tuple[float | None, tuple[float, float]]:
    """Return the share that labelling every trial would give, and its 95% interval.

    Each verdict's trials count at the rate at which its labels accept them, which is what the
    power-tuned estimator comes to for two verdicts. A verdict with no label is counted both ways.
    With the `continuity` correction, the interval also holds for a handful of labels near 100%.
    """
    known = [stratum for stratum in strata if stratum.labels]
    unknown = math.fsum(stratum.mass for stratum in strata if not stratum.labels)

    def total(*shares: float) -> float:
        return math.fsum(s.mass * share for s, share in zip(known, shares, strict=True))

    found = propagate(total, [_accepted_share(stratum, continuity) for stratum in known])
    interval = max(0.0, found.low), min(1.0, found.high + unknown)
    if not known or unknown > MOST_UNLABELLED:
        return None, interval
    return min(1.0, found.value / (1 - unknown)), interval


def weigh_labels(labels: Counter[Label]) -> tuple[float, float]:
    """Return the weighted share that accepts, and Kish's effective size."""
    total = math.fsum(weight * n for (_, weight), n in labels.items())
    accepted = math.fsum(weight * n for (yes, weight), n in labels.items() if yes)
    squares = math.fsum(weight * weight * n for (_, weight), n in labels.items())
    return accepted / total, total**2 / squares


def _accepted_share(stratum: Stratum, continuity: bool) -> Bounded:
    labels = Counter(stratum.labels)
    share, size = weigh_labels(labels)
    unseen = 1 - labels.total() / stratum.size  # the finite-population correction
    if unseen <= 0:
        return Bounded(share, share, share)
    size /= unseen
    step = 0.5 / size if continuity and 0 < share < 1 else 0
    return Bounded(share, wilson(share - step, size)[0], wilson(share + step, size)[1])


def undo_errors(passed: Bounded, false_pass: Bounded, false_fail: Bounded) -> Bounded | None:
    """Return the true share behind a judge's, from error rates that were measured elsewhere.

    The estimate is Rogan and Gladen's. The interval holds every share that the three intervals
    leave plausible (Fieller's way), so it opens up as the judge nears chance. The result is None if
    the judge is no better than chance.
    """
    skill = 1 - false_pass.value - false_fail.value
    if skill <= 0:
        return None

    def gap(truth: float) -> Bounded:
        return propagate(
            lambda seen, false_passes, false_fails: (
                truth * (1 - false_fails) + (1 - truth) * false_passes - seen
            ),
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
    return Bounded(nearest, limit(nearest, 0.0), limit(nearest, 1.0))


def is_uneven(seen: tuple[int, int], sizes: tuple[int, int]) -> bool:
    """Return whether one of two groups got more labels than a random pick would give it."""
    labels, total = sum(seen), sum(sizes)
    if not 0 < labels < total:
        return False
    share = sizes[0] / total
    spread = math.sqrt(labels * share * (1 - share) * (total - labels) / (total - 1))
    return abs(seen[0] - labels * share) > _BEYOND_CHANCE * spread + 0.5


def take_turns(sizes: Sequence[int], taken: Sequence[int] | None = None) -> Iterator[int]:
    """Yield the group to take from next: one of each first, then by the square root of its size.

    That lies between equal numbers, which suit error rates, and equal shares, which suit accuracy.
    `taken` is how many each group has given already.
    """
    turns = [
        (number / math.sqrt(size), -size, group, number)
        for group, (size, number) in enumerate(zip(sizes, taken or [0] * len(sizes), strict=True))
        if number < size
    ]
    heapq.heapify(turns)
    while turns:
        _, rank, group, number = heapq.heappop(turns)
        yield group
        if (number := number + 1) < sizes[group]:
            heapq.heappush(turns, (number / math.sqrt(sizes[group]), rank, group, number))


def allocate(sizes: Sequence[int], wanted: int) -> list[int]:
    """Return how many to take of each group."""
    taken = Counter(islice(take_turns(sizes), wanted))
    return [taken[group] for group in range(len(sizes))]


def draw(groups: Sequence[Sequence[int]], wanted: int, seed: int) -> list[tuple[int, int]]:
    """Return a stratified sample of (group, member) pairs.

    It is shuffled, so that neither order nor stopping early favours a group.
    """
    generator = random.Random(seed)
    numbers = allocate([len(members) for members in groups], wanted)
    drawn = [
        (group, member)
        for group, members in enumerate(groups)
        for member in generator.sample(members, numbers[group])
    ]
    generator.shuffle(drawn)
    return drawn
