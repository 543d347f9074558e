"""Turns a run's trials and figures into a verdict."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from goldgate.gate.fidelity import fidelity_checks
from goldgate.gate.per_case import must_pass, pass_rates, untolerated
from goldgate.gate.scope import Scope
from goldgate.gate.soundness import nothing_graded, unexplained_crashes, unfinished
from goldgate.gate.thresholds import threshold_checks
from goldgate.gate.tolerance import uncounted
from goldgate.metrics.measure import positive_label
from goldgate.records.case import Case
from goldgate.records.results import Check, Decision, Measures, Selection, Verdict
from goldgate.records.settings import GateSettings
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
    compared: Sequence[Check] | None = None,
    paired: Collection[str] = (),
    stopped_early: bool = False,
) -> Verdict:
    """`cases` are the selected ones; `missing` counts planned trials that have not run.

    `compared` are the checks against the baseline, if the run was held against one, and `paired`
    the ids of the cases that they are about.
    """
    incomplete = list(unfinished(cases, trials, missing))
    counted = [trial for trial in trials if not trial.rerun] if compared is not None else trials
    checks: list[Check] = []
    if gated:
        positive = positive_label(positive_class)
        # Thresholds describe the whole suite, so they say nothing about its goldens alone.
        if gate is not None and not selection.golden_only:
            checks += _thresholds(gate, cases, counted, measures, positive, selection)
        if incomplete:  # the trials still to run can move any figure
            checks = [Check(c.name, "inconclusive", f"so far, {c.reason}") for c in checks]
        golden = [case.id for case in cases if case.golden and case.min_pass_rate is None]
        unlimited = not checks and compared is None and not (selection.golden_only and golden)
        checks += compared or ()
        if gate is not None:
            checks += fidelity_checks(gate.fidelity, trials, partial=selection != Selection())
        if golden:
            checks.append(must_pass("golden", "golden case", golden, trials))
        checks += pass_rates(cases, counted)
        strict = [case for case in cases if case.min_pass_rate is None]
        if unlimited and strict:
            checks.append(must_pass("all_cases", "case", [case.id for case in strict], trials))
        else:
            others = [case for case in strict if not case.golden and case.id not in paired]
            left = uncounted(gate or GateSettings(), others, trials, positive)
            checks += untolerated(left, compared=compared is not None)
    checks += [*incomplete, *nothing_graded(trials, gated)]
    if stopped_early and verdict_of(checks).decision == "block":  # the rest was never needed
        checks = [check for check in checks if check.status != "inconclusive"]
    return verdict_of([*checks, *unexplained_crashes(trials)], gated)


def verdict_of(checks: list[Check], gated: bool = True) -> Verdict:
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
