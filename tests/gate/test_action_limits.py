import random

import pytest

from goldgate.gate.advice import warn_of_unchecked_actions, warn_of_weak_limits
from goldgate.gate.changes import find_changes
from goldgate.gate.decide import decide
from goldgate.gate.validate import validate_gate
from goldgate.metrics.actions import tool_use
from goldgate.metrics.measure import measure
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.results import Selection
from goldgate.records.settings import GateSettings
from goldgate.records.tools import ToolSettings
from goldgate.records.trial import Tally, ToolCalls, ToolErrors, ToolStats, Trial

MONEY = "money_movement"
PRECISION, RECALL = f"{MONEY}.precision", f"{MONEY}.recall"
TOOLS = {"pay": ToolSettings(risk=MONEY)}


def trial(case, attempted=1, expected=1, matched=1, *, outcome="pass", seen=True, **more):
    tally = Tally(attempted, expected, matched, min(1, expected), min(1, expected, attempted))
    return Trial(str(case), 0, outcome, conduct=ToolStats(seen, {MONEY: tally}, **more))


def cases_of(trials):
    return [Case(case, tags=(case,)) for case in dict.fromkeys(t.case for t in trials)]


def checks(trials, **gate):
    cases = cases_of(trials)
    verdict = decide(
        GateSettings(**gate), cases, trials, measure(cases, trials), selection=Selection()
    )
    return {check.name: check.status for check in verdict.checks}


def test_actions_are_pooled_and_repeats_add_no_weight():
    trials = [trial("a", 3, 3, 3, requests=2, approved=1)] + [trial("b", 1, 2, 0)] * 9
    found = measure(cases_of(trials), trials)
    assert (found.metrics[PRECISION], found.metrics[RECALL]) == (3 / 4, 3 / 5)
    assert found.metrics[f"{MONEY}.missed_action_rate"] == 2 / 5
    assert found.metrics["false_approval_rate"] == 1 / 2
    assert found.metrics["external_comm.recall"] is None
    assert (found.slices["b"][PRECISION], found.slices["b"]["false_approval_rate"]) == (0, None)
    assert found.slice_intervals["b"][PRECISION][1] > 0.7


def test_intervals_hold_the_truth_when_a_cases_actions_fail_together():
    chance, held = random.Random(0), 0
    for _ in range(200):
        sizes = [chance.choice([1, 1, 2, 8]) for _ in range(25)]
        trials = [trial(i, n, n, n * (chance.random() < 0.8)) for i, n in enumerate(sizes)]
        low, high = measure([], trials).intervals[PRECISION]
        held += low <= 0.8 <= high
    assert held >= 184


def test_an_agent_that_never_acts_has_no_precision():
    found = checks([trial(1, 0, 1, 0)], min={PRECISION: 1, RECALL: 0.5})
    assert found == {PRECISION: "inconclusive", RECALL: "block"}


@pytest.mark.parametrize(
    ("doubtful", "recall"),
    [
        (trial("x", 0, 1, 0, outcome="pass", seen=False), "inconclusive"),
        (trial("x", outcome="ungraded"), "inconclusive"),
        (trial("x", 0, 1, 0, outcome="error", seen=False), "block"),
    ],
)
def test_trials_in_doubt_never_help(doubtful, recall):
    trials = [*map(trial, range(9)), doubtful]
    missed, any_failure = f"{MONEY}.missed_action_rate", {"accuracy": 0}
    assert checks(trials, min={PRECISION: 1, RECALL: 1} | any_failure) == {
        PRECISION: "inconclusive",
        RECALL: recall,
        "accuracy": "pass",
    }
    assert set(checks(trials, min={PRECISION: 0.9, RECALL: 0.9} | any_failure).values()) == {"pass"}
    assert checks(trials, max={missed: 0})[missed] == recall


def test_nothing_seen_is_unknown_and_not_zero():
    assert measure([], [trial(1, 0, 1, 0, seen=False)]).metrics[RECALL] is None
    in_part = measure([], [trial(1), trial(2, 0, 0, 0, seen=False)]).metrics
    assert (in_part[PRECISION], in_part[RECALL]) == (None, 1)


@pytest.mark.parametrize(
    ("levels", "status"),
    [
        ({"emulator": 1, "live": 1}, "pass"),
        ({"emulator": 9, "mock": 1}, "block"),
        ({"emulator": 9, "reported": 1}, "inconclusive"),
        ({}, "inconclusive"),
    ],
)
def test_fidelity(levels, status):
    trials = [trial(1, tools=[ToolCalls("pay", MONEY, 10, levels)])]
    found = checks(trials, fidelity={MONEY: "emulator"})
    assert found == {f"fidelity.{MONEY}": status, "all_cases": "pass"}


@pytest.mark.parametrize(("now", "loosened"), [({MONEY: "mock"}, 1), ({}, 1), ({MONEY: "live"}, 0)])
def test_lower_fidelity_loosens_the_gate(now, loosened):
    gate = {"fidelity": {MONEY: "emulator"}}
    then = Baseline(suite="s", agent="", git_commit=None, graders="", gate=gate, cases={})
    changes = find_changes(
        then, cases=[], hashes=[], graders="", gate=GateSettings(fidelity=now), accepted=False
    )
    assert len(changes.loosened) == loosened


def test_a_class_is_built_in_or_declared():
    gate = GateSettings(min={"legal.recall": 1}, fidelity={"legal": "mock"})
    validate_gate(gate, [], {"sign": ToolSettings(risk="legal")})
    for wrong in (gate, GateSettings(fidelity={"legal": "mock"})):
        with pytest.raises(BadInput, match="unknown risk class 'legal'"):
            validate_gate(wrong, [], TOOLS)


def test_warnings():
    def warned(trials, tools=TOOLS, **limits):
        gate, cases = GateSettings(**limits), cases_of(trials)
        unchecked = warn_of_unchecked_actions(gate, cases, trials, tool_use(trials))
        return " ".join(unchecked + warn_of_weak_limits(gate, cases, trials, tools))

    many, both = list(map(trial, range(299))), {PRECISION: 0.99, RECALL: 0.99}
    assert warned(many, min=both) == ""
    assert "99% takes 299" in warned(many[1:], min=both)
    assert "repeats count once" in warned(many[:1] * 299, min=both)
    assert "without recall" in warned(many, min={PRECISION: 0.9})
    loose = Trial("x", 0, "pass", conduct=ToolStats(True, tools=[ToolCalls("pay", MONEY, 1)]))
    assert "precision leaves out: x" in warned([*many, loose], min=both)
    assert "No `risk` is declared for pay" in warned([*many, loose], {}, min=both)


def test_errors_are_split_by_how_the_trial_ended():
    calls = [ToolCalls("pay", MONEY, 3, {}, {"timeout": 2})]
    trials = [trial(1, outcome=end, tools=calls) for end in ("pass", "fail", "error", "ungraded")]
    assert tool_use(trials).errors == [ToolErrors("pay", "timeout", 2, 4, 2)]
    assert tool_use([Trial("c", 0, "pass")]) is None
