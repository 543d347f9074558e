"""Holds production against the suite's alert rules."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

from goldgate.core.text import format_names, pluralize, shorten
from goldgate.core.times import DAY
from goldgate.metrics.catalog import format_metric, percent
from goldgate.production.figures import classify_denial, compute_metrics, count_samples
from goldgate.production.records import Alert, RequestCount, Totals
from goldgate.production.store.traces import ProductionStore
from goldgate.records.settings import (
    AccuracyRule,
    FalseApprovalRule,
    FalsePositiveRule,
    MonitorSettings,
    NoDataRule,
    SecondsRule,
    SpikeRule,
)
from goldgate.records.tools import ToolSettings, resolve_risk
from goldgate.stats.exact import rise_p_value

R = TypeVar("R")
_LimitRule = AccuracyRule | FalsePositiveRule | SecondsRule | FalseApprovalRule

# What each figure is called, and what it counts.
_WORDS = {
    "accuracy": ("Accuracy", "reviewed trace"),
    "false_positive_rate": ("The false positive rate", "reviewed trace"),
    "mean_seconds": ("The mean time to answer", "timed trace"),
    "false_approval_rate": ("The share approved unchanged", "request"),
}


@dataclass
class _DenialTally:
    requests: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # of the denials that count


def find_alerts(
    production: ProductionStore,
    settings: MonitorSettings,
    tools: dict[str, ToolSettings],
    end: float,
) -> list[Alert]:
    """Return the alerts that fire at the time `end`."""
    rules = settings.alerts
    alerts: list[Alert] = []
    if silence := _enabled_rule(rules.no_data, NoDataRule):
        alerts += _check_silence(production, silence, end)
    limits: dict[str, _LimitRule | None] = {
        "accuracy": _enabled_rule(rules.accuracy, AccuracyRule),
        "false_positive_rate": _enabled_rule(rules.false_positive_rate, FalsePositiveRule),
        "mean_seconds": _enabled_rule(rules.mean_seconds, SecondsRule),
        "false_approval_rate": _enabled_rule(rules.false_approval_rate, FalseApprovalRule),
    }
    totals = cache(lambda days: production.totals(end - days * DAY, end))
    for name, limit in limits.items():
        if limit:
            alerts += _check_limit(name, limit, totals(limit.days))
    if spike := _enabled_rule(rules.denial_spike, SpikeRule):
        start = end - DAY
        before = production.requests(start - spike.baseline_days * DAY, start)
        alerts += find_denial_spikes(
            production.requests(start, end), before, spike, settings, tools
        )
    return alerts


def find_denial_spikes(
    last_day: Iterable[RequestCount],
    before: Iterable[RequestCount],
    rule: SpikeRule,
    settings: MonitorSettings,
    tools: dict[str, ToolSettings],
) -> list[Alert]:
    """Return the playbooks and risk classes whose denials rose beyond chance, the plainest first.

    Shares are compared, not counts, so a busy day is no spike.
    """
    risk = cache(lambda tool: resolve_risk(tool, tools))

    def by_pair(rows: Iterable[RequestCount]) -> dict[tuple[str, str], _DenialTally]:
        tallies: dict[tuple[str, str], _DenialTally] = defaultdict(_DenialTally)
        for row in rows:
            if not row.count:
                continue
            tally = tallies[row.playbook, risk(row.tool)]
            tally.requests += row.count
            if row.decision == "denied" and (
                rule.preferences or classify_denial(row.reason, settings) != "preference"
            ):
                tally.reasons[row.reason] += row.count
        return tallies

    recent, usual = by_pair(last_day), by_pair(before)
    pairs = sorted(recent.keys() & usual.keys())
    alerts = []
    for pair in pairs:
        now, then = recent[pair], usual[pair]
        p = rise_p_value(now.reasons.total(), now.requests, then.reasons.total(), then.requests)
        if p <= rule.level / len(pairs):  # Bonferroni's split
            alerts.append(_spike_alert(*pair, now, then, p, rule.baseline_days))
    return sorted(alerts, key=lambda alert: alert.p_value or 0)


def _enabled_rule(setting: R | bool, shape: type[R]) -> R | None:
    if isinstance(setting, bool):
        return shape() if setting else None
    return setting


def _check_limit(name: str, rule: _LimitRule, totals: Totals) -> Iterator[Alert]:
    value, size = compute_metrics(totals)[name], count_samples(totals)[name]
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


def _check_silence(production: ProductionStore, rule: NoDataRule, end: float) -> Iterator[Alert]:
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


def _spike_alert(
    playbook: str, risk: str, now: _DenialTally, then: _DenialTally, p: float, days: int
) -> Alert:
    denied = now.reasons.total()
    share, usual = denied / now.requests, then.reasons.total() / then.requests
    reasons = [f"{reason or 'no reason'} {times:,}" for reason, times in now.reasons.most_common()]
    where = f" of {shorten(playbook, 80)}" if playbook else ""
    message = (
        f"{denied:,} of {now.requests:,} {risk} requests{where} were denied in the last day "
        f"({percent(share)}), against {percent(usual)} in the {pluralize(days, 'day')} before. "
        f"Reasons: {format_names(reasons, 3)}."
    )
    return Alert("denial_spike", message, share, usual, now.requests, playbook or None, risk, p)
