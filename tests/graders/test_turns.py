import asyncio

import pytest

import goldgate
from goldgate.calibration.answers import CalibrationRun
from goldgate.records.errors import BadInput
from goldgate.run.open_suite import open_suite
from goldgate.suite.config import SuiteConfig

REFUND = [{"tool": "refund", "args": {}}]


def agent(message, ctx):
    ctx.record(actions=REFUND if message == "A17" else [])
    if message == "Get me a person":
        ctx.escalate()
    return "Refunded." if message == "A17" else "Which order?"


def run(*turns, graders=("contains", "actions"), **case):
    cases = [{"id": "a", "turns": list(turns), **case}]
    return goldgate.Suite(agent=agent, cases=cases, graders=list(graders)).run(store=":memory:")


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ({"expected": "which order", "actions": []}, ""),
        ({"expected": "Refunded"}, "turn1.contains: "),
        ({"actions": REFUND}, "turn1.actions: "),
        ({"graders": [{"regex": "^Hello"}]}, "turn1.regex: "),
    ],
)
def test_a_turn_is_graded_on_its_own_reply_and_calls(first, reason):
    last = {"say": "A17", "expected": "Refunded", "actions": REFUND}
    [trial] = run({"say": "A refund, please", **first}, last, actions=REFUND).trials
    assert trial.outcome == ("fail" if reason else "pass") and trial.reason.startswith(reason)


def test_an_input_is_the_first_turn():
    [trial] = run({"say": "A17", "expected": "Refunded"}, input="Hi", graders=["contains"]).trials
    assert [(grade.grader, grade.status) for grade in trial.grades] == [("turn2.contains", "pass")]


def test_a_turn_that_was_never_reached_fails():
    second = {"say": "A17", "expected": "Refunded"}
    [trial] = run("Get me a person", second, escalate=True).trials
    assert (trial.outcome, trial.reason) == (
        "fail",
        "turn2: the conversation ended before this turn",
    )


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ({"expected": "x"}, "'say' is missing"),
        ({"say": "Hi", "expect": "x"}, "unknown key 'expect'"),
        ({"say": "Hi", "expected_sources": ["a"]}, "at turn 1, nothing grades"),
    ],
)
def test_a_bad_turn_is_refused(turn, message):
    with pytest.raises(BadInput, match=message):
        run(turn, "A17", expected="Refunded")


def test_a_turns_checks_are_part_of_the_hash(grading):
    from goldgate.suite.cases.entries import make_case

    turns = ["Hi", {"say": "Hi", "expected": "a"}, {"say": "Hi", "expected": "b"}]
    cases = [make_case({"turns": [turn]}) for turn in turns]
    assert len({grading("contains").case_hash(case) for case in cases}) == 3
    assert len({case.id for case in cases}) == 1


def test_a_turn_that_forbids_calls_cannot_pass_where_none_can_be_seen():
    cases = [{"turns": [{"say": "Hi", "actions": []}, "Bye"], "expected": "Done"}]
    suite = goldgate.Suite(agent=lambda turn: "Done", cases=cases, graders=["equals", "actions"])
    assert suite.run(store=":memory:").trials[0].outcome == "ungraded"


def test_a_turns_graders_are_calibrated(tmp_path):
    turn = {"say": "Hi", "expected": "Refunded", "graders": [{"regex": "^Hello"}]}
    case = {"id": "a", "turns": [turn, "A17"], "expected": "Refunded"}
    keys = {"agent": agent, "cases": [case], "graders": ["contains"]}
    goldgate.Suite(**keys).run(store=tmp_path)

    async def grade(name):
        async with open_suite(SuiteConfig(keys), store=tmp_path) as suite:
            calibration = CalibrationRun(suite, None, name)
            await calibration.read_answers()
            await calibration.grade()
            return calibration.answers

    for name in ("regex", "contains"):
        [answer] = asyncio.run(grade(name))
        assert (answer.verdict, answer.by_grader) == ("fail", {name: "fail"})
        assert answer.output == "Turn 1: Which order?\nTurn 2: Refunded."
