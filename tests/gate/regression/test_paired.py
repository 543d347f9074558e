"""The gate on replayed trials: which it asks for, and what it concludes."""

from random import Random

import pytest
from msgspec.structs import replace
from simulated.gates import make_record, run_plan

from goldgate.core.shapes import convert
from goldgate.gate.conclude import conclude
from goldgate.gate.regression.paired import should_pair
from goldgate.gate.regression.sequencer import sequential_test
from goldgate.records.baseline import Amount, Baseline, BaselineCase, ScoreCounts
from goldgate.records.case import Case
from goldgate.records.replay import Probe
from goldgate.records.settings import GateSettings, RegressionSettings
from goldgate.records.trial import Grade, Trial

CASES, ROUNDS = 60, 8
SLOTS = [(case, repeat) for repeat in range(ROUNDS) for case in range(CASES)]


def usual(case, repeat):
    """The first 40 cases always pass, and the others every second time."""
    return "pass" if case < 40 or (case + repeat) % 2 else "fail"


class Replayed:
    """A run of 60 cases with 8 recordings each. `now` gives the new version's outcomes."""

    def __init__(self, now=usual, diverges=lambda *_: False, recorded=usual, gate=None, **more):
        self.now, self.extras = now, lambda *_: {}
        self.cases = [Case(str(n), golden=n in more.get("golden", ())) for n in range(CASES)]
        counts = {
            str(n): BaselineCase("", sum(usual(n, r) == "pass" for r in range(ROUNDS)), ROUNDS)
            for n in range(CASES)
        }
        self.baseline = Baseline(suite="", agent="", graders="", cases=counts)
        self.record = make_record(0.08, CASES, Random(more.get("seed", 0)))
        self.record.settings["gate"] |= gate or {}
        self.record.probes = [
            Probe(str(slot[0]), slot[1], recorded(*slot), None if diverges(*slot) else now(*slot))
            for slot in SLOTS
        ]

    def plan(self):
        gate = convert(self.record.settings["gate"], GateSettings)
        return sequential_test(
            gate,
            self.cases,
            [""] * CASES,
            self.baseline,
            rounds=1,
            seed=self.record.seed,
            probes=self.record.probes,
        )

    def trial(self, case, repeat):
        return Trial(str(case), repeat, self.now(case, repeat), **self.extras(case, repeat))

    def run(self, earlier=(), timing=0):
        plan = self.plan()
        for trial in earlier:
            plan.observe(int(trial.case), trial)
        return self.conclude([*earlier, *run_plan(plan, self.trial, Random(timing))])

    def conclude(self, trials):
        self.trials = trials
        free = {(p.case, p.repeat) for p in self.record.probes if p.after}
        self.paid = [trial for trial in trials if (trial.case, trial.repeat) not in free]
        self.results = conclude(self.record, self.cases, [""] * CASES, self.baseline, trials)
        self.checks = {check.name: check for check in self.results.verdict.checks}
        return self.results.verdict.decision


def failing(where):
    return lambda case, repeat: "fail" if where(case, repeat) else usual(case, repeat)


def three_cases(case, _repeat):
    return case < 3


def a_third(case, repeat):
    return (case + repeat) % 3 == 0


def test_a_refactor_passes_on_one_free_round():
    run = Replayed()
    assert run.run() == "pass"
    assert (len(run.trials), run.paid) == (CASES, [])
    assert run.checks["regression"].reason.startswith("on 480 replayed trials, accuracy went")
    assert (run.results.regression.broken, run.results.regression.fixed) == ([], [])


def test_a_bug_after_the_reply_is_blocked_for_nothing_though_no_first_repeat_shows_it():
    run = Replayed(failing(lambda case, repeat: case < 3 and repeat > 0))
    assert (run.run(), run.paid) == ("block", [])
    assert {t.case for t in run.trials if t.rerun and t.outcome == "fail"} == {"0", "1", "2"}
    assert run.results.metrics["cases"] == CASES


def test_a_block_that_the_probes_settle_shows_the_cases_that_cost_nothing():
    run = Replayed(failing(three_cases), diverges=lambda case, _: case == 30)
    assert (run.run(), run.paid) == ("block", [])
    assert (run.results.metrics["cases"], run.results.regression.stopped_early) == (CASES - 1, True)


def test_free_losses_do_not_block_while_diverged_trials_may_make_up_for_them():
    def now(case, repeat):
        return "fail" if case < 2 else "pass" if case >= 54 else usual(case, repeat)

    assert Replayed(now, diverges=lambda case, _: case >= 54).run() == "pass"


@pytest.mark.parametrize("where", [three_cases, lambda case, repeat: case < 20 and repeat == 7])
def test_a_tool_that_fails_every_trial_is_blocked_under_the_margin(where):
    run = Replayed(failing(where), diverges=where)
    assert run.run() == "block"
    assert len(run.paid) <= 12


def test_a_harmless_change_to_a_few_cases_pays_for_one_round_of_them():
    run = Replayed(diverges=three_cases)
    assert (run.run(), len(run.paid)) == ("pass", 3)


def test_the_metrics_count_whole_rounds_alone():
    run = Replayed(failing(lambda c, r: a_third(c, r) and c % 10 == 0), diverges=a_third)
    run.run()
    assert len(run.trials) > CASES
    assert {t.repeat for t in run.trials if not t.rerun} == {0}
    first = sum(run.now(case, 0) == "pass" for case in range(CASES)) / CASES
    assert run.results.metrics["accuracy"] == pytest.approx(first)


def test_a_threshold_is_not_left_to_one_unlucky_round_of_recordings():
    unlucky = failing(lambda case, repeat: case >= 45 and repeat == 0)
    run = Replayed(unlucky, recorded=unlucky, gate={"min": {"accuracy": 0.78}})
    assert (run.run(), run.paid) == ("pass", [])


def test_timing_and_resuming_change_no_verdict():
    for seed in range(4):
        outcomes = {slot: Random(f"{seed} {slot}").random() < 0.12 for slot in SLOTS}
        now = failing(lambda *slot, lost=outcomes: a_third(*slot) and lost.get(slot))
        run = Replayed(now, diverges=a_third, seed=seed)
        verdict, trials = run.run(), run.trials
        assert run.run(timing=1) == run.conclude(trials[::-1]) == verdict
        assert run.run(earlier=trials[:30]) == verdict
        assert len({(trial.case, trial.repeat) for trial in run.trials}) == len(run.trials)


def test_a_run_that_was_cut_short_does_not_pass():
    run = Replayed(diverges=a_third)
    run.run()
    assert run.conclude([t for t in run.trials if t not in run.paid]) == "inconclusive"


@pytest.mark.parametrize("diverges", [a_third, lambda *_: False])
def test_ungraded_trials_neither_pass_nor_block(diverges):
    run = Replayed(lambda *slot: "ungraded" if a_third(*slot) else usual(*slot), diverges)
    assert run.run() == "inconclusive"
    assert "ungraded" in run.checks["regression"].reason


def test_a_golden_is_judged_on_its_first_trial_and_not_on_every_recording():
    def run(failed_repeat):
        now = failing(lambda c, r: (c, r) == (0, failed_repeat) or (40 <= c < 44 and r < 2))
        replayed = Replayed(now, diverges=lambda c, _: c == 0 or 40 <= c < 44, golden=[0])
        replayed.run()
        assert ("0", failed_repeat) in {(t.case, t.repeat) for t in replayed.trials}
        return replayed.checks["golden"].status

    assert (run(0), run(1)) == ("block", "pass")


def test_cases_without_recordings_are_held_to_their_counts():
    for now, verdict in ((usual, "pass"), (failing(lambda case, _: case < 6), "block")):
        run = Replayed(now)
        run.record.probes = [probe for probe in run.record.probes if int(probe.case) >= 6]
        assert run.run() == verdict
        assert not any(trial.rerun for trial in run.paid)


def test_a_new_case_must_still_pass():
    run = Replayed(failing(lambda case, _: case == 0))
    del run.baseline.cases["0"]
    assert run.run() == "block"
    assert run.checks["all_cases"].cases == ["0"]


def test_a_change_is_held_to_the_reference_where_the_recordings_lie_below_it():
    slid = failing(lambda case, repeat: case < 40 and (case + repeat) % 10 == 0)

    def lower(case, repeat):
        return "fail" if case < 4 and repeat % 2 else slid(case, repeat)

    assert (refactor := Replayed(slid, recorded=slid)).run() == "pass"
    assert refactor.paid == []

    def touched(case, _repeat):
        return case < 30

    run = Replayed(lower, diverges=touched, recorded=slid)
    assert run.run() == "block"


def test_when_the_recordings_leave_it_open_only_live_trials_meet_the_counts():
    slid = failing(lambda case, repeat: case < 40 and (case + repeat) % 8 == 0 and repeat < ROUNDS)
    now = failing(lambda *slot: slot == (1, 0) or slid(*slot) == "fail")
    run = Replayed(now, diverges=three_cases, recorded=slid)
    assert run.run() == "pass"
    assert {t.case for t in run.trials if t.repeat == ROUNDS} == {case.id for case in run.cases}
    assert run.results.regression.pairs == 0


def test_scores_and_amounts_are_still_checked():
    def run(score, cost):
        limits = {"regression": {"margin": 0.08, "max_rise": {"cost": 0.2}}}
        replayed = Replayed(gate=limits)
        for case in replayed.baseline.cases.values():
            case.scores, case.cost = {"g.s": ScoreCounts(5, {"5": ROUNDS})}, Amount(1, 0)
        for probe in replayed.record.probes:
            probe.rescored = probe.case == "7" and score != 5
        replayed.extras = lambda case, _: {
            "cost": cost,
            "grades": (Grade("pass", grader="g", scores={"s": score if case == 7 else 5}),),
        }
        replayed.run()
        return [name for name, check in replayed.checks.items() if check.status != "pass"]

    assert (run(5, 1), run(1, 1), run(5, 2)) == ([], ["scores"], ["cost_rise"])


@pytest.mark.parametrize(
    ("now", "diverges", "verdict"),
    [
        (usual, a_third, "pass"),
        (failing(a_third), a_third, "block"),
        (failing(lambda case, repeat: case < 4 and repeat > 2), lambda *_: False, "block"),
        (failing(lambda case, _: case > 57), lambda case, _: case > 57, "inconclusive"),
    ],
)
def test_a_fixed_set_of_trials_gets_one_look(now, diverges, verdict):
    run = Replayed(now, diverges)
    run.record.seed = None
    assert run.conclude([run.trial(*slot) for slot in SLOTS[: 3 * CASES]]) == verdict


def test_probes_that_a_regrade_or_a_resumed_trial_contradicts_count_for_nothing():
    run = Replayed()
    run.run()
    stricter = [replace(t, outcome="fail") if int(t.case) < 20 else t for t in run.trials]
    assert run.conclude(stricter) == "inconclusive"
    run.now = failing(lambda case, _: case < 20)
    assert run.run(earlier=run.trials[:5]) == "block"


def test_a_baseline_that_no_agent_could_fall_a_margin_below_is_inconclusive():
    run = Replayed(lambda *_: "fail", recorded=lambda *_: "fail")
    for case in run.baseline.cases.values():
        case.passed = 0
    run.baseline.cases["0"].passed = ROUNDS
    assert run.run() == "inconclusive"
    assert "below the margin" in run.checks["regression"].reason


class TestShouldPair:
    def ask(self, diverges, probed=None, now=usual):
        run = Replayed(now, diverges)
        probes = run.record.probes[:probed]
        return should_pair(probes, len(SLOTS), run.baseline, RegressionSettings(margin=0.08))

    def test_it_pairs_only_once_every_recording_is_probed(self):
        assert (self.ask(a_third, 400), self.ask(a_third)) == (None, True)

    def test_a_new_prompt_shows_in_a_few_probes(self):
        assert (self.ask(lambda *_: True, 3), self.ask(lambda *_: True, 20)) == (None, False)

    def test_the_new_outcomes_have_no_say(self):
        assert self.ask(a_third, now=lambda *_: "fail") is True
        assert self.ask(lambda *slot: not a_third(*slot) or slot[0] < 30, now=usual) is False

    def test_it_pairs_where_many_diverge_but_their_passes_are_under_the_margin(self):
        run = Replayed(diverges=lambda case, _: case >= 12)
        for probe in run.record.probes:
            probe.before = "pass" if int(probe.case) < 15 else "fail"
        settings = RegressionSettings(margin=0.08)
        assert should_pair(run.record.probes, len(SLOTS), run.baseline, settings)
