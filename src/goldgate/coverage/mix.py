"""The suite's mix of cases, held against a target."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec

from goldgate.records.case import Case

DEFAULT_TARGET = {"happy_path": 0.8, "edge": 0.15, "unknown": 0.05}
_SLACK = 1e-9
_MOST_ROUNDS = 10_000


class TagCoverage(msgspec.Struct):
    cases: int
    share: float | None  # of all cases
    target: float | None
    add: int  # new cases with this tag that would meet the target


class Coverage(msgspec.Struct):
    cases: int
    golden: int
    tags: dict[str, TagCoverage]  # the target's, then the others by size
    untagged: list[str]  # cases with none of the target's tags


def coverage(cases: Sequence[Case], target: dict[str, float] | None) -> Coverage:
    target = target or DEFAULT_TARGET
    counts = Counter([tag for case in cases for tag in dict.fromkeys(case.tags)])
    add = _additions(counts, target, len(cases))
    tags = {
        tag: TagCoverage(
            counts[tag],
            counts[tag] / len(cases) if cases else None,
            target.get(tag),
            add.get(tag, 0),
        )
        for tag in target | dict(counts.most_common())
    }
    untagged = [case.id for case in cases if target.keys().isdisjoint(case.tags)]
    return Coverage(len(cases), sum(bool(case.golden) for case in cases), tags, untagged)


def _additions(counts: Counter[str], target: dict[str, float], cases: int) -> dict[str, int]:
    """The fewest new cases that bring every tag to its share, to the nearest case."""
    wanted = {tag: share for tag, share in target.items() if share > 0}

    def short_at(size: int) -> dict[str, int]:
        return {
            tag: max(0, max(1, math.floor(share * size + 0.5 - _SLACK)) - counts[tag])
            for tag, share in wanted.items()
        }

    whole = sum(wanted.values())
    if whole > 1 + _SLACK:  # the tags overlap, so one new case may serve several
        return short_at(cases)
    if whole > 1 - _SLACK:  # no room for untagged cases: they need a tag, not more company
        cases = sum(counts[tag] for tag in wanted)
    # New cases enlarge the suite, and so the number that each tag needs.
    size = cases
    for _ in range(_MOST_ROUNDS):
        grown = cases + sum(short_at(size).values())
        if grown == size:
            break
        size = grown
    return short_at(size)
