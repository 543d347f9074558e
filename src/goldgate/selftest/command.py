"""The `selftest` command, and its output for the terminal."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import suite_argument
from goldgate.core.text import format_names, pluralize
from goldgate.report.layout import bold, dim, paragraph, safe, table, verdict_word, warning_lines
from goldgate.selftest.records import FindingKind, MutantResult, SelfTest, SelfTestFinding
from goldgate.selftest.run import run_selftest
from goldgate.suite.config import SuiteConfig

_MOST_CASES = 10
_SECTIONS: dict[FindingKind, tuple[str, str]] = {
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


@subcommand()
@suite_argument
def command(suite_file: str, store: str | None) -> Output:
    """Check that the suite can fail, by grading agents that are known to be bad.

    It also finds cases whose own answer fails or is given away, and duplicates. Your agent and
    your live tools are never called. A weak suite exits with 1.
    """
    config = SuiteConfig.read(Path(suite_file))
    with running("Judges' replies so far are cached."):
        found = asyncio.run(run_selftest(config, store=store, announce=_announce))
    return Output(
        found, _format_selftest(found), "block" if found.decision == "weak" else found.decision
    )


def _announce(calls: int) -> None:
    if calls:
        click.echo(
            f"This makes at most {pluralize(calls, 'judge call')}, not counting retries.", err=True
        )


def _format_selftest(found: SelfTest) -> Iterator[str]:
    yield f"{bold(safe(found.suite))}  {dim('self-test on ' + pluralize(found.cases, 'case'))}"
    yield ""
    head = ["Stand-in", "caught", "right", "wrongly passed", "ungraded", "skipped", "gate"]
    yield from table(head, [_format_row(result) for result in found.stand_ins], "<>>>>><")
    if shipped := [result for result in found.stand_ins if result.ships]:
        yield from ("", bold("Weak: the gate would let these ship"))
        for result in shipped:
            yield from paragraph(safe(result.reason), f"  {result.name}  ")
        yield dim("  Fix the weak cases, raise a threshold, or make the cases that matter golden.")
    for kind in _SECTIONS:
        yield from _format_section(kind, [each for each in found.findings if each.kind == kind])
    yield ""
    yield from warning_lines(found.warnings)
    yield _format_verdict(found, [result.name for result in shipped])


def _format_row(result: MutantResult) -> list[str]:
    gate = {None: "-", "block": "blocks", "inconclusive": "inconclusive", "pass": "rightly passes"}
    figures = result.caught, result.passed_rightly, result.passed_wrongly, result.ungraded
    return [
        result.name,
        *(f"{figure:,}" for figure in (*figures, result.skipped)),
        "SHIPS" if result.ships else gate[result.gate],
    ]


def _format_section(kind: FindingKind, findings: list[SelfTestFinding]) -> Iterator[str]:
    by_case: dict[str, list[SelfTestFinding]] = defaultdict(list)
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
        text = f"{first.stand_in}: {first.reason}" if first.stand_in else first.reason
        if others:
            text += f" (also {', '.join(others)})"
        yield from paragraph(safe(text, 500), f"  {safe(name, 40)}  ")
    if rest := names[_MOST_CASES:]:
        yield from paragraph(
            safe(f"Also {format_names(rest, 20)}. --json lists them all.", 1500), "  "
        )
    yield dim(f"  {remedy}")


def _format_verdict(found: SelfTest, shipped: list[str]) -> str:
    if found.decision == "pass":
        return f"{verdict_word('PASS', 'pass')}  no wrong stand-in passes a case, or the gate"
    if found.decision == "inconclusive":
        text = "some stand-ins could not be graded"
        return f"{verdict_word('INCONCLUSIVE', 'inconclusive')}  {text}"
    parts = [pluralize(len(found.weak_cases), "weak case")] if found.weak_cases else []
    if shipped:
        parts.append(f"the gate would ship {', '.join(shipped)}")
    return f"{verdict_word('WEAK', 'block')}  {'; '.join(parts)}"
