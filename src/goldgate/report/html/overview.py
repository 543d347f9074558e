"""A run's findings, in the words that the terminal uses too."""

from collections.abc import Callable
from typing import Any

from goldgate.metrics.catalog import COUNTS, is_share, repeats_in
from goldgate.records.results import Results
from goldgate.report import against_baseline, summary, tool_use
from goldgate.report.figures import metric_rows, written_range, written_value
from goldgate.report.html.charts import meter
from goldgate.report.next_steps import SLOW_SECONDS, group_headline

MOST_SLICES = 100
_KEY_FIGURES = {
    "accuracy": "Accuracy",
    "false_positive_rate": "Wrong answers",
    "escalation_rate": "Escalated",
    "mean_seconds": "Mean time",
    "mean_cost": "Mean cost",
}


def overview(
    results: Results, case_link: Callable[[str], str | None], tag_link: Callable[[int], str]
) -> dict[str, Any]:
    """The values for overview.html. Links go by number, so that they hold no text of the user's."""
    words, why = summary.headline(results.verdict)
    found = results.improvement_opportunities
    slices = [(tag_link(n), tag, own) for n, (tag, own) in enumerate(results.slices.items())]
    slices = [row for row in slices if row[2].get("trials")]
    slices.sort(key=lambda row: row[2].get("accuracy") or 0)
    return {
        "results": results,
        "case_link": case_link,
        "verdict": words,
        "verdict_tone": results.verdict.decision,
        "why": why,
        "size": summary.size(results),
        "caveats": [*summary.caveats(results), *filter(None, [tool_use.luck(results)])],
        "key_figures": [
            (label, *_figure(results, name)[1:])
            for name, label in _KEY_FIGURES.items()
            if results.metrics.get(name) is not None
        ],
        "metrics": [(*row, _meter(results, row[0])) for row in _metrics(results)],
        "approvals": tool_use.approvals_in_words(results),
        "slices": slices[:MOST_SLICES],
        "more_slices": len(slices[MOST_SLICES:]),
        "classes": tool_use.class_rows(results),
        "tools": tool_use.tool_findings(results.tools) if results.tools else [],
        "baseline": [
            *against_baseline.figures(results),
            *against_baseline.damage(results),
            *against_baseline.other_differences(results),
        ],
        "failures": [(group_headline(group), group) for group in found.failures],
        # The regression gate reruns the cases that fail, so their counts are no fair ranking.
        "flaky": [] if results.regression else [c for c in found.least_reliable if c.passed],
        "slowest": [case for case in found.slowest if case.seconds >= SLOW_SECONDS],
    }


def _metrics(results: Results) -> list[tuple[str, str, str]]:
    repeated = [name for name in results.metrics if name not in COUNTS and repeats_in(name)]
    if results.regression or len(repeated) <= 2:
        repeated = []
    return [*metric_rows(results), *(_figure(results, name) for name in repeated)]


def _figure(results: Results, name: str) -> tuple[str, str, str]:
    value, interval = results.metrics[name], results.intervals.get(name)
    return name, written_value(name, value), written_range(name, interval)


def _meter(results: Results, name: str) -> str:
    return meter(results.metrics.get(name), results.intervals.get(name)) if is_share(name) else ""
