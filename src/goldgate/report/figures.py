"""A run's metrics and slices, as tables."""

from collections.abc import Iterator

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.catalog import (
    COUNTS,
    JUDGE_TOTALS,
    LABEL_METRICS,
    class_metric,
    format_metric,
    is_share,
    percent,
    repeats_in,
)
from goldgate.records.results import Interval, Results
from goldgate.report.layout import dim, paragraph, safe, table

MOST_SLICES = 12
MOST_K_SHOWN = 5
RANGE = "likely range"
QUIET_AT_ZERO = ("abstain_rate", "error_rate", "ungraded_rate", "escalation_rate")


def metric_rows(results: Results) -> list[tuple[str, str, str]]:
    """The name, value and likely range of each metric that has something to say."""
    return [
        (
            _title(name, results),
            written_value(name, value),
            written_range(name, results.intervals.get(name)),
        )
        for name, value in results.metrics.items()
        if value is not None or name in JUDGE_TOTALS or "." in name  # graders ran, so say so
        if name not in COUNTS and not repeats_in(name)
        if not _is_of_a_risk_class(name, results)  # those have a table of their own
        if value or name not in QUIET_AT_ZERO
    ]


def _title(name: str, results: Results) -> str:
    """Graders name their own scores, and these rows go into Markdown tables too."""
    if name in LABEL_METRICS and results.label_fields:
        name = f"{name} of {format_names(results.label_fields)}"
    return safe(name, 60).replace("|", "/").replace("`", "'")


def _is_of_a_risk_class(name: str, results: Results) -> bool:
    """A grader's score may have such a name too, as in python.recall."""
    parts = class_metric(name)
    return parts is not None and f"{parts[0]}.trigger_recall" in results.metrics


def metric_lines(results: Results) -> Iterator[str]:
    if rows := metric_rows(results):
        yield from table(("Metrics", "value", RANGE), rows, "<><")
        yield from map(dim, paragraph(_range_in_words(results), "  "))


def repeat_lines(results: Results) -> Iterator[str]:
    listed = [k for name in results.metrics if name[:5] == "pass^" and (k := repeats_in(name))]
    if len(listed) < 2 or results.regression:  # there the gate chose the repeats, not the user
        return
    rows = []
    for k in sorted({*listed[:MOST_K_SHOWN], listed[-1]}):
        row = [f"K = {k}"]
        for name in (f"pass^{k}", f"pass@{k}"):
            row += [
                written_value(name, results.metrics[name]),
                written_range(name, results.intervals.get(name)),
            ]
        rows.append(row)
    head = ("Repeats", "all pass (pass^K)", RANGE, "any passes (pass@K)", RANGE)
    yield from table(head, rows, "<><><")


def slice_lines(results: Results) -> Iterator[str]:
    slices = {tag: own for tag, own in results.slices.items() if own.get("trials")}
    if not slices:
        return
    tags = list(slices)
    if len(tags) > MOST_SLICES:
        gated = {check.name.rpartition(".")[0] for check in results.verdict.checks}
        tags.sort(key=lambda tag: (tag not in gated, slices[tag]["accuracy"]))
    rows = [
        (
            safe(tag, 36),
            written_value("cases", slices[tag]["cases"]),
            written_value("accuracy", slices[tag]["accuracy"]),
            written_range("accuracy", results.slice_intervals.get(tag, {}).get("accuracy")),
        )
        for tag in tags[:MOST_SLICES]
    ]
    yield from table(("Slices", "cases", "accuracy", RANGE), rows, "<>><")
    if hidden := tags[MOST_SLICES:]:
        yield dim(f"  and {pluralize(len(hidden), 'more tag')}, which --json lists")


def written_value(name: str, value: float | None) -> str:
    return "unknown" if value is None else format_metric(name, value)


def written_range(name: str, interval: Interval | None) -> str:
    if interval is None:
        return ""
    if not is_share(name):
        return " to ".join(format_metric(name, end) for end in interval)
    decimals = 0 if interval[1] - interval[0] >= 0.05 else 1
    return " to ".join(percent(end, decimals) for end in interval)


def _range_in_words(results: Results) -> str:
    cases, trials = (int(results.metrics[name] or 0) for name in COUNTS)
    score = f"{results.outcomes.get('pass', 0):,} of {trials:,}"
    if trials > cases:
        score = (
            f"{written_value('accuracy', results.metrics['accuracy'])} over "
            f"{pluralize(cases, 'case')}"
        )
    spread = written_range("accuracy", results.intervals.get("accuracy"))
    return f"{score} means roughly {spread} on similar cases (95% confidence)."
