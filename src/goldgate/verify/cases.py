"""How the cases differ from those at a git ref."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from goldgate.core.values import encode_sorted
from goldgate.gate.changes import demotions
from goldgate.records.case import Case
from goldgate.records.traits import Trait, keys_without
from goldgate.suite.cases.entries import id_from_input
from goldgate.suite.definition.graders import grader_changes
from goldgate.suite.definition.values import Change, change, differences

# An edit to any other key blocks. These block where `demotions` says so, or code reads them.
_NOT_GRADED = keys_without(Case, Trait.TEST)


def case_changes(
    before: Iterable[Case], after: Sequence[Case], binds: Callable[[str], bool]
) -> Iterator[Change]:
    """`binds` says whether a case that loses a tag gets off something."""
    waiting = {case.id: position for position, case in enumerate(after)}
    seen: set[str] = set()
    gone = []
    for old in before:
        if old.id in waiting:
            yield from _edits(old, after[waiting.pop(old.id)], binds)
        elif old.id not in seen:
            gone.append(old)
        seen.add(old.id)
    by_question: dict[str, list[Case]] = defaultdict(list)
    for position in waiting.values():
        by_question[_question(new := after[position])].append(new)
    for old in gone:
        if renamed := by_question.get(_question(old)):
            yield from _edits(old, renamed.pop(0), binds)
        else:
            yield change("expectation", ((), old, UNSET), case=old.id)
    for added in by_question.values():
        for new in added:
            yield change("expectation", ((), UNSET, new), case=new.id, blocking=False)


def _question(case: Case) -> str:
    return id_from_input([case.input, case.events, case.turns, case.user])


def _edits(old: Case, new: Case, binds: Callable[[str], bool]) -> Iterator[Change]:
    if encode_sorted(old) == encode_sorted(new):
        return
    then = replace(old, tags=tuple(filter(binds, old.tags)))
    # Whatever the gate allows, `verify` needs every case to pass.
    demoted = {found.path[0] for found in demotions(then, new, needed_all=True)}
    for difference in differences(replace(old, graders=()), replace(new, graders=())):
        key = difference[0][0]
        blocking = key in demoted or key not in _NOT_GRADED
        yield change("expectation", difference, case=old.id, blocking=blocking)
    yield from grader_changes(old.graders, new.graders, old.id)
