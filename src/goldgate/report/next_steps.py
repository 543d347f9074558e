"""The "What to fix next" part of a report."""

from collections.abc import Iterator

from goldgate.core.text import format_names, pluralize, printable
from goldgate.metrics.catalog import duration
from goldgate.metrics.opportunities import MOST_CASES_A_GROUP, UNGRADED
from goldgate.records.results import Confusion, HumanTime, Opportunities, Slow, Unreliable
from goldgate.records.trial import ESCALATED, NO_ANSWER
from goldgate.report.layout import bold, dim, paragraph, safe, table

MOST_CASES = 3
# Below this, which case was slowest is noise.
SLOW_SECONDS = 0.05


def failure_lines(found: Opportunities, most: int) -> Iterator[str]:
    if not found.failures:
        return
    yield bold("What to fix next")
    shown = [
        group
        for place, group in enumerate(found.failures)
        if place < most or group.answered == UNGRADED
    ]
    for number, group in enumerate(shown, 1):
        yield from paragraph(group_headline(group), f"  {number}. ")
        yield from paragraph(safe(group_cases(group)), dim("     cases  "))
        yield from paragraph(safe(group.reason, 300), dim("     why    "))
        yield dim("     rerun  ") + printable(group.rerun)
    if len(found.failures) > len(shown):
        yield dim("  There are more kinds of failure; --json lists every trial.")


def group_headline(group: Confusion) -> str:
    return f"{_mistake(group)} ({pluralize(group.trials, 'trial')})"


def _mistake(group: Confusion) -> str:
    if group.answered == UNGRADED:
        return "Could not be graded"
    if group.expected is None:
        return "Crashed or timed out" if group.answered == NO_ANSWER else _objection(group.reason)
    wanted = "an escalation" if group.expected == ESCALATED else safe(group.expected, 60)
    if group.answered == ESCALATED:
        return f"Expected {wanted}, but it escalated"
    if group.answered in (None, "", NO_ANSWER):
        return f"Expected {wanted}, but it gave no answer"
    return f"Expected {wanted}, answered {safe(group.answered or '', 60)}"


def _objection(reason: str) -> str:
    """A reason starts with its grader, and that of `actions` goes on with the kind of fault."""
    grader, colon, rest = reason.partition(": ")
    kind, colon_after_kind, _ = rest.partition(": ")
    if grader == "actions" and colon_after_kind:
        return safe(kind, 60).capitalize()
    return f"Failed the {safe(grader, 60)} check" if colon and " " not in grader else "Did not pass"


def group_cases(group: Confusion) -> str:
    if len(group.cases) < MOST_CASES_A_GROUP:
        return format_names(group.cases, MOST_CASES)
    return f"{format_names(group.cases[:MOST_CASES])} and many more"  # cut, so no total


def flaky_lines(unreliable: list[Unreliable]) -> Iterator[str]:
    """Cases that never pass are already among the failures."""
    flaky = [case for case in unreliable if case.passed][:MOST_CASES]
    rows = [(safe(c.case, 30), f"{c.passed:,} of {c.trials:,}", printable(c.rerun)) for c in flaky]
    if rows:
        yield from table(("Least reliable", "passed", "rerun"), rows, "<><")


def time_lines(slowest: list[Slow], resolve: HumanTime | None) -> Iterator[str]:
    slow = [case for case in slowest[:MOST_CASES] if case.seconds >= SLOW_SECONDS]
    if slow:
        rows = [
            (safe(c.case, 40), duration(c.seconds), _persons_time(c.human_seconds)) for c in slow
        ]
        person = "person" if any(row[2] for row in rows) else ""
        yield from table(("Slowest", "agent", person), rows, "<>>")
    if resolve:
        if slow:
            yield ""
        text = (
            f"the agent takes {duration(resolve.agent_seconds)} where a person took "
            f"{duration(resolve.human_seconds)} (mean of {pluralize(resolve.cases, 'case')})"
        )
        yield from paragraph(text, bold("Time to resolve: "))


def _persons_time(seconds: float | None) -> str:
    return "" if seconds is None else duration(seconds)
