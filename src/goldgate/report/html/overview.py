"""The values with which overview.html draws a run's blocks."""

from collections.abc import Callable
from typing import Any

from goldgate.records.results import Results
from goldgate.report.blocks import PAGE, lay_out
from goldgate.report.figures import written_range, written_value
from goldgate.report.next_steps import group_headline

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
    """Return the template's values. Links go by number, so that they hold no text of the user's."""
    tag_links = {tag: tag_link(number) for number, tag in enumerate(results.slices)}
    return {
        "results": results,
        "blocks": [(type(block).__name__, block) for block in lay_out(results, PAGE)],
        "links": {"case": case_link, "tag": tag_links.get},
        "group_headline": group_headline,
        "key_figures": [
            (label, written_value(name, value), written_range(name, results.intervals.get(name)))
            for name, label in _KEY_FIGURES.items()
            if (value := results.metrics.get(name)) is not None
        ],
    }
