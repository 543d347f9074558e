"""A run, for the terminal. Colour only repeats what the words say."""

from collections.abc import Iterator

import click

from goldgate.core.text import pluralize
from goldgate.records.results import Results, Verdict
from goldgate.report.against_baseline import baseline_lines
from goldgate.report.figures import metric_lines, repeat_lines, slice_lines
from goldgate.report.layout import (
    COLOURS,
    bold,
    dim,
    paragraph,
    safe,
    spaced,
    verdict_word,
    warning_lines,
)
from goldgate.report.next_steps import failure_lines, flaky_lines, time_lines
from goldgate.report.summary import caveats, headline, size
from goldgate.report.tool_use import approval_lines, class_lines, luck_lines, tool_lines

_MARKS = {"pass": "pass", "block": "BLOCK", "inconclusive": "UNSURE"}
MOST_WARNINGS = 10
MOST_FAILURES = 5
MOST_FAILURES_WITH_BASELINE = 2  # what changed matters more there than what is wrong


def run_lines(results: Results) -> Iterator[str]:
    found = results.improvement_opportunities
    return spaced(
        _heading(results),
        [*metric_lines(results), *approval_lines(results)],
        repeat_lines(results),
        slice_lines(results),
        class_lines(results),
        tool_lines(results),
        luck_lines(results),
        baseline_lines(results),
        _checks(results.verdict),
        _verdict(results),
        _warnings(results.warnings),
        failure_lines(found, MOST_FAILURES_WITH_BASELINE if results.regression else MOST_FAILURES),
        # The regression gate reruns the cases that fail, so their counts are no fair ranking.
        () if results.regression else flaky_lines(found.least_reliable),
        time_lines(found.slowest, found.time_to_resolve),
    )


def _heading(results: Results) -> Iterator[str]:
    source = f", regraded from {safe(results.regraded_from)}" if results.regraded_from else ""
    yield f"{bold(safe(results.suite, 60))}  {dim(f'run {safe(results.run)}{source}')}"
    yield from paragraph(size(results))


def _checks(verdict: Verdict) -> Iterator[str]:
    if not verdict.checks:
        return
    yield bold("Gate" if verdict.gated else "Checks")
    names = [safe(check.name, 60) for check in verdict.checks]
    name_width = min(32, max(map(len, names)))
    mark_width = max(len(_MARKS[check.status]) for check in verdict.checks)
    for name, check in zip(names, verdict.checks, strict=True):
        mark = click.style(_MARKS[check.status].ljust(mark_width), fg=COLOURS[check.status])
        yield from paragraph(safe(check.reason, 1000), f"  {mark}  {name:<{name_width}}  ")


def _verdict(results: Results) -> Iterator[str]:
    words, why = headline(results.verdict)
    lead = verdict_word(words, results.verdict.decision)
    yield from paragraph(safe(why), f"{lead}  ")
    for caveat in caveats(results):
        yield from paragraph(safe(caveat))


def _warnings(warnings: list[str]) -> Iterator[str]:
    yield from warning_lines(warnings[:MOST_WARNINGS])
    if hidden := warnings[MOST_WARNINGS:]:
        yield dim(f"and {pluralize(len(hidden), 'more warning')}, which --json lists")
