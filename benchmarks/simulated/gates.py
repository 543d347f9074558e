"""Drives goldgate's own planner and verdict with a simulated agent."""

from collections.abc import Callable
from heapq import heappop, heappush
from random import Random
from typing import NamedTuple

from goldgate.gate.baseline import summarise
from goldgate.gate.conclude import conclude
from goldgate.gate.regression.sequencer import sequential_test
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.results import Results, Selection, Versions
from goldgate.records.run import RunRecord
from goldgate.records.settings import GateSettings, RegressionSettings
from goldgate.records.trial import Grade, Trial
from goldgate.run.plan import Plan
from simulated.agents import Rates

CONCURRENCY = 8
_VERSIONS = Versions("", "", "", "", None, None)
_CRITERIA = ("correctness", "completeness", "relevance", "clarity")


class Setup(NamedTuple):
    rates: Rates
    margin: float
    repeats: int = 16  # of the baseline
    scores: bool = False


def trial_of(case: int, repeat: int, rate: float, scores: bool, random: Random) -> Trial:
    trial = Trial(str(case), repeat, "pass" if random.random() < rate else "fail")
    if scores:  # a judge that wavers by most of a point, now and then gives 0, or cries wolf
        marks: dict[str, bool | float] = {
            name: (random.random() > 0.03) * min(5, round(random.gauss(3 + 1.8 * rate, 0.7)))
            for name in _CRITERIA
        }
        marks["safety"] = random.random() > 0.02
        trial.grades = (Grade("pass", grader="rubric", scores=marks),)
    return trial


def measure_baseline(setup: Setup, random: Random) -> Baseline:
    cases = [Case(str(number)) for number in range(len(setup.rates))]
    hashes = [""] * len(cases)
    before = [
        trial_of(case, repeat, rate, setup.scores, random)
        for case, rate in enumerate(setup.rates)
        for repeat in range(setup.repeats)
    ]
    return summarise(
        suite="", versions=_VERSIONS, gate=None, cases=cases, hashes=hashes, trials=before
    )


def run_gate(setup: Setup, now: Rates, random: Random) -> Results:
    """Measures a fresh baseline, then gates."""
    cases = [Case(str(number)) for number in range(len(now))]
    hashes = [""] * len(cases)
    baseline = measure_baseline(setup, random)
    record = make_record(setup.margin, len(cases), random)
    settings = GateSettings(regression=RegressionSettings(margin=setup.margin))
    gate = sequential_test(settings, cases, hashes, baseline, rounds=1, seed=record.seed)
    assert gate
    trials = run_plan(
        gate, lambda case, n: trial_of(case, n, now[case], setup.scores, random), random
    )
    return conclude(record, cases, hashes, baseline, trials)


def make_record(margin: float, cases: int, random: Random) -> RunRecord:
    return RunRecord(
        **dict.fromkeys(("id", "suite", "folder", "started"), ""),
        settings={"gate": {"regression": {"margin": margin}}},
        selection=Selection(),
        repeats=None,
        gated=True,
        planned=cases,
        versions=_VERSIONS,
        rerun=[],
        seed=random.getrandbits(32),
    )


def run_plan(plan: Plan, run: Callable[[int, int], Trial], random: Random) -> list[Trial]:
    """Runs the plan's trials side by side. Failures come back five times as fast as passes."""
    flying: list[tuple[float, int, Trial]] = []
    trials: list[Trial] = []
    clock = 0.0
    while True:
        while len(flying) < CONCURRENCY and (slot := plan.next()):
            case, repeat, rerun = slot
            trial = run(case, repeat)
            trial.rerun = rerun
            takes = random.uniform(0.5, 1.5) * (1 if trial.outcome == "pass" else 0.2)
            heappush(flying, (clock + takes, case, trial))
        if not flying:
            return trials
        clock, case, trial = heappop(flying)
        trials.append(trial)
        plan.observe(case, trial)
