"""Finds the places where two JSON values differ."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from operator import eq
from typing import Any, NamedTuple

from msgspec import UNSET

from goldgate.core.text import preview
from goldgate.core.values import canonical_json, json_equal
from goldgate.records.errors import KeyPath, spell_path

_MOST_ALIGNED = 2000  # aligning is quadratic, so longer runs of items are paired by position
_WIDTH = 200


class ValueChange(NamedTuple):
    """One place that differs. A side that has nothing there is UNSET."""

    path: KeyPath
    before: Any
    after: Any

    @property
    def place(self) -> str:
        return spell_path(self.path)

    def format_sides(self) -> tuple[str, str]:
        """Return both sides in short. Long texts start near where they part."""
        old, new = self.before, self.after
        if isinstance(old, str) and isinstance(new, str):
            shared = _count_shared(old, new)
            if shared > _WIDTH // 2:
                old, new = f"...{old[shared - 30 :]}", f"...{new[shared - 30 :]}"
        return _format(old), _format(new)


def compare_values(before: Any, after: Any, path: KeyPath = ()) -> Iterator[ValueChange]:
    """Yield the deepest places that differ. An item put into a list does not move the others."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from compare_values(before.get(key, UNSET), after.get(key, UNSET), (*path, key))
    elif before is UNSET or after is UNSET:
        yield ValueChange(path, before, after)
    elif json_equal(before, after):
        return
    elif isinstance(before, list) and isinstance(after, list):
        for old, new in _pair_unequal_items(before, after):
            pair = UNSET if old is None else before[old], UNSET if new is None else after[new]
            yield from compare_values(*pair, (*path, (old or 0) if new is None else new))
    else:
        yield ValueChange(path, before, after)


def _pair_unequal_items(
    before: list[Any], after: list[Any]
) -> Iterator[tuple[int | None, int | None]]:
    old, new = list(map(canonical_json, before)), list(map(canonical_json, after))
    start = _count_shared(old, new)
    end = _count_shared(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    blocks = [(0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_ALIGNED:
        codes = SequenceMatcher(None, old, new).get_opcodes()
        blocks = [code[1:] for code in codes if code[0] != "equal"]
    for a, b, c, d in blocks:
        yield from zip_longest(range(start + a, start + b), range(start + c, start + d))


def _count_shared(one: Sequence[str], other: Sequence[str]) -> int:
    """Return the length of the start that both have."""
    return sum(takewhile(bool, map(eq, one, other)))


def _format(value: Any) -> str:
    return "nothing" if value is UNSET else preview(value, _WIDTH)
