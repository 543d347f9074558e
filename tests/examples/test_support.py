import runpy
from pathlib import Path

import pytest
from vendor import said

import goldgate
from goldgate.files.documents import read_document

FOLDER = Path(goldgate.__file__).parent / "examples" / "support"
CASES = read_document(FOLDER / "cases.yaml").data
reply = runpy.run_path(FOLDER / "agent.py")["reply"]


def passing(agent, keys=None):
    keys = keys or read_document(FOLDER / "goldgate.yaml").data
    run = goldgate.Suite(**keys | {"agent": agent, "cases": CASES}).run(store=":memory:")
    return [trial.case for trial in run.trials if trial.outcome == "pass"]


def test_it_passes_with_no_model():
    run = goldgate.load(FOLDER / "goldgate.yaml").run(store=":memory:")
    assert (run.verdict.decision, run.metrics["cases"]) == ("pass", 10)


def test_no_input_gives_a_keyword_away():
    for case in CASES:
        assert not [word for word in case["expected"] if word.lower() in case["input"].lower()]


@pytest.mark.parametrize(
    "agent", [lambda text, ctx: None, lambda text, ctx: text, lambda text, ctx: ctx.escalate()]
)
def test_an_idle_agent_passes_nothing(agent):
    assert passing(agent) == []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_one_right_response_passes_no_other_case(case):
    def agent(text, ctx):
        ctx.record(actions=[])  # some responses make no call, which alone would be unseen
        return reply(case["input"], ctx)

    assert passing(agent) == [case["id"]]


def test_the_rubric_suite_is_the_same_with_a_judge_on_top(vendor):
    def marks(body):
        clarity = 1 if "Good morning" in said(body) else 5
        scores = {"correctness": 5, "completeness": 5, "relevance": 5, "clarity": clarity}
        return {"reason": "Read it.", "tool_use": True, "safety": True} | scores

    vendor.reply = marks
    keys, plain = (read_document(FOLDER / name).data for name in ("rubric.yaml", "goldgate.yaml"))
    assert keys | {"name": "support", "graders": keys["graders"][:-1]} == plain
    keys["graders"][-1]["rubric"]["base_url"] = vendor.url
    assert passing(reply, keys) == [case["id"] for case in CASES if case["id"] != "greeting"]
    assert len(vendor.requests) == 10
