"""Production's metrics, their intervals and its denials, from the sums that the store keeps."""

import math
from collections import Counter
from collections.abc import Iterable

from goldgate.production.records import METRICS, DenialReason, Denials, RequestCount, Totals
from goldgate.records.results import Figures, Interval
from goldgate.records.settings import DenialKind, MonitorSettings
from goldgate.stats.intervals import FEWEST_FOR_A_MEAN, student_t, wilson

_USUAL: dict[str, DenialKind] = {
    "wrong_amount": "defect",
    "wrong_recipient": "defect",
    "wrong_tone": "preference",
    "not_now": "preference",
}


def compute_metrics(totals: Totals) -> Figures:
    return {
        name: total / size if size and math.isfinite(total) else None
        for name, (total, size) in _fractions(totals).items()
    }


def count_samples(totals: Totals) -> dict[str, int]:
    """Return how many traces or requests each metric rests on."""
    return {name: size for name, (_, size) in _fractions(totals).items()}


def compute_intervals(totals: Totals) -> dict[str, Interval | None]:
    """Return each metric's 95% interval, or None where it is unknown."""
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


def subtract_figures(these: Figures, those: Figures) -> Figures:
    found: Figures = {}
    for name in METRICS:
        this, that = these.get(name), those.get(name)
        found[name] = None if this is None or that is None else this - that
    return found


def classify_denial(reason: str | None, settings: MonitorSettings | None) -> DenialKind:
    """Return what a reason for a denial says about the agent. The suite's reasons come first."""
    return (_USUAL | (settings.denials if settings else {})).get(reason or "", "unknown")


def tally_denials(requests: Iterable[RequestCount], settings: MonitorSettings) -> Denials:
    by_reason: Counter[str] = Counter()
    modified = 0
    for row in requests:
        if row.decision == "denied":
            by_reason[row.reason] += row.count
        elif row.decision == "modified":
            modified += row.count
    reasons = [
        DenialReason(reason or None, classify_denial(reason, settings), count)
        for reason, count in sorted(by_reason.items(), key=lambda item: (-item[1], item[0]))
        if count
    ]
    by_kind: Counter[DenialKind] = Counter()
    for entry in reasons:
        by_kind[entry.kind] += entry.count
    return Denials(by_kind["defect"], by_kind["preference"], by_kind["unknown"], modified, reasons)


def _fractions(totals: Totals) -> dict[str, tuple[float, int]]:
    """Return each metric's numerator and denominator."""
    # The queue shows every failure but few passes, so each review counts by how it was drawn.
    scale = totals.reviewed / (totals.reviewed + totals.extra_weight) if totals.reviewed else 0
    return {
        "accuracy": (min(totals.correct * scale, totals.reviewed), totals.reviewed),
        "false_positive_rate": (min(totals.wrong * scale, totals.reviewed), totals.reviewed),
        "mean_seconds": (totals.seconds, totals.timed),
        "escalation_rate": (totals.escalated, totals.traces),
        "false_approval_rate": (totals.approved, totals.requests),
        "mean_cost": (totals.cost, totals.costed),
    }


def _mean_interval(total: float, squares: float, size: int) -> Interval | None:
    """Return Student's interval, or None if the values do not show their spread."""
    if size < FEWEST_FOR_A_MEAN:
        return None
    mean = total / size
    scatter = squares - total * mean
    if not squares * 1e-9 < scatter < math.inf:  # less is what rounding leaves of equal values
        return None
    half = student_t(size - 1) * math.sqrt(scatter / (size - 1) / size)
    return max(0.0, mean - half), mean + half
