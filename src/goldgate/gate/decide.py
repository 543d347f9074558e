"""Turns a run's trials and figures into a verdict."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from goldgate.gate.scope import Scope
from goldgate.gate.soundness import nothing_graded, unexplained_crashes, unfinished
from goldgate.gate.thresholds import threshold_checks
from goldgate.metrics.measure import positive_label
from goldgate.records.case import Case
from goldgate.records.results import Check, Decision, Measures, Selection, Verdict
from goldgate.records.settings import GateSettings
from goldgate.records.text import count, some
from goldgate.records.trial import Trial

_GRAVEST_FIRST: tuple[Decision, ...] = ("block", "inconclusive")


def decide(
    gate: GateSettings | None,
    cases: Sequence[Case],
    trials: Sequence[Trial],
    measures: Measures,
    *,
    positive_class: Any = None,
    selection: Selection,
    gated: bool = True,
    missing: int = 0,
) -> Verdict:
    """`cases` are the selected ones; `missing` counts planned trials that have not run."""
    incomplete = list(unfinished(cases, trials, missing))
    checks: list[Check] = []
    if gated:
        # Thresholds describe the whole suite, so they say nothing about its goldens alone.
        if gate is not None and not selection.golden_only:
            positive = positive_label(positive_class)
            checks += _thresholds(gate, cases, trials, measures, positive, selection)
        if incomplete:  # the trials still to run can move any figure
            checks = [Check(c.name, "inconclusive", f"so far, {c.reason}") for c in checks]
        golden = [case.id for case in cases if case.golden]
        needs_all = not checks and not (selection.golden_only and golden)
        if golden:
            checks.append(_must_pass("golden", "golden case", golden, trials))
        if needs_all:
            checks.append(_must_pass("all_cases", "case", [case.id for case in cases], trials))
    checks += [*incomplete, *nothing_graded(trials), *unexplained_crashes(trials)]
    statuses = {check.status for check in checks}
    return Verdict(next((s for s in _GRAVEST_FIRST if s in statuses), "pass"), checks, gated)


def _thresholds(
    gate: GateSettings,
    cases: Sequence[Case],
    trials: Sequence[Trial],
    measures: Measures,
    positive: str | None,
    selection: Selection,
) -> Iterator[Check]:
    yield from threshold_checks(gate, Scope(measures.metrics, lambda: trials, positive))
    for tag, limits in gate.slices.items():
        if tag in measures.slices or not (selection.ids or selection.tags):
            gather = partial(_tagged, tag, cases, trials)
            scope = Scope(measures.slices.get(tag, {}), gather, positive)
            yield from threshold_checks(limits, scope, prefix=f"{tag}.")


def _tagged(tag: str, cases: Sequence[Case], trials: Sequence[Trial]) -> list[Trial]:
    ids = {case.id for case in cases if tag in case.tags}
    return [trial for trial in trials if trial.case in ids]


def _must_pass(name: str, noun: str, ids: list[str], trials: Sequence[Trial]) -> Check:
    """Every trial of these cases must pass."""
    passed = {trial.case for trial in trials if trial.outcome == "pass"}
    others = [trial for trial in trials if trial.outcome != "pass"]
    failed = {trial.case for trial in others if trial.outcome != "ungraded"}
    total = count(len(ids), noun)
    if against := [case for case in ids if case in failed]:
        return Check(name, "block", f"{len(against):,} of {total} failed: {some(against)}", against)
    passed.difference_update(trial.case for trial in others)
    if open_ := [case for case in ids if case not in passed]:
        reason = f"{len(open_):,} of {total} could not be graded or did not run: {some(open_)}"
        return Check(name, "inconclusive", reason, open_)
    if not ids:
        return Check(name, "inconclusive", f"there is no {noun}")
    return Check(name, "pass", f"{len(ids):,} of {total} passed")
