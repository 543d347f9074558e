"""Finds the cases of a baseline that were graded before the rules for answers changed.

The hashes of those graders are as they were, since most answers are graded as before.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from goldgate.core.values import as_text, to_data
from goldgate.graders.answer import iter_texts
from goldgate.graders.grading import Grading
from goldgate.records.baseline import Baseline
from goldgate.records.case import MATCHER_SIGN, Case

_TEXT_GRADERS = ("equals", "one_of", "same_items", "regex", "contains")
_MATCHER = re.compile(rf'"{re.escape(MATCHER_SIGN)}(?:(number)|contains)"|("normalize":true)')


class OutdatedCases(NamedTuple):
    too_low: list[str]  # a right answer may have failed, which would hide a regression
    too_high: list[str]  # a wrong answer may have passed, which would look like a regression


def find_outdated_cases(
    baseline: Baseline, cases: Sequence[Case], grading: Grading
) -> OutdatedCases:
    """Return the cases whose figures in an older baseline may be wrong by today's rules."""
    outdated = OutdatedCases([], [])
    for case in cases:
        if then := baseline.cases.get(case.id):
            changes = set(_iter_changes(case, grading))
            if "looser" in changes and then.passed < then.trials:
                outdated.too_low.append(case.id)
            elif "stricter" in changes and then.passed:
                outdated.too_high.append(case.id)
    return outdated


def _iter_changes(case: Case, grading: Grading) -> Iterator[str]:
    """Yield each way in which the grading of this case has changed."""
    with_matchers = [to_data(case.actions)]
    for bound in grading.applicable_graders(case):
        rule = getattr(bound.grader, "normalize", False)
        if bound.kind == "number" or (bound.kind in _TEXT_GRADERS and rule is True):
            yield from ("looser", "stricter")
        elif bound.kind in _TEXT_GRADERS and not rule:
            expected = case.expected if bound.needs else bound.describe()
            if _has_other_spellings(expected, numbers=bound.kind == "contains"):
                yield "looser"
            if bound.kind == "contains":
                yield "stricter"
        else:
            with_matchers.append(bound.describe())
    for number, normalize in _MATCHER.findall(as_text(with_matchers)):
        yield from ("looser", "stricter") if number or normalize else ("stricter",)


def _has_other_spellings(expected: Any, *, numbers: bool) -> bool:
    signs = r"[^\0-\x7f]|\w'" + (r"|\d" if numbers else "")
    return any(re.search(signs, text) for text in iter_texts(expected))
