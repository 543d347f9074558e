"""Lists, adds, retires and reviews a suite's golden cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from pathlib import Path

import msgspec

from goldgate.core.text import format_names, preview
from goldgate.production.denials import classify_denial
from goldgate.production.records import ObservedTrace
from goldgate.production.store.traces import ProductionStore
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, suggest
from goldgate.records.settings import MonitorSettings, Settings
from goldgate.records.tools import matching_key
from goldgate.store.runs import Store
from goldgate.suite.cases.case_file import CaseFile, Keys
from goldgate.suite.config import SuiteConfig

REASONS = ("business_critical", "costly", "regulatory", "frequent")

QUARTER = timedelta(days=92)
_RECENT = 20_000  # traces that show which tools production calls

_TOLERATED = 3  # times that a kind of failure may be seen before it needs a case


class Golden(msgspec.Struct):
    """A case that must always pass, with why, and when to look at it again."""

    id: str
    reason: str | None
    review_by: str | None


class Uncovered(msgspec.Struct):
    """A kind of production failure that no case stands for."""

    kind: str  # a case with this tag covers it
    times: int
    traces: list[str]  # the newest few


class Stale(msgspec.Struct):
    """A golden case that expects a tool which is no longer in use."""

    id: str
    why: str


class GoldenReview(msgspec.Struct):
    """The document that `golden review --json` prints."""

    goldens: int
    failures: int  # production failures in the quarter
    uncovered: list[Uncovered]
    stale: list[Stale]
    overdue: list[Golden]  # past their review date, or without one


def list_goldens(config: SuiteConfig) -> list[Golden]:
    return [_describe_golden(case) for case in config.cases().cases if case.golden]


def add_goldens(
    config: SuiteConfig, ids: Sequence[str], reason: str, review_by: str | None
) -> list[Golden]:
    """Make these cases golden in their files, or renew their reason and date."""
    due = (_read_date(review_by) if review_by else date.today() + QUARTER).isoformat()
    _set_keys(config, ids, {"golden": reason, "review_by": due})
    return [Golden(name, reason, due) for name in ids]


def retire_goldens(config: SuiteConfig, ids: Sequence[str]) -> list[Golden]:
    """Make these golden cases ordinary ones. They stay in the suite."""
    known = {golden.id: golden for golden in list_goldens(config)}
    for name in ids:
        if name not in known:
            raise BadInput(f"there is no golden case '{name}'", remedy=suggest(name, known))
    _set_keys(config, ids, {"golden": False})
    return [known[name] for name in ids]


def review_goldens(config: SuiteConfig, store: Store) -> GoldenReview:
    """Find the quarter's failures that no case covers, and the stale or overdue goldens."""
    loaded, now = config.cases(), datetime.now(UTC)
    with config.locate_errors():
        loaded.check(lambda case: _read_date(case.review_by) if case.review_by else None)
    settings, goldens = config.settings, [case for case in loaded.cases if case.golden]
    monitor = settings.monitor or MonitorSettings()
    production, since = ProductionStore(store, settings.name), (now - QUARTER).timestamp()
    covered = _covered_kinds(loaded.cases, production, monitor)
    failures = _failures_by_kind(production, monitor, since)
    uncovered = [
        Uncovered(kind, len(traces), traces[:3])
        for kind, traces in failures.items()
        if len(traces) > _TOLERATED and kind not in covered
    ]
    recent = islice(production.each(since=since), _RECENT)
    called = {action.tool for observed in recent for action in observed.trace.actions or ()}
    return GoldenReview(
        goldens=len(goldens),
        failures=len({trace for traces in failures.values() for trace in traces}),
        uncovered=sorted(uncovered, key=lambda found: (-found.times, found.kind)),
        stale=list(_find_stale(goldens, settings, called)),
        overdue=[
            _describe_golden(case)
            for case in goldens
            if case.review_by is None or _read_date(case.review_by) < now.date()
        ],
    )


def _set_keys(config: SuiteConfig, ids: Sequence[str], keys: Keys) -> None:
    loaded = config.cases()
    positions = {case.id: position for position, case in enumerate(loaded.cases)}
    for name in ids:
        if name not in positions:
            raise BadInput(f"there is no case '{name}'", remedy=suggest(name, positions))
    assert config.document
    for name in ids:
        file = loaded.file_of(positions[name]) or config.document.file
        CaseFile(Path(file)).set(name, keys)


def _covered_kinds(
    cases: Sequence[Case], production: ProductionStore, settings: MonitorSettings
) -> set[str]:
    """Return the kinds of failure that a case is tagged with, or was promoted from."""
    ids = {case.id for case in cases}
    covered = {tag for case in cases for tag in case.tags}
    for observed in production.each(promoted=True):
        if observed.promoted in ids:
            covered |= _failure_kinds(observed, settings)
    return covered


def _failures_by_kind(
    production: ProductionStore, settings: MonitorSettings, since: float
) -> dict[str, list[str]]:
    """Return the ids of the traces that show each kind of failure."""
    found: dict[str, list[str]] = defaultdict(list)
    for only in ("wrong", "denied", "failed"):
        for observed in production.each(only=only, since=since):
            for kind in _failure_kinds(observed, settings):
                found[kind].append(str(observed.trace.id))
    return {kind: list(dict.fromkeys(ids)) for kind, ids in found.items()}


def _describe_golden(case: Case) -> Golden:
    return Golden(case.id, case.golden if isinstance(case.golden, str) else None, case.review_by)


def _read_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        cause = f"{preview(text)} is not a date"
        raise BadInput(cause, remedy="Write it as 2027-03-31.", path=("review_by",)) from None


def _failure_kinds(observed: ObservedTrace, settings: MonitorSettings) -> set[str]:
    """Name each failure as its playbook and what went wrong.

    The second part is TOOL/REASON, wrong/CAUSE, error/TYPE or failed/GRADER.
    """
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


def _find_stale(goldens: list[Case], settings: Settings, called: set[str]) -> Iterator[Stale]:
    for case in goldens:
        tools = sorted({action.tool for action in case.actions or ()})
        declared = settings.tools | (case.tools or {})
        if gone := [tool for tool in tools if declared and not matching_key(tool, declared)]:
            why = f"it expects {format_names(gone)}, which the suite no longer declares"
            yield Stale(case.id, why)
        elif unused := [tool for tool in tools if called and tool not in called]:
            why = f"it expects {format_names(unused)}, which production no longer calls"
            yield Stale(case.id, why)
