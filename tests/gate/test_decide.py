import itertools

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.gate.decide import decide
from goldgate.metrics.measure import measure
from goldgate.records.case import Case
from goldgate.records.results import Check, Selection, Verdict
from goldgate.records.settings import GateSettings
from goldgate.records.trace import Incident
from goldgate.records.trial import NO_ANSWER, Trial

OUTCOMES = {"p": "pass", "f": "fail", "a": "abstain", "e": "error", "u": "ungraded"}
LENIENT = {"min": {"accuracy": 0.1}}


def verdict(gate, trials, *, golden="", edge="", positive_class=None, selection=None, **options):
    """Trials may be patterns, one a case and one letter a trial. Those cases are A, B, C..."""
    trials = [
        trial
        for number, item in enumerate(trials)
        for trial in (
            [Trial(chr(65 + number), r, OUTCOMES[letter]) for r, letter in enumerate(item)]
            if isinstance(item, str)
            else [item]
        )
    ]
    ids = dict.fromkeys([*(trial.case for trial in trials), *golden])
    cases = [Case(i, golden=i in golden, tags=("edge",) if i in edge else ()) for i in ids]
    return decide(
        msgspec.convert(gate, GateSettings | None),
        cases,
        trials,
        measure(cases, trials, positive_class=positive_class),
        positive_class=positive_class,
        selection=selection or Selection(),
        **options,
    )


def statuses(*args, **options):
    return {check.name: check.status for check in verdict(*args, **options).checks}


def test_thresholds_are_inclusive():
    gate = {"min": {"accuracy": 0.8}, "max": {"false_positive_rate": 0.2}}
    assert statuses(gate, "ppppf") == {"accuracy": "pass", "false_positive_rate": "pass"}
    assert statuses(gate, "pppf") == {"accuracy": "block", "false_positive_rate": "block"}


def test_float_error_does_not_block():
    trials = [Trial("A", 0, "pass", cost=0.1), Trial("B", 0, "pass", cost=0.2)]
    assert verdict({"max": {"mean_cost": 0.15}}, trials).decision == "pass"


def test_a_near_miss_shows_enough_digits():
    (check,) = verdict({"min": {"accuracy": 0.667}}, "ppf").checks
    assert check.reason == "66.67% is below the minimum of 66.7%"


@pytest.mark.parametrize(
    "name, why",
    [
        ("mean_cost", "only 1 of 2 trials reported its cost"),
        ("p95_seconds", "no trial reported its seconds"),
        ("f1", "no case has an expected label"),
        ("pass^2", "it needs 2 repeats"),
    ],
)
def test_an_unknown_metric_is_inconclusive(name, why):
    found = verdict({"max": {name: 1}}, ["p", Trial("B", 0, "pass", cost=0)])
    assert found.decision == "inconclusive"
    assert why in found.checks[0].reason


def test_any_k_can_be_gated():
    gate = {"min": {"pass^20": 0.5, "pass@20": 1}}
    assert statuses(gate, ["p" * 29 + "f"]) == {"pass^20": "block", "pass@20": "pass"}
    assert statuses(gate, ["p" * 29 + "u"])["pass^20"] == "inconclusive"


@given(
    st.lists(st.text("pfaeu", min_size=2, max_size=2), min_size=1, max_size=3),
    st.sampled_from(["accuracy", "false_positive_rate", "pass^2", "pass@2"]),
    st.sampled_from(["min", "max"]),
    st.sampled_from([0, 0.25, 0.5, 1]),
)
def test_a_check_is_settled_only_if_no_grading_could_change_it(patterns, name, side, bound):
    limits = {side: {name: bound}}
    gate, options = limits | {"slices": {"edge": limits}}, {"golden": "A", "edge": "AB"}
    endings = [
        statuses(gate, [p.replace("u", x) for p, x in zip(patterns, ends, strict=True)], **options)
        for ends in itertools.product("pf", repeat=len(patterns))
    ]
    found = statuses(gate, patterns, **options)
    for check in endings[0]:
        possible = {ending[check] for ending in endings}
        assert found[check] == (possible.pop() if len(possible) == 1 else "inconclusive")


def test_an_unavailable_agent_might_have_done_anything():
    down = Trial("C", 0, "ungraded", error="down", expected="no", answered=NO_ANSWER)
    right = [Trial(c, 0, "pass", expected=e, answered=e) for c, e in (("A", "yes"), ("B", "no"))]
    gate = {"min": {"precision": 1, "recall": 1}, "max": {"error_rate": 0, "escalation_rate": 0}}
    assert statuses(gate, [*right, down], positive_class="yes") == {
        "recall": "pass",
        **dict.fromkeys(["precision", "error_rate", "escalation_rate"], "inconclusive"),
        "all_cases": "inconclusive",  # no limit would count a wrong answer of another class
    }
    assert statuses({"min": {"f1": 0.9}}, [*right, down]) == {"f1": "inconclusive"}
    assert statuses({"max": {"error_rate": 0}}, "pu")["error_rate"] == "pass"


@pytest.mark.parametrize("gated", [True, False])
@pytest.mark.parametrize("gate", [None, {"min": {"accuracy": 0}}])
@pytest.mark.parametrize("trials", ["", "uu"])
def test_nothing_graded_is_never_a_pass(gated, gate, trials):
    assert verdict(gate, trials, gated=gated).decision == "inconclusive"


@pytest.mark.parametrize("gate", [None, {}, {"slices": {"edge": {}}}])
@pytest.mark.parametrize(
    "trials, status", [("pp", "pass"), ("pa", "block"), ("ue", "block"), ("pu", "inconclusive")]
)
def test_without_conditions_every_case_must_pass(gate, trials, status):
    assert statuses(gate, trials, edge="A")["all_cases"] == status


@pytest.mark.parametrize(
    "gate, tolerated",
    [
        ({"max": {"mean_seconds": 30}}, ""),
        ({"min": {"cases": 1}, "max": {"accuracy": 1}}, ""),
        ({"max": {"false_positive_rate": 1}}, "fu"),
        ({"max": {"error_rate": 1}}, "e"),
        ({"max": {"abstain_rate": 1}}, "a"),
        ({"max": {"escalation_rate": 1}}, "a"),
        ({"max": {"ungraded_rate": 1}}, "u"),
        ({"min": {"accuracy": 0}}, "faeu"),
        ({"min": {"pass@1": 0}}, "faeu"),
        ({"slices": {"edge": {"min": {"accuracy": 0}}}}, ""),
    ],
)
@pytest.mark.parametrize("letter", "faeu")
def test_a_failure_counts_against_a_limit_or_blocks(gate, tolerated, letter):
    trials = [Trial("A", 0, "pass", seconds=1), Trial("B", 0, OUTCOMES[letter], seconds=1)]
    found = verdict(gate, trials, edge="A")
    if letter in tolerated:
        assert found.decision == "pass"
    else:
        assert found.decision == ("inconclusive" if letter == "u" else "block")
        assert (found.checks[-1].name, found.checks[-1].cases) == ("all_cases", ["B"])
        assert "gate.min.accuracy" in found.checks[-1].reason


def test_regression_counts_only_the_cases_that_it_compares():
    options = {"compared": [Check("regression", "pass", "")], "paired": {"A", "B"}}
    assert verdict({"regression": {}}, "pfp", **options).decision == "pass"
    assert verdict({"regression": {}}, "ppf", **options).decision == "block"
    assert verdict({"regression": {}} | LENIENT, "ppf", **options).decision == "pass"


def test_a_limit_on_labels_names_the_cases_without_one():
    trials = [Trial("A", 0, "pass", expected="fraud", answered="fraud"), "f"]
    found = verdict({"min": {"recall": 0.9, "accuracy": 0}}, trials, positive_class="fraud")
    assert found.decision == "inconclusive"
    assert "gives a label to B" in found.checks[0].reason


def test_an_unavailable_agent_might_have_answered_a_new_label():
    right = [Trial(f"c{n}", 0, "pass", expected="a", answered="a") for n in range(50)]
    down = Trial("x", 0, "ungraded", error="down", expected="a", answered=NO_ANSWER)
    assert statuses({"min": {"f1": 0.9}}, [*right, down]) == {"f1": "inconclusive"}


def test_a_golden_must_pass_every_trial():
    found = verdict(LENIENT, ["pppf", "pppp"], golden="AB")
    assert (found.decision, found.checks[1].name, found.checks[1].cases) == (
        "block",
        "golden",
        ["A"],
    )


def test_a_block_wins_over_inconclusive():
    assert verdict({"max": {"mean_cost": 1}}, "fp", golden="A").decision == "block"


def test_golden_only_ignores_thresholds():
    options = {"golden": "A", "selection": Selection(golden_only=True)}
    assert statuses({"min": {"cases": 20}}, "p", **options) == {"golden": "pass"}


def test_a_slice_that_a_filter_left_out_is_skipped():
    gate, some = {"slices": {"edge": LENIENT}}, Selection(ids=["A", "B"])
    assert statuses(gate | LENIENT, "pf", selection=some) == {"accuracy": "pass"}
    assert statuses(gate, "pf", selection=some) == {"all_cases": "block"}
    assert verdict(gate, "pf", golden="A", selection=some).decision == "block"
    assert statuses(gate, "pf") == {"edge.accuracy": "inconclusive", "all_cases": "block"}


def test_an_unfinished_run_is_settled_only_by_what_cannot_change():
    assert verdict(LENIENT, "pp", missing=1).decision == "inconclusive"
    assert verdict(LENIENT, "ff", missing=50).decision == "inconclusive"
    assert verdict(None, "pp", missing=1, gated=False).decision == "inconclusive"
    assert verdict(LENIENT, "pf", golden="B", missing=1).decision == "block"
    assert statuses(LENIENT, "p", golden="Z")["golden"] == "inconclusive"


def test_an_ungated_run_only_measures():
    assert verdict(LENIENT, "ff", golden="A", gated=False) == Verdict("pass", [], gated=False)


@pytest.mark.parametrize("gated", [True, False])
def test_a_crash_needs_a_culprit(gated):
    def trials(culprit):
        return [
            Trial(c, 0, "pass", incident=Incident("1", "killed by SIGSEGV", True, c == culprit))
            for c in "AB"
        ]

    assert verdict(LENIENT, trials("B"), gated=gated).decision == "pass"
    found = verdict(LENIENT, trials(None), gated=gated)
    crash = found.checks[-1]
    assert (found.decision, crash.name, crash.cases) == ("inconclusive", "crash", ["A", "B"])
    assert "killed by SIGSEGV" in crash.reason
    assert "rerun alone: A, B" in crash.reason
