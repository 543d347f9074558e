"""Would the gate, as a whole, let a stand-in ship?"""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from goldgate.gate.decide import decide
from goldgate.metrics.catalog import percent
from goldgate.metrics.measure import measure
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.results import Check, Selection, Verdict
from goldgate.records.settings import Settings
from goldgate.selftest.examination import Showing
from goldgate.selftest.records import StandInResult

# The regression test is statistical, so only a drop of this many margins is sure to be caught.
_SURE_MARGINS = 2


def result_of(
    name: str,
    cases: Sequence[Case],
    showings: Sequence[Showing],
    settings: Settings,
    baseline: Baseline | None,
    *,
    undeserved: bool = False,
) -> StandInResult:
    """`undeserved`: even its right answers are no merit of its own."""
    fates = Counter(showing.fate for showing in showings)
    verdict, reason = None, "it applies to no case"
    if fates["skipped"] < len(cases):
        verdict = _verdict(cases, showings, settings, baseline)
        decisive = [check for check in verdict.checks if check.status == verdict.decision]
        reason = "; ".join(f"{check.name}: {check.reason}" for check in decisive[:3])
    is_bad = undeserved or fates["caught"] + fates["passed_wrongly"] > 0
    return StandInResult(
        name=name,
        caught=fates["caught"],
        passed_rightly=fates["passed_rightly"],
        passed_wrongly=fates["passed_wrongly"],
        ungraded=fates["ungraded"],
        skipped=fates["skipped"],
        gate=verdict.decision if verdict and verdict.decision != "none" else None,
        reason=reason,
        ships=is_bad and verdict is not None and verdict.decision == "pass",
    )


def _verdict(
    cases: Sequence[Case],
    showings: Sequence[Showing],
    settings: Settings,
    baseline: Baseline | None,
) -> Verdict:
    trials = [  # a stand-in does the same every time
        replace(showing.trial, repeat=repeat)
        for case, showing in zip(cases, showings, strict=True)
        for repeat in range(max(settings.repeats or 1, case.fewest_trials))
    ]
    measures = measure(cases, trials, positive_class=settings.positive_class)
    # Fidelity is about the suite's tools, and says nothing of the agent.
    gate = settings.gate and replace(settings.gate, fidelity={})
    compared = None
    if gate and gate.regression:
        compared = [_regression(cases, showings, gate.regression.margin, baseline)]
    return decide(
        gate,
        cases,
        trials,
        measures,
        positive_class=settings.positive_class,
        selection=Selection(),
        compared=compared,
        paired={c.id for c in cases if compared and (not baseline or c.id in baseline.cases)},
    )


def _regression(
    cases: Sequence[Case], showings: Sequence[Showing], margin: float, baseline: Baseline | None
) -> Check:
    """Where the stand-in does not apply, it does as well as the last release."""
    drop = doubt = 0.0
    for case, showing in zip(cases, showings, strict=True):
        if showing.fate != "skipped":
            old = baseline.cases.get(case.id) if baseline else None
            drop += (old.passed / old.trials if old else 1) - (showing.trial.outcome == "pass")
            doubt += showing.fate == "ungraded"
    drop, doubt, sure = drop / len(cases), doubt / len(cases), _SURE_MARGINS * margin
    told = f"accuracy drops by {percent(max(0, drop))}, with a margin of {percent(margin)}"
    if drop - doubt >= sure - 1e-9:
        return Check("regression", "block", told)
    return Check("regression", "inconclusive" if drop >= sure else "pass", told)
