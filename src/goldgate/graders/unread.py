"""Finds the keys of `expected` that no grader's `field` names."""

import re
from functools import lru_cache

from goldgate.graders.grading import Grading
from goldgate.graders.step import Step
from goldgate.records.case import Case
from goldgate.records.text import some

UNREAD = "No grader reads these keys of `expected`"


class UnreadKeys:
    def __init__(self, grading: Grading) -> None:
        self._grading = grading
        self._fields = _fields_of(grading.steps_for(Case("")))

    def of(self, case: Case) -> tuple[str, ...]:
        fields = self._fields
        if fields is None or type(case.expected) is not dict or case.escalate:
            return ()
        unread = _unnamed(tuple(case.expected), fields)
        if not unread or case.reference:
            return ()
        own = _fields_of(self._grading.build(case.graders)) if case.graders else ()
        return () if own is None else _unnamed(unread, own)

    def warnings(self, unread: set[str]) -> list[str]:
        """One for the keys of all cases, or none."""
        if "root_cause" in (self._fields or ()):  # an imported incident keeps its fix for people
            unread = unread - {"fix"}
        if not unread:
            return []
        return [
            f"{UNREAD}, so a wrong value there passes: {some(sorted(unread))}. Add a grader with "
            "that `field`, or move the key to `metadata`."
        ]


def _fields_of(steps: list[Step]) -> tuple[str, ...] | None:
    """None if one of them may read it all."""
    readers = (step.grader for step in steps if not step.ignores_expected())
    fields = tuple(str(getattr(grader, "field", None) or "*") for grader in readers)
    return None if any(field.startswith(("*", "@")) for field in fields) else fields


@lru_cache(1024)  # cases are many, and their shapes few
def _unnamed(keys: tuple[str, ...], fields: tuple[str, ...]) -> tuple[str, ...]:
    named = "\n".join(fields)
    return tuple(key for key in keys if not re.search(rf"(?<![\w.]){re.escape(key)}(?!\w)", named))
