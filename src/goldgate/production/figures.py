"""Metrics and their intervals, from the sums that the store keeps."""

import math

from goldgate.production.records import METRICS, Totals
from goldgate.records.results import Figures, Interval
from goldgate.stats.intervals import FEWEST_FOR_A_MEAN, student_t, wilson


def _fractions(totals: Totals) -> dict[str, tuple[float, int]]:
    # The queue shows every failure but few passes, so each review counts by how it was drawn.
    scale = totals.reviewed and totals.reviewed / (totals.reviewed + totals.extra_weight)
    return {
        "accuracy": (min(totals.correct * scale, totals.reviewed), totals.reviewed),
        "false_positive_rate": (min(totals.wrong * scale, totals.reviewed), totals.reviewed),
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
        elif size and name in ("accuracy", "false_positive_rate"):
            # Kish's effective size: uneven weights are worth fewer reviews than they number.
            worth = (size + totals.extra_weight) ** 2 / (size + totals.extra_weight_squared)
            intervals[name] = wilson(total / size, worth)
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
