"""What approvers refused: why, how often, and what their preferences have in common."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

from goldgate.core.text import preview
from goldgate.production.records import (
    DenialRate,
    DenialReason,
    Denials,
    ObservedTrace,
    Preference,
    RequestCount,
    Signals,
)
from goldgate.production.store.observed import BETWEEN_REASONS
from goldgate.production.store.traces import ProductionStore
from goldgate.records.settings import DenialKind, MonitorSettings
from goldgate.records.tools import ToolSettings, resolve_risk
from goldgate.records.trace import Action, Approval, Trace

TRACES_READ = 1000  # the newest with a preference, and as many to compare them with
_MOST_ROWS = 5  # of each of playbooks, tenants and arguments

_USUAL: dict[str, DenialKind] = {
    "wrong_amount": "defect",
    "wrong_recipient": "defect",
    "wrong_tone": "preference",
    "not_now": "preference",
}

_Feature = tuple[Literal["playbook", "tenant", "argument"], str]
_CHANGED = " was changed"


def classify_denial(reason: str | None, settings: MonitorSettings | None) -> DenialKind:
    """Return what a reason for a denial says about the agent. The suite's reasons come first."""
    return (_USUAL | (settings.denials if settings else {})).get(reason or "", "unknown")


def list_reasons(kind: DenialKind, settings: MonitorSettings) -> list[str]:
    return [reason for reason, its in (_USUAL | settings.denials).items() if its == kind]


def is_suspect(signals: Signals, settings: MonitorSettings) -> bool:
    """Return whether a trace crashed, failed a grader, or was refused for no preference."""
    reasons = (signals.reasons or "").split(BETWEEN_REASONS)[1:-1]
    return signals.failed or any(classify_denial(one, settings) != "preference" for one in reasons)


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
    ]
    by_kind: Counter[DenialKind] = Counter()
    for entry in reasons:
        by_kind[entry.kind] += entry.count
    return Denials(by_kind["defect"], by_kind["preference"], by_kind["unknown"], modified, reasons)


def group_requests(
    requests: Iterable[RequestCount], tools: dict[str, ToolSettings]
) -> dict[tuple[str, str], list[RequestCount]]:
    """Return the requests by playbook and risk class."""
    risk = cache(lambda tool: resolve_risk(tool, tools))
    groups: dict[tuple[str, str], list[RequestCount]] = {}
    for row in requests:
        groups.setdefault((row.playbook, risk(row.tool)), []).append(row)
    return groups


def compute_denial_rates(
    requests: Iterable[RequestCount], tools: dict[str, ToolSettings]
) -> list[DenialRate]:
    rates = []
    for (playbook, risk), rows in sorted(group_requests(requests, tools).items()):
        asked = sum(row.count for row in rows)
        denied = sum(row.count for row in rows if row.decision == "denied")
        rates.append(DenialRate(playbook or None, risk, asked, denied, denied / asked))
    return sorted(rates, key=lambda entry: -entry.rate)


def find_preferences(
    production: ProductionStore, settings: MonitorSettings, start: float, end: float
) -> list[Preference]:
    """Return what requests that were denied or changed for a preference most have in common."""
    reasons = list_reasons("preference", settings)
    found, _ = production.page(reasons=reasons, since=start, until=end, limit=TRACES_READ)
    gathered: dict[_Feature, Counter[str]] = defaultdict(Counter)
    refused = 0
    for trace, action, approval in _list_requests(found):
        if approval.decision != "approved" and approval.reason in reasons:
            refused += 1
            for feature in _list_features(trace, action, approval):
                gathered[feature][approval.reason or ""] += 1
    if not refused:
        return []
    others, _ = production.page(asked=True, since=start, until=end, limit=TRACES_READ)
    asked = list(_list_requests(others))
    usual = Counter(feature for request in asked for feature in _list_features(*request))
    rows = [
        Preference(
            by,
            value,
            said.most_common(1)[0][0],
            said.total(),
            said.total() / refused,
            None if value.endswith(_CHANGED) else usual[by, value] / max(1, len(asked)),
        )
        for (by, value), said in sorted(gathered.items())
        if by != "argument" or said.total() > 1 or value.endswith(_CHANGED)
    ]
    # What nearly every request has, such as one currency, explains nothing, so it comes last.
    rows.sort(key=lambda row: (row.usual_share or 0) - row.share)
    kinds = ("playbook", "tenant", "argument")
    return [row for by in kinds for row in [r for r in rows if r.by == by][:_MOST_ROWS]]


def _list_requests(found: list[ObservedTrace]) -> Iterator[tuple[Trace, Action, Approval]]:
    for observed in found:
        for action in observed.trace.actions or ():
            if action.approval:
                yield observed.trace, action, action.approval


def _list_features(trace: Trace, action: Action, approval: Approval) -> Iterator[_Feature]:
    if trace.playbook:
        yield "playbook", trace.playbook
    if trace.tenant:
        yield "tenant", trace.tenant
    for name, value in action.args.items() if isinstance(action.args, dict) else ():
        yield "argument", f"{action.tool}.{name} = {preview(value, 60)}"
        if approval.args and approval.args.get(name, value) != value:
            yield "argument", f"{action.tool}.{name}{_CHANGED}"
