"""Metrics and their intervals, from the sums that the store keeps."""

import math

from goldgate.records.monitor import METRICS
from goldgate.records.production import Totals
from goldgate.records.results import Figures, Interval
from goldgate.stats.intervals import FEWEST_FOR_A_MEAN, student_t, wilson


def _fractions(totals: Totals) -> dict[str, tuple[float, int]]:
    return {
        "accuracy": (totals.correct, totals.reviewed),
        "false_positive_rate": (totals.wrong, totals.reviewed),
        "mean_seconds": (totals.seconds, totals.timed),
        "escalation_rate": (totals.escalated, totals.traces),
        "false_approval_rate": (totals.approved, totals.requests),
        "mean_cost": (totals.cost, totals.costed),
    }


def metrics_of(totals: Totals) -> Figures:
    return {
        name: total / size if size and math.isfinite(total) else None
        for name, (total, size) in _fractions(totals).items()
    }


def counts_of(totals: Totals) -> dict[str, int]:
    return {name: size for name, (_, size) in _fractions(totals).items()}


def intervals_of(totals: Totals) -> dict[str, Interval | None]:
    squares = {"mean_seconds": totals.seconds_squared, "mean_cost": totals.cost_squared}
    intervals: dict[str, Interval | None] = {}
    for name, (total, size) in _fractions(totals).items():
        if name in squares:
            intervals[name] = _mean_interval(total, squares[name], size)
        else:
            intervals[name] = wilson(total / size, size) if size else None
    return intervals


def differences(these: Figures, those: Figures) -> Figures:
    found: Figures = {}
    for name in METRICS:
        this, that = these.get(name), those.get(name)
        found[name] = None if this is None or that is None else this - that
    return found


def _mean_interval(total: float, squares: float, size: int) -> Interval | None:
    """Student's. None when the values do not show their spread."""
    if size < FEWEST_FOR_A_MEAN:
        return None
    mean = total / size
    scatter = squares - total * mean
    if not squares * 1e-9 < scatter < math.inf:  # less is what rounding leaves of equal values
        return None
    half = student_t(size - 1) * math.sqrt(scatter / (size - 1) / size)
    return max(0.0, mean - half), mean + half
