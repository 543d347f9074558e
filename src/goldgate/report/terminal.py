"""Reports for the terminal. Colour only repeats what the words say."""

from collections.abc import Iterable, Iterator

import click

from goldgate.metrics.catalog import percent
from goldgate.metrics.coverage import Coverage
from goldgate.records.results import Results, Verdict
from goldgate.records.text import count, some
from goldgate.report.against_baseline import baseline_lines
from goldgate.report.figures import MOST_SLICES, metric_lines, repeat_lines, slice_lines
from goldgate.report.layout import bold, dim, paragraph, safe, table
from goldgate.report.next_steps import failure_lines, flaky_lines, time_lines
from goldgate.report.summary import NOT_GATED, caveats, headline, size
from goldgate.report.tool_use import approval_lines, class_lines, luck_lines, tool_lines

_COLOURS = {"pass": "green", "block": "red", "inconclusive": "yellow"}
_MARKS = {"pass": "pass", "block": "BLOCK", "inconclusive": "UNSURE"}
MOST_WARNINGS = 10
MOST_FAILURES = 5
MOST_FAILURES_WITH_BASELINE = 2  # what changed matters more there than what is wrong


def run_lines(results: Results) -> Iterator[str]:
    found = results.improvement_opportunities
    return _spaced(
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


def _spaced(*sections: Iterable[str]) -> Iterator[str]:
    """One blank line between the sections that have anything to say."""
    for number, lines in enumerate(filter(None, map(list, sections))):
        if number:
            yield ""
        yield from lines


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
        mark = click.style(_MARKS[check.status].ljust(mark_width), fg=_COLOURS[check.status])
        yield from paragraph(safe(check.reason, 1000), f"  {mark}  {name:<{name_width}}  ")


def _verdict(results: Results) -> Iterator[str]:
    verdict = results.verdict
    words, why = headline(verdict)
    colour = None if words == NOT_GATED else _COLOURS[verdict.decision]
    yield from paragraph(safe(why), f"{click.style(words, fg=colour, bold=True)}  ")
    for caveat in caveats(results):
        yield from paragraph(safe(caveat))


def _warnings(warnings: list[str]) -> Iterator[str]:
    for warning in warnings[:MOST_WARNINGS]:
        yield from paragraph(safe(warning, 1000), click.style("Warning: ", fg="yellow"))
    if hidden := warnings[MOST_WARNINGS:]:
        yield dim(f"and {count(len(hidden), 'more warning')}, which --json lists")


def coverage_lines(coverage: Coverage) -> Iterator[str]:
    heading = f"{count(coverage.cases, 'case')}, {coverage.golden:,} golden"
    return _spaced([heading], _mix(coverage), _advice(coverage))


def _mix(coverage: Coverage) -> Iterator[str]:
    shown = MOST_SLICES + sum(row.target is not None for row in coverage.tags.values())
    rows = [
        (
            safe(tag, 40),
            f"{row.cases:,}",
            *("" if share is None else percent(share) for share in (row.share, row.target)),
            f"{row.add:,}" if row.add else "",
        )
        for tag, row in list(coverage.tags.items())[:shown]
    ]
    yield from table(("Tags", "cases", "share", "target", "to add"), rows, "<>>>>")
    if len(coverage.tags) > shown:
        yield dim(f"  and {count(len(coverage.tags) - shown, 'more tag')}, which --json lists")


def _advice(coverage: Coverage) -> Iterator[str]:
    lacking = [count(row.add, f"{tag} case") for tag, row in coverage.tags.items() if row.add]
    if lacking:
        yield from paragraph(safe(f"Missing: add {', '.join(lacking)}.", 1000))
    elif coverage.untagged:
        yield "No kind of case is missing."
    else:
        yield "The mix meets its target."
    if untagged := coverage.untagged:
        have = f"{count(len(untagged), 'case')} {'has' if len(untagged) == 1 else 'have'}"
        yield from paragraph(safe(f"{have} none of the target's tags: {some(untagged)}."))
        yield "Tagging those may change what is missing."
