"""Trials arranged so that a figure can be taken within each case first, then over cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from goldgate.records.case import Case
from goldgate.records.results import Interval
from goldgate.records.trial import Trial

T = TypeVar("T")
Estimate = tuple[float | None, Interval | None]
UNKNOWN: Estimate = (None, None)


class Sample:
    """`blocks[n]` holds the trials of the cases that have n of them, case after case.

    Flat lists, not one a case, keep a million cases quick and small.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = len(trials)
        self.cases = len({trial.case for trial in trials})
        self.blocks: dict[int, Sequence[Trial]] = {}
        if self.cases < self.trials:
            self.blocks.update(_blocks(trials))
        elif trials:
            self.blocks[1] = trials

    @property
    def fewest_repeats(self) -> int:
        return min(self.blocks, default=0)


def _blocks(trials: Sequence[Trial]) -> dict[int, list[Trial]]:
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.case].append(trial)
    blocks: dict[int, list[Trial]] = defaultdict(list)
    for own in grouped.values():
        blocks[len(own)] += own
    return blocks


def by_case(column: Sequence[T], repeats: int) -> Iterator[tuple[T, ...]]:
    """Cuts a block, or a column taken from one, into its cases."""
    return zip(*[iter(column)] * repeats, strict=True)


def tally(column: list[T], repeats: int, wanted: T) -> dict[int, int]:
    """How many cases have the wanted value 0, 1, 2... times."""
    hits = column.count(wanted)
    if repeats == 1 or not hits:
        return {0: len(column) // repeats - hits, 1: hits}
    return Counter(own.count(wanted) for own in by_case(column, repeats))


def trials_by_tag(cases: Sequence[Case], trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    mixes: dict[tuple[str, ...], tuple[str, ...]] = {}  # each kept once, however many have it
    tags = {case.id: mixes.setdefault(case.tags, case.tags) for case in cases if case.tags}
    found: dict[str, list[Trial]] = {tag: [] for tag in sorted(set().union(*mixes))}
    homes = {mix: [found[tag] for tag in set(mix)] for mix in mixes}
    for trial in trials if tags else ():
        if mix := tags.get(trial.case):
            for home in homes[mix]:
                home.append(trial)
    return found
