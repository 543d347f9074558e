"""How two lists of graders differ. Their options are read, and nothing is prepared or run."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from goldgate.core.values import encode_sorted
from goldgate.graders.base import Grader
from goldgate.graders.step import build_grader
from goldgate.records.errors import BadInput
from goldgate.suite.definition.values import Change, change, differences, differs


class Listed(NamedTuple):
    kind: str
    grader: Grader | None  # None if the entry is not valid
    spec: Any


def listed(spec: Any) -> Listed:
    try:
        return Listed(*build_grader(spec), spec)
    except BadInput:
        return Listed(str(next(iter(spec), "") if isinstance(spec, dict) else spec), None, spec)


def grader_changes(
    before: Sequence[Any], after: Sequence[Any], case: str | None = None
) -> Iterator[Change]:
    if encode_sorted(before) == encode_sorted(after):
        return
    added, gone = list(map(listed, after)), []
    for old in map(listed, before):
        twins = (n for n, new in enumerate(added) if _is_same(old, new))
        if (twin := next(twins, None)) is None:
            gone.append(old)
        else:
            del added[twin]
    for old in gone:
        path = ("graders", old.kind)
        index = next((n for n, new in enumerate(added) if new.kind == old.kind), None)
        if index is None:
            yield change("grader", (path, old.spec, UNSET), case=case)
            continue
        new = added.pop(index)
        found = differences(old.grader, new.grader, path) if old.grader else ()
        for difference in found or [(path, old.spec, new.spec)]:
            yield change("grader", difference, case=case)
    for new in added:
        difference = (("graders", new.kind), UNSET, new.spec)
        yield change("grader", difference, case=case, blocking=_can_excuse(new.grader))


def _is_same(old: Listed, new: Listed) -> bool:
    return old.kind == new.kind and not differs(old.grader or old.spec, new.grader or new.spec)


def _can_excuse(grader: Grader | None) -> bool:
    """All graders must pass, so one more is stricter, unless it lets the agent off the others."""
    return grader is None or grader.role == "verdict" or grader.excuses_refusal()
