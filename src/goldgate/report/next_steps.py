"""The "What to fix next" part of a report."""

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.opportunities import MOST_CASES_A_GROUP, UNGRADED
from goldgate.records.results import Confusion
from goldgate.records.trial import ESCALATED, NO_ANSWER
from goldgate.report.layout import safe

MOST_CASES = 3


def group_headline(group: Confusion) -> str:
    return f"{_mistake(group)} ({pluralize(group.trials, 'trial')})"


def _mistake(group: Confusion) -> str:
    if group.answered == UNGRADED:
        return "Could not be graded"
    if group.expected is None:
        return "Crashed or timed out" if group.answered == NO_ANSWER else _objection(group)
    wanted = "an escalation" if group.expected == ESCALATED else safe(group.expected, 60)
    if group.answered == ESCALATED:
        return f"Expected {wanted}, but it escalated"
    if group.answered in (None, "", NO_ANSWER):
        return f"Expected {wanted}, but it gave no answer"
    return f"Expected {wanted}, answered {safe(group.answered or '', 60)}"


def _objection(group: Confusion) -> str:
    if group.code:
        return safe(group.code.replace("_", " "), 60).capitalize()
    return f"Failed the {safe(group.grader, 60)} check" if group.grader else "Did not pass"


def group_cases(group: Confusion) -> str:
    if len(group.cases) < MOST_CASES_A_GROUP:
        return format_names(group.cases, MOST_CASES)
    return f"{format_names(group.cases[:MOST_CASES])} and many more"  # cut, so no total
