"""What the baseline alone settles: how cases are grouped, and the order in which they run.

The order never depends on a new result. That is what keeps each case's mean unbiased, makes the
verdict independent of timing, and lets a run resume.
"""

import random
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import cycle

from goldgate.stats.sequential import Group, signed_root

Counts = tuple[int, int]  # a case's passes and trials in the baseline

# Cases with like pass rates are pooled. A smaller group could not show its own spread.
_EDGES = (0.1, 0.5, 0.8, 0.95)
_SMALLEST_GROUP = 4
# Cases that never varied might yet, so the baseline's noise is raised by this much of a failure.
_DOUBT = 0.5
_PLENTY = 1e9  # trials


class Design:
    def __init__(self, counts: Sequence[Counts], margin: float) -> None:
        self.counts = counts
        self.size = len(counts)
        self.margin = margin
        self.baseline_trials = sum(trials for _, trials in counts)
        self.accuracy = sum(passes / trials for passes, trials in counts) / self.size
        pooled = self.accuracy * (1 - self.accuracy)  # an upper bound, for a case tried only once
        within = [k * (n - k) / (n * (n - 1)) if n > 1 else pooled for k, n in counts]
        self.within_variance = sum(within) / self.size
        self.baseline = self._as_one_group(within)
        likely = [(passes + 0.3) / (trials + 0.6) for passes, trials in counts]
        self.members = _groups(likely)
        self.weights = [len(members) / self.size for members in self.members]
        self.group_of = {case: g for g, members in enumerate(self.members) for case in members}
        rates = [sum(likely[case] for case in members) / len(members) for members in self.members]
        # Halfway to an even drop, so that cases which never failed still get some trials.
        rates = [rate * (1 - margin / 2) for rate in rates]
        self._spreads = [w * w * r * (1 - r) for w, r in zip(self.weights, rates, strict=True)]

    def _as_one_group(self, within: list[float]) -> Group:
        """The baseline as a single binomial count with the same mean and the same noise."""
        pooled = self.accuracy * (1 - self.accuracy)
        inverse = sum(1 / n for _, n in self.counts)
        noise = sum(v / n for v, (_, n) in zip(within, self.counts, strict=True))
        doubt = _DOUBT * inverse / self.size
        share = min(1.0, (noise + doubt) / (pooled * inverse + doubt))
        trials = self.size**2 / inverse / share
        return -1.0, self.accuracy * trials, trials

    def order(self, seed: int, rounds: int) -> Iterator[int]:
        """Every case `rounds` times; then for ever the group whose next trial tells the most."""
        generator = random.Random(seed)
        shuffled = [generator.sample(members, len(members)) for members in self.members]
        # Spread evenly, so that any stretch of the first round is a fair sample of every group.
        spread = sorted(
            (rank / len(members), case) for members in shuffled for rank, case in enumerate(members)
        )
        for _ in range(rounds):
            yield from (case for _, case in spread)
        queues = [cycle(members) for members in shuffled]
        trials = [rounds * len(members) for members in shuffled]
        gains = [s / (n * (n + 1)) for s, n in zip(self._spreads, trials, strict=True)]
        while True:
            group = gains.index(max(gains))
            n = trials[group] = trials[group] + 1
            gains[group] = self._spreads[group] / (n * (n + 1))
            yield next(queues[group])

    def reach(self, margin: float) -> tuple[float, float]:
        """The information that endless new trials would give, were the accuracy unchanged or
        lower by the margin. Only the baseline's own noise is left, and it sets this ceiling."""

        def squared(accuracy: float, claim: float) -> float:
            return signed_root([(1.0, accuracy * _PLENTY, _PLENTY), self.baseline], claim) ** 2

        worse = max(self.accuracy, margin) - margin
        return squared(worse + margin, -margin), squared(worse, 0.0)


def _groups(rates: Sequence[float]) -> list[list[int]]:
    bins: list[list[int]] = [[] for _ in range(len(_EDGES) + 1)]
    for case, rate in enumerate(rates):
        bins[bisect(_EDGES, rate)].append(case)
    groups = [members for members in bins if members]

    def mean(members: list[int]) -> float:
        return sum(rates[case] for case in members) / len(members)

    while len(groups) > 1 and len(smallest := min(groups, key=len)) < _SMALLEST_GROUP:
        groups.remove(smallest)
        min(groups, key=lambda other: abs(mean(other) - mean(smallest))).extend(smallest)
    return groups
