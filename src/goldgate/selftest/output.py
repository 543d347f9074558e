"""The self-test, for the terminal."""

from collections import defaultdict
from collections.abc import Iterator

from goldgate.core.text import format_names, pluralize
from goldgate.report.layout import bold, dim, paragraph, safe, table, verdict_word, warning_lines
from goldgate.selftest.records import Finding, Kind, SelfTest, StandInResult

_MOST_CASES = 10
_SECTIONS: dict[Kind, tuple[str, str]] = {
    "wrong_pass": (
        "Weak: a wrong stand-in passes",
        "Add or tighten a grader, or say in `expected` or `actions` what is right.",
    ),
    "expected_fails": ("Weak: its own expected answer fails", "Correct the case or the grader."),
    "expected_unread": ("Weak: what the case expects is not graded", "Add a grader that reads it."),
    "conflict": ("Weak: one input, different answers", "Decide which is right."),
    "ungraded": ("Ungraded", "Put the grader, tool or sandbox right, and try again."),
    "given_away": (
        "Note: the input gives the answer away",
        "Reword it, or tag the case answer_in_input if that is the task.",
    ),
    "duplicate": ("Note: duplicates", "They count twice in every figure."),
    "not_checked": ("Note: expected answer not checked", "Only a real run shows that it can pass."),
}


def selftest_lines(found: SelfTest) -> Iterator[str]:
    yield f"{bold(safe(found.suite))}  {dim('self-test on ' + pluralize(found.cases, 'case'))}"
    yield ""
    head = ["Stand-in", "caught", "right", "wrongly passed", "ungraded", "skipped", "gate"]
    yield from table(head, [_row(result) for result in found.stand_ins], "<>>>>><")
    if shipped := [result for result in found.stand_ins if result.ships]:
        yield from ("", bold("Weak: the gate would let these ship"))
        for result in shipped:
            yield from paragraph(safe(result.reason), f"  {result.name}  ")
        yield dim("  Fix the weak cases, raise a threshold, or make the cases that matter golden.")
    for kind in _SECTIONS:
        yield from _section(kind, [each for each in found.findings if each.kind == kind])
    yield ""
    yield from warning_lines(found.warnings)
    yield _verdict(found, [result.name for result in shipped])


def _row(result: StandInResult) -> list[str]:
    gate = {None: "-", "block": "blocks", "inconclusive": "inconclusive", "pass": "rightly passes"}
    figures = result.caught, result.passed_rightly, result.passed_wrongly, result.ungraded
    return [
        result.name,
        *(f"{figure:,}" for figure in (*figures, result.skipped)),
        "SHIPS" if result.ships else gate[result.gate],
    ]


def _section(kind: Kind, findings: list[Finding]) -> Iterator[str]:
    by_case: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_case[finding.case].append(finding)
    if not by_case:
        return
    title, remedy = _SECTIONS[kind]
    yield from ("", f"{bold(title)}  {dim(pluralize(len(by_case), 'case'))}")
    names = list(by_case)
    for name in names[:_MOST_CASES]:
        first = next((each for each in by_case[name] if each.stand_in), by_case[name][0])
        others = [each.stand_in for each in by_case[name] if each.stand_in and each is not first]
        told = f"{first.stand_in}: {first.reason}" if first.stand_in else first.reason
        told += f" (also {', '.join(others)})" if others else ""
        yield from paragraph(safe(told, 500), f"  {safe(name, 40)}  ")
    if rest := names[_MOST_CASES:]:
        yield from paragraph(
            safe(f"Also {format_names(rest, 20)}. --json lists them all.", 1500), "  "
        )
    yield dim(f"  {remedy}")


def _verdict(found: SelfTest, shipped: list[str]) -> str:
    if found.decision == "pass":
        return f"{verdict_word('PASS', 'pass')}  no wrong stand-in passes a case, or the gate"
    if found.decision == "inconclusive":
        told = "some stand-ins could not be graded"
        return f"{verdict_word('INCONCLUSIVE', 'inconclusive')}  {told}"
    parts = [pluralize(len(found.weak_cases), "weak case")] if found.weak_cases else []
    parts += [f"the gate would ship {', '.join(shipped)}"] if shipped else []
    return f"{verdict_word('WEAK', 'block')}  {'; '.join(parts)}"
