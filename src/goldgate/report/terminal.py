"""Reports for the terminal. Colour only repeats what the words say."""

from collections.abc import Iterable, Iterator

import click

from goldgate.metrics.catalog import duration, percent
from goldgate.metrics.coverage import Coverage
from goldgate.records.results import Results, Selection, Verdict
from goldgate.records.text import count, some
from goldgate.report.figures import MOST_SLICES, metric_lines, repeat_lines, slice_lines
from goldgate.report.layout import bold, dim, outcome_counts, paragraph, safe, table
from goldgate.report.next_steps import failure_lines, flaky_lines, time_lines

_COLOURS = {"pass": "green", "block": "red", "inconclusive": "yellow"}
_MARKS = {"pass": "pass", "block": "BLOCK", "inconclusive": "UNSURE"}
_HEADLINES = {"pass": "DEPLOY ALLOWED", "block": "DEPLOY BLOCKED", "inconclusive": "INCONCLUSIVE"}
MOST_WARNINGS = 10


def run_lines(results: Results) -> Iterator[str]:
    found = results.improvement_opportunities
    return _spaced(
        _heading(results),
        metric_lines(results),
        repeat_lines(results),
        slice_lines(results),
        _checks(results.verdict),
        _verdict(results),
        _warnings(results.warnings),
        failure_lines(found),
        flaky_lines(found.least_reliable),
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
    cases, trials = (int(results.metrics.get(name) or 0) for name in ("cases", "trials"))
    size = count(cases, "case") + (f", {count(trials, 'trial')}" if trials != cases else "")
    took = "" if results.seconds is None else f" in {duration(results.seconds)}"
    yield from paragraph(f"{size}{took}: {outcome_counts(results.outcomes)}")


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
    deciding = list(dict.fromkeys(c.name for c in verdict.checks if c.status == verdict.decision))
    headline = click.style(_HEADLINES[verdict.decision], fg=_COLOURS[verdict.decision], bold=True)
    if verdict.decision == "block":
        why = f"by {some(deciding)}"
    elif verdict.decision == "inconclusive":
        why = f"not a pass; unsettled: {some(deciding)}"
    elif verdict.gated:
        why = "every check passed"
    else:
        headline, why = bold("NOT GATED"), "measured only, with no verdict on deploying"
    yield from paragraph(safe(why), f"{headline}  ")
    if part := _part(results.selection):
        yield from paragraph(safe(f"Only part of the suite ran: {part}."))
    if not results.complete:
        yield "This run is unfinished. Finish it with: goldgate run --resume"


def _part(selection: Selection) -> str:
    parts = ["golden cases"] if selection.golden_only else []
    for noun, chosen in (("case", selection.ids), ("tag", selection.tags)):
        if chosen:
            parts.append(f"{noun}{'s' if len(chosen) > 1 else ''} {some(chosen)}")
    return "; ".join(parts)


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
