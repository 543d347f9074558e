"""How a run differs from its baseline. The verdicts on that are among the gate's checks."""

from collections.abc import Iterator

from goldgate.core.text import format_names, pluralize, shorten
from goldgate.metrics.catalog import percent
from goldgate.records.results import Changes, Regression, Results, Shift

MOST_SHIFTS = 5
MOST_UNCONFIRMED = 3

# A label, and the lines under it. They hold users' text, not yet made safe.
Finding = tuple[str, list[str]]


def figures(results: Results) -> list[Finding]:
    if (regression := results.regression) is None:
        return []
    settled = any(
        check.name == "regression" and check.status != "inconclusive"
        for check in results.verdict.checks
    )
    calls = _calls(regression, settled=settled and results.complete)
    return _said(("accuracy", _accuracy(regression)), ("calls", calls))


def damage(results: Results) -> list[Finding]:
    """What got worse, whether or not it blocks."""
    if (regression := results.regression) is None:
        return []
    goldens = [f"{shorten(c, 60)} ({state})" for c, state in regression.failed_goldens.items()]
    return _said(
        ("failed goldens", _first_few(goldens)),
        ("broken", _shifts(regression.broken)),
        ("lower scores", _shifts(regression.score_drops)),
    )


def other_differences(results: Results) -> list[Finding]:
    fixed = _shifts(results.regression.fixed) if results.regression else []
    return _said(("fixed", fixed), *_changes(results.changes or Changes()))


def _said(*findings: Finding) -> list[Finding]:
    return [(label, lines) for label, lines in findings if lines]


def _accuracy(regression: Regression) -> list[str]:
    before, now = regression.baseline_accuracy, regression.accuracy
    if before is None or now is None:
        return []
    # An estimate for all the paired cases, so it can differ from the run's own accuracy.
    text = f"{percent(before)} before, an estimated {percent(now)} now"
    if regression.difference is not None:
        text += f": {_points(regression.difference)} points"
    if regression.interval:
        text += f" (likely {' to '.join(map(_points, regression.interval))})"
    return [text]


def _points(difference: float) -> str:
    points = round(difference * 100, 1)
    return f"{points:+.1f}" if points else "0"


def _calls(regression: Regression, *, settled: bool) -> list[str]:
    """Calls are only saved once they have answered what the larger test would have."""
    calls, fixed_size = regression.calls, regression.fixed_size_calls or 0
    if not calls:
        return []
    text = f"{calls:,}"
    if settled and fixed_size > calls:
        saved = percent(1 - calls / fixed_size, 0)
        text += f", where a test of fixed size takes {fixed_size:,} ({saved} saved)"
    return [text]


def _shifts(shifts: list[Shift]) -> list[str]:
    lines = [_shift(shift) for shift in sorted(shifts, key=lambda shift: not shift.confirmed)]
    confirmed = sum(shift.confirmed for shift in shifts)
    return _first_few(lines, min(MOST_SHIFTS, confirmed + MOST_UNCONFIRMED))


def _shift(shift: Shift) -> str:
    if shift.score is None:
        before = f"{round(shift.before * shift.baseline_trials):,} of {shift.baseline_trials:,}"
        moved = f"passed {before} before, {round(shift.after * shift.trials):,} of {shift.trials:,}"
    else:
        before, after = (f"{round(mean, 2):g}" for mean in (shift.before, shift.after))
        moved = f"{shorten(shift.score, 60)} {before} before, {after}"
    trials = "" if shift.score is None else f" over {pluralize(shift.trials, 'trial')}"
    doubt = "" if shift.confirmed else " (unconfirmed)"
    return f"{shorten(shift.case, 60)}: {moved} now{trials}{doubt}"


def _first_few(lines: list[str], most: int = MOST_SHIFTS) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"and {len(lines) - most:,} more, which --json lists"]


def _changes(changes: Changes) -> Iterator[Finding]:
    kinds = {"new": changes.new, "edited": changes.edited, "deleted": changes.deleted}
    return ((f"{kind} cases", [format_names(ids)]) for kind, ids in kinds.items() if ids)
