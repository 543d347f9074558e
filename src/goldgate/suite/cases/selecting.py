"""Picks among a suite's cases."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import filter as matching
from itertools import islice

from goldgate.core.text import format_names, pluralize, preview
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, suggest
from goldgate.records.results import Selection
from goldgate.suite.spool import extend_spooled


def select(cases: Sequence[Case], selection: Selection) -> Sequence[Case]:
    """Return the cases with any of the ids and any of the tags, in their order."""
    if selection == Selection() and cases:
        return cases
    remaining: Iterable[Case] = cases
    filters = []
    if selection.ids:
        ids = _match_names(selection.ids, {case.id for case in cases}, "id")
        remaining = (case for case in remaining if case.id in ids)
        filters.append(f"has the id {format_names(selection.ids)}")
    if selection.tags:
        tags = _match_names(selection.tags, {tag for case in cases for tag in case.tags}, "tag")
        remaining = (case for case in remaining if not tags.isdisjoint(case.tags))
        filters.append(f"has the tag {format_names(selection.tags)}")
    if selection.golden_only:
        remaining = (case for case in remaining if case.golden)
        filters.append("is golden")
    chosen = extend_spooled([], remaining) if filters else cases
    if not chosen:
        only_golden = filters == ["is golden"]
        raise BadInput(
            f"no case {' and '.join(filters) or 'is in the suite'}",
            remedy="Mark one with golden: true." if only_golden else "Use fewer filters.",
        )
    return _take_shard(chosen, *selection.shard) if selection.shard else chosen


def read_shard(text: object) -> tuple[int, int]:
    """Return the shard's number and the number of shards in text such as 1/3."""
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", str(text))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(
            f"{preview(text)} is not a shard",
            remedy="Write I/N with I from 1 to N, as in --shard 1/3, 2/3 and 3/3.",
        )
    return int(found[1]), int(found[2])


def _take_shard(cases: Sequence[Case], index: int, shards: int) -> Sequence[Case]:
    """Return every nth case, so that slow cases, which tend to stand together, are spread out."""
    if shards > len(cases):
        raise BadInput(
            f"{pluralize(len(cases), 'case')} cannot fill {shards:,} shards",
            remedy=f"Use {len(cases):,} at most.",
        )
    return extend_spooled([], islice(cases, index - 1, None, shards))


def _match_names(patterns: list[str], known: set[str], noun: str) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        names = [pattern] if pattern in known else matching(known, pattern)
        if not names:
            # Comparing with every id of a large suite would take seconds.
            remedy = suggest(pattern, sorted(known)[:2000])
            raise BadInput(f"no case has the {noun} '{pattern}'", remedy=remedy)
        found.update(names)
    return found
