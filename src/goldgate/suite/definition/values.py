"""Where two versions of a setting, a case or a grader differ."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from goldgate.core.values import encode_sorted, json_equal, to_json
from goldgate.records.errors import KeyPath, spell_path

Part = Literal["expectation", "grader", "threshold", "setting", "agent", "baseline", "calibration"]
# A side that lacks the key is UNSET.
Difference = tuple[KeyPath, Any, Any]

UNORDERED = {
    *("tags", "inject", "goals", "families", "corpora", "require", "graders", "judges", "cases")
}


class Change(msgspec.Struct, kw_only=True):
    """One way in which the test differs from the one at a git ref."""

    kind: Part
    case: str | None = None
    file: str | None = None  # if it is code or data that the suite refers to
    key: str = ""  # within the case, the file, or else the suite; empty for the whole
    how: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None
    blocking: bool = True  # false where it cannot make the test easier
    note: str = ""  # where the values alone do not show how it does

    @property
    def name(self) -> str:
        where = self.file if self.case is None else f"case {self.case}"
        return ": ".join(filter(None, (where, self.key)))


def differences(before: Any, after: Any, path: KeyPath = ()) -> Iterator[Difference]:
    """At the deepest keys that both have. Records are compared with their defaults filled in."""
    if isinstance(before, msgspec.Struct) and type(before) is type(after):
        for name in before.__struct_fields__:
            old, new = getattr(before, name), getattr(after, name)
            if name in UNORDERED and _same_members(old, new):
                continue
            for place, was, now in differences(old, new, (*path, name)):
                whole = len(place) == len(path) + 1  # where None means that it is not set
                yield (place, _or_unset(was), _or_unset(now)) if whole else (place, was, now)
    elif isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, UNSET), after.get(key, UNSET), (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and _in_step(before, after, path):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, (*path, index))
    elif before is UNSET or after is UNSET:
        if before is not after:
            yield path, before, after
    elif not json_equal(old := plain(before), new := plain(after)) and not json_equal(new, old):
        yield path, before, after


def differs(before: Any, after: Any) -> bool:
    return any(differences(before, after))


def change(kind: Part, difference: Difference, **more: Any) -> Change:
    path, before, after = difference
    return Change(
        kind=kind,
        key=spell_path(path),
        how="added" if before is UNSET else "removed" if after is UNSET else "changed",
        before=plain(before),
        after=plain(after),
        **more,
    )


def plain(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return to_json(msgspec.to_builtins(value, enc_hook=str))
    return None if value is UNSET else to_json(value, lenient=True)


def _or_unset(value: Any) -> Any:
    return UNSET if value is None else value


def _same_members(old: Any, new: Any) -> bool:
    if not (isinstance(old, list | tuple) and isinstance(new, list | tuple)):
        return False
    return sorted(map(encode_sorted, old)) == sorted(map(encode_sorted, new))


def _in_step(before: list[Any], after: list[Any], path: KeyPath) -> bool:
    return len(before) == len(after) and not UNORDERED.intersection(path[-1:])
