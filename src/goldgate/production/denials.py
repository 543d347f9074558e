"""What an approver's denial says about the agent."""

from collections import Counter
from collections.abc import Iterable

from goldgate.production.records import DenialReason, Denials, Requests
from goldgate.records.monitor import DenialKind, MonitorSettings

_USUAL: dict[str, DenialKind] = {
    "wrong_amount": "defect",
    "wrong_recipient": "defect",
    "wrong_tone": "preference",
    "not_now": "preference",
}


def denial_kind(reason: str | None, settings: MonitorSettings | None) -> DenialKind:
    """The suite's own reasons are laid over the usual ones."""
    return (_USUAL | (settings.denials if settings else {})).get(reason or "", "unknown")


def tally_denials(requests: Iterable[Requests], settings: MonitorSettings) -> Denials:
    by_reason: Counter[str] = Counter()
    modified = 0
    for row in requests:
        if row.decision == "denied":
            by_reason[row.reason] += row.count
        elif row.decision == "modified":
            modified += row.count
    reasons = [
        DenialReason(reason or None, denial_kind(reason, settings), count)
        for reason, count in sorted(by_reason.items(), key=lambda item: (-item[1], item[0]))
        if count
    ]
    by_kind: Counter[DenialKind] = Counter()
    for entry in reasons:
        by_kind[entry.kind] += entry.count
    return Denials(by_kind["defect"], by_kind["preference"], by_kind["unknown"], modified, reasons)
