"""Holds production against the suite's alert rules."""

import math
from collections.abc import Iterator
from functools import cache
from typing import TypeVar

from goldgate.core.text import pluralize
from goldgate.core.times import DAY
from goldgate.metrics.catalog import format_metric
from goldgate.production.figures import counts_of, metrics_of
from goldgate.production.records import Alert, Totals
from goldgate.production.spikes import denial_spikes
from goldgate.production.store.traces import Production
from goldgate.records.monitor import (
    AccuracyRule,
    FalseApprovalRule,
    FalsePositiveRule,
    MonitorSettings,
    NoDataRule,
    SecondsRule,
    SpikeRule,
)
from goldgate.records.tools import ToolSettings

R = TypeVar("R")
Limit = AccuracyRule | FalsePositiveRule | SecondsRule | FalseApprovalRule

# What each figure is called, and what it counts.
_WORDS = {
    "accuracy": ("Accuracy", "reviewed trace"),
    "false_positive_rate": ("The false positive rate", "reviewed trace"),
    "mean_seconds": ("The mean time to answer", "timed trace"),
    "false_approval_rate": ("The share approved unchanged", "request"),
}


def find_alerts(
    production: Production, settings: MonitorSettings, tools: dict[str, ToolSettings], end: float
) -> list[Alert]:
    rules = settings.alerts
    alerts: list[Alert] = []
    if silence := _rule(rules.no_data, NoDataRule):
        alerts += _no_data(production, silence, end)
    limits: dict[str, Limit | None] = {
        "accuracy": _rule(rules.accuracy, AccuracyRule),
        "false_positive_rate": _rule(rules.false_positive_rate, FalsePositiveRule),
        "mean_seconds": _rule(rules.mean_seconds, SecondsRule),
        "false_approval_rate": _rule(rules.false_approval_rate, FalseApprovalRule),
    }
    totals = cache(lambda days: production.totals(end - days * DAY, end))
    for name, limit in limits.items():
        if limit:
            alerts += _past_limit(name, limit, totals(limit.days))
    if spike := _rule(rules.denial_spike, SpikeRule):
        start = end - DAY
        before = production.requests(start - spike.baseline_days * DAY, start)
        alerts += denial_spikes(production.requests(start, end), before, spike, settings, tools)
    return alerts


def _rule(setting: R | bool, shape: type[R]) -> R | None:
    if isinstance(setting, bool):
        return shape() if setting else None
    return setting


def _past_limit(name: str, rule: Limit, totals: Totals) -> Iterator[Alert]:
    value, size = metrics_of(totals)[name], counts_of(totals)[name]
    if value is None or size < rule.min_count:
        return
    if isinstance(rule, AccuracyRule):
        limit, side, past = rule.min, "under", value < rule.min
    else:
        limit, side, past = rule.max, "over", value > rule.max
    if not past or math.isclose(value, limit, rel_tol=1e-12):  # a sum of floats may be a hair off
        return
    finer = next(
        (n for n in range(9) if format_metric(name, value, n) != format_metric(name, limit, n)), 9
    )
    subject, unit = _WORDS[name]
    message = (
        f"{subject} is {format_metric(name, value, finer)}, {side} "
        f"{format_metric(name, limit, finer)}, on {pluralize(size, unit)} in the last "
        f"{pluralize(rule.days, 'day')}."
    )
    if name == "false_approval_rate":
        message += " An approver who nearly always says yes stops reading."
    yield Alert(name, message, value, limit, size)


def _no_data(production: Production, rule: NoDataRule, end: float) -> Iterator[Alert]:
    sentences = []
    for noun, days, last in (
        ("trace", rule.trace_days, production.last_trace(end)),
        ("review", rule.review_days, production.last_review(end)),
    ):
        if days is None:
            continue
        if last is None:
            sentences.append(f"There is no {noun} yet.")
        elif end - last > days * DAY:
            sentences.append(f"No {noun} for {pluralize(int((end - last) // DAY), 'day')}.")
    if sentences:
        yield Alert("no_data", " ".join(sentences))
