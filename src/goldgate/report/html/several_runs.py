"""The values for pages about more than one run."""

from collections.abc import Sequence
from typing import Any

from goldgate.compare.output import AMOUNTS, HEADLINES, gap_in_words, written_change
from goldgate.compare.records import Comparison
from goldgate.records.results import Results, Selection
from goldgate.report.html.charts import Point
from goldgate.report.summary import headline

MOST_MOVED = 100
_TRENDS = ("accuracy", "false_positive_rate", "mean_seconds")
_TRENDS_IF_EVER_SEEN = ("escalation_rate", "error_rate", "mean_cost")
_TONES = {"pass": "good", "block": "bad", "inconclusive": "warn"}


def is_partial(results: Results) -> bool:
    stopped_early = bool(results.regression and results.regression.stopped_early)
    return results.selection != Selection() or stopped_early or not results.complete


def latest(results: Results) -> dict[str, str]:
    words, why = headline(results.verdict)
    why += ", on the golden cases alone" if results.selection.golden_only else ""
    return {"run": results.run, "words": words, "why": why, "tone": results.verdict.decision}


def trends(recent: Sequence[Results]) -> dict[str, list[Point]]:
    """`recent` is newest first. A run counts once, as it was last graded.

    One that the gate stopped early stays in: it is the regression that a chart should show.
    """
    regraded = {results.regraded_from for results in recent}
    whole = [
        results
        for results in reversed(recent)
        if results.suite == recent[0].suite and results.run not in regraded
        if results.complete and results.selection == Selection()
    ]
    if len(whole) < 2:
        return {}
    names = [name for name in _TRENDS if any(r.metrics.get(name) is not None for r in whole)]
    names += [name for name in _TRENDS_IF_EVER_SEEN if any(r.metrics.get(name) for r in whole)]
    return {name: [_point(results, name) for results in whole] for name in names}


def side_by_side(found: Comparison) -> dict[str, Any]:
    known = [name for name in AMOUNTS if {found.a.metrics[name], found.b.metrics[name]} != {None}]
    too_few = "in too few trials to rule out flakiness"
    return {
        "found": found,
        "headline": HEADLINES[found.finding][0],
        "in_words": gap_in_words(found),
        "changes": [(name, written_change(found, name)) for name in ("accuracy", *known, "trials")],
        "most": MOST_MOVED,
        "movements": [
            ("Broken", "worse in B", found.broken),
            ("Lost", f"worse in B, {too_few}", found.lost),
            ("Fixed", "better in B", found.fixed),
            ("Gained", f"better in B, {too_few}", found.gained),
            ("Flaky", "passing only some of the time", found.flaky),
        ],
    }


def _point(results: Results, name: str) -> Point:
    verdict = results.verdict
    tone = _TONES[verdict.decision] if verdict.gated else "plain"
    label = results.started[5:16].replace("T", " ")
    return Point(label, results.metrics.get(name), results.intervals.get(name), tone)
