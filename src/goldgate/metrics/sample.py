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
    """Trials in blocks: `blocks[n]` holds those of the cases that have n, case after case.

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
    """Cut a block, or a column taken from one, into its cases."""
    return zip(*[iter(column)] * repeats, strict=True)


def tally(column: list[T], repeats: int, wanted: T) -> dict[int, int]:
    """Count the cases that have the wanted value 0, 1, 2... times."""
    hits = column.count(wanted)
    if repeats == 1 or not hits:
        return {0: len(column) // repeats - hits, 1: hits}
    return Counter(own.count(wanted) for own in by_case(column, repeats))


def trials_by_tag(cases: Sequence[Case], trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """Return the trials of each tag's cases, with the tags in order."""
    tag_sets: dict[tuple[str, ...], tuple[str, ...]] = {}  # each kept once, however many have it
    tags = {case.id: tag_sets.setdefault(case.tags, case.tags) for case in cases if case.tags}
    found: dict[str, list[Trial]] = {tag: [] for tag in sorted(set().union(*tag_sets))}
    lists = {tag_set: [found[tag] for tag in set(tag_set)] for tag_set in tag_sets}
    for trial in trials if tags else ():
        if tag_set := tags.get(trial.case):
            for tagged in lists[tag_set]:
                tagged.append(trial)
    return found


def cut_short(trial: Trial) -> bool:
    """Return whether the agent crashed, timed out or was unavailable, so could not report."""
    return trial.outcome == "error" or (trial.outcome == "ungraded" and trial.error is not None)
