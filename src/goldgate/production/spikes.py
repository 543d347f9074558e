"""Finds the playbooks and risk classes whose denials rose beyond chance in the last day."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from goldgate.core.text import format_names, pluralize, shorten
from goldgate.metrics.catalog import percent
from goldgate.production.denials import denial_kind
from goldgate.production.records import Alert, Requests
from goldgate.records.monitor import MonitorSettings, SpikeRule
from goldgate.records.tools import ToolSettings, risk_of
from goldgate.stats.exact import rise_p_value


@dataclass
class _Tally:
    requests: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # of the denials that count


def denial_spikes(
    last_day: Iterable[Requests],
    before: Iterable[Requests],
    rule: SpikeRule,
    settings: MonitorSettings,
    tools: dict[str, ToolSettings],
) -> list[Alert]:
    """Shares are compared, not counts, so a busy day is no spike. The plainest comes first."""
    risk = cache(lambda tool: risk_of(tool, tools))

    def by_pair(rows: Iterable[Requests]) -> dict[tuple[str, str], _Tally]:
        tallies: dict[tuple[str, str], _Tally] = defaultdict(_Tally)
        for row in rows:
            if not row.count:
                continue
            tally = tallies[row.playbook, risk(row.tool)]
            tally.requests += row.count
            if row.decision == "denied" and (
                rule.preferences or denial_kind(row.reason, settings) != "preference"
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
            alerts.append(_alert(*pair, now, then, p, rule.baseline_days))
    return sorted(alerts, key=lambda alert: alert.p_value or 0)


def _alert(playbook: str, risk: str, now: _Tally, then: _Tally, p: float, days: int) -> Alert:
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
