"""The quarterly check: what production fails at that no case covers, and goldens gone stale."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from goldgate.core.text import format_names, preview
from goldgate.production.figures import classify_denial
from goldgate.production.golden_records import Golden, GoldenReview, Stale, Uncovered
from goldgate.production.records import ObservedTrace
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.monitor import MonitorSettings
from goldgate.records.settings import Settings
from goldgate.records.tools import matching_key

_TOLERATED = 3  # times that a kind of failure may be seen before it needs a case


def golden_of(case: Case) -> Golden:
    return Golden(case.id, case.golden if isinstance(case.golden, str) else None, case.review_by)


def review_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        cause = f"{preview(text)} is not a date"
        raise BadInput(cause, remedy="Write it as 2027-03-31.", path=("review_by",)) from None


def failure_kinds(observed: ObservedTrace, settings: MonitorSettings) -> set[str]:
    """Each is the playbook, then TOOL/REASON, wrong/CAUSE, error/TYPE or failed/GRADER."""
    trace = observed.trace
    kinds = {
        f"{action.tool}/{action.approval.reason}"
        for action in trace.actions or ()
        if action.approval and action.approval.decision != "approved"
        if classify_denial(action.approval.reason, settings) == "defect"
    }
    if trace.error:
        kinds.add(f"error/{trace.error.partition(':')[0][:40]}")
    if observed.correct is False and not kinds:
        causes = [review.cause for review in observed.reviews if review.cause]
        kinds.add(f"wrong/{causes[-1] if causes else 'no cause given'}")
    if observed.correct is None:
        kinds |= {f"failed/{grade.grader}" for grade in observed.grades if grade.status == "fail"}
    return {f"{trace.playbook or 'any'}/{kind}" for kind in kinds}


def review_goldens(
    settings: Settings,
    cases: Sequence[Case],
    *,
    failures: Iterable[ObservedTrace],
    promoted: Iterable[ObservedTrace],
    recent: Iterable[ObservedTrace],
    today: date,
) -> GoldenReview:
    monitor, ids = settings.monitor or MonitorSettings(), {case.id for case in cases}
    covered = {tag for case in cases for tag in case.tags}
    for observed in promoted:
        if observed.promoted in ids:
            covered |= failure_kinds(observed, monitor)
    seen: dict[str, dict[str, None]] = defaultdict(dict)
    for observed in failures:
        for kind in failure_kinds(observed, monitor):
            seen[kind][str(observed.trace.id)] = None
    uncovered = [
        Uncovered(kind, len(traces), list(traces)[:3])
        for kind, traces in seen.items()
        if len(traces) > _TOLERATED and kind not in covered
    ]
    goldens = [case for case in cases if case.golden]
    called = {action.tool for observed in recent for action in observed.trace.actions or ()}
    return GoldenReview(
        goldens=len(goldens),
        failures=len({trace for traces in seen.values() for trace in traces}),
        uncovered=sorted(uncovered, key=lambda found: (-found.times, found.kind)),
        stale=list(_stale(goldens, settings, called)),
        overdue=[
            golden_of(case)
            for case in goldens
            if case.review_by is None or review_date(case.review_by) < today
        ],
    )


def _stale(goldens: list[Case], settings: Settings, called: set[str]) -> Iterator[Stale]:
    for case in goldens:
        tools = sorted({action.tool for action in case.actions or ()})
        declared = settings.tools | (case.tools or {})
        if gone := [tool for tool in tools if declared and not matching_key(tool, declared)]:
            yield Stale(
                case.id, f"it expects {format_names(gone)}, which the suite no longer declares"
            )
        elif unused := [tool for tool in tools if called and tool not in called]:
            yield Stale(
                case.id, f"it expects {format_names(unused)}, which production no longer calls"
            )
