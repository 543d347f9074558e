"""Holds metrics against their limits."""

import math
from collections.abc import Iterator

from goldgate.gate.scope import Scope
from goldgate.metrics.catalog import format_metric
from goldgate.records.results import Check, Decision
from goldgate.records.settings import Thresholds


def threshold_checks(limits: Thresholds, scope: Scope, prefix: str = "") -> Iterator[Check]:
    for side, bounds in (("minimum", limits.min), ("maximum", limits.max)):
        for name, bound in bounds.items():
            yield Check(prefix + name, *_judge(scope, name, side, bound))


def _holds(value: float, side: str, bound: float) -> bool:
    """Inclusive, and not undone by the rounding of floats."""
    within = value >= bound if side == "minimum" else value <= bound
    return within or math.isclose(value, bound, rel_tol=1e-9)


def _judge(scope: Scope, name: str, side: str, bound: float) -> tuple[Decision, str]:
    possible = scope.possible_values(name)
    values = [value for value in possible if value is not None]
    limit = f"the {side} of {format_metric(name, bound, finer=6)}"
    if not values:
        return "inconclusive", f"unknown, since {scope.why_unknown(name)}"
    ungraded = scope.doubt(name)
    if len(values) < len(possible):
        return "inconclusive", f"unknown, since it rests on {ungraded}"
    low, high = (_told_apart(name, value, bound) for value in (min(values), max(values)))
    held = {_holds(value, side, bound) for value in values}
    if len(held) > 1:
        return "inconclusive", f"{low} to {high} depending on {ungraded}, against {limit}"
    figure, aside = (low, "") if low == high else (f"{low} to {high}", f", even with {ungraded}")
    aside += scope.basis(name)
    if held.pop():
        return "pass", f"{figure} {'meets' if side == 'minimum' else 'is within'} {limit}{aside}"
    return "block", f"{figure} is {'below' if side == 'minimum' else 'above'} {limit}{aside}"


def _told_apart(name: str, value: float, bound: float) -> str:
    """With enough digits that a near miss never reads "80% is below 80%"."""
    if not math.isclose(value, bound, rel_tol=1e-9):
        for finer in range(9):
            if format_metric(name, value, finer) != format_metric(name, bound, finer):
                return format_metric(name, value, finer)
    return format_metric(name, value, 0 if value != bound else 6)
