"""A suite's past runs, for the terminal."""

from collections.abc import Iterator

from goldgate.core.text import pluralize
from goldgate.metrics.catalog import format_metric, repeats_in
from goldgate.records.history import History, PastRun
from goldgate.report.figures import QUIET_AT_ZERO
from goldgate.report.layout import bold, dim, page_width, paragraph, safe, table

_IN_FIRST_TABLE = ("cases", "accuracy")
_LEGEND = {
    "partial": "only some cases ran",
    "unfinished": "trials are missing",
    "regraded": "an earlier run's answers, graded again",
    "superseded": "its answers were graded again later",
}
_GAP = 3


def history_lines(history: History) -> Iterator[str]:
    runs = history.runs
    older = f"; --last shows the {history.older_runs:,} older" if history.older_runs else ""
    yield f"{bold(safe(history.suite, 40))}  {pluralize(len(runs), 'run')}, newest first{older}"
    yield ""
    yield from _overview(runs)
    for names in _columns(runs):
        yield ""
        rows = [(run.run, *(_value(run, name) for name in names)) for run in runs]
        yield from table(
            ("Metrics", *(safe(name, 40) for name in names)), rows, "<" + ">" * len(names)
        )
    yield ""
    yield from _least_reliable(history)


def _overview(runs: list[PastRun]) -> Iterator[str]:
    rows = [
        (
            run.run,
            run.decision,
            _commit(run),
            *(_value(run, name) for name in _IN_FIRST_TABLE),
            ", ".join(_marks(run)),
        )
        for run in runs
    ]
    yield from table(("Runs", "decision", "commit", *_IN_FIRST_TABLE, ""), rows, "<<<>><")
    used = {mark for run in runs for mark in _marks(run)}
    legend = [f"{mark}: {meaning}" for mark, meaning in _LEGEND.items() if mark in used]
    if any(run.git_commit and run.git_dirty for run in runs):
        legend.append("*: with uncommitted changes")
    yield from (dim(f"  {line}") for line in legend)


def _commit(run: PastRun) -> str:
    if not run.git_commit:
        return "-"
    return safe(run.git_commit[:7]) + ("*" if run.git_dirty else "")


def _marks(run: PastRun) -> list[str]:
    applies = {
        "partial": run.partial,
        "unfinished": not run.complete and run.decision not in ("unfinished", "running"),
        "regraded": run.regraded_from and not run.superseded_by,
        "superseded": run.superseded_by,
    }
    return [mark for mark, holds in applies.items() if holds]


def _columns(runs: list[PastRun]) -> Iterator[list[str]]:
    """Yield the other metrics that say anything, in groups that each fit the page's width."""
    known = dict.fromkeys(
        name
        for run in runs
        for name, value in run.metrics.items()
        if value is not None and (value or name not in QUIET_AT_ZERO)
    )
    # Of pass^K and pass@K, only each run's largest K: the rest is in --json.
    largest = {max(repeats_in(name) or 0 for name in run.metrics) for run in runs} - {1}
    room = page_width() - len("  ") - max(len(run.run) for run in runs)
    names: list[str] = []
    used = 0
    for name in known:
        if name in _IN_FIRST_TABLE or repeats_in(name) not in (None, *largest):
            continue
        width = _GAP + max(len(name), *(len(_value(run, name)) for run in runs))
        if names and used + width > room:
            yield names
            names, used = [], 0
        names.append(name)
        used += width
    if names:
        yield names


def _value(run: PastRun, name: str) -> str:
    value = run.metrics.get(name)
    return "-" if value is None else format_metric(name, value)


def _least_reliable(history: History) -> Iterator[str]:
    if not history.least_reliable:
        yield "No graded trial of the present cases failed in these runs."
        return
    rows = [(safe(c.case, 30), f"{c.passed:,} of {c.trials:,}") for c in history.least_reliable]
    room = page_width() - 2 - 2 * _GAP - sum(max(12, *map(len, c)) for c in zip(*rows, strict=True))
    reasons = [safe(case.reason, max(12, room)) for case in history.least_reliable]
    head = ("Least reliable", "passed", "last failure")
    yield from table(head, [(*row, why) for row, why in zip(rows, reasons, strict=True)], "<><")
    note = "Each answer counts once. Ungraded trials, and those from before an edit, are left out."
    yield from map(dim, paragraph(note, "  "))
