import json

import pytest

from goldgate.records.errors import BadInput


@pytest.fixture
def pairwise(tmp_path):
    path = tmp_path / "last.jsonl"
    path.write_text(json.dumps({"case": "a", "output": "old answer"}) + "\n")
    return {"pairwise": {"against": str(path)}}


def prefers(word):
    def reply(body):
        first = body["messages"][1]["content"].partition("<<<B_ANSWER")[0]
        return {"reason": "It is fuller.", "better": "A" if word in first else "B"}

    return reply


@pytest.mark.parametrize(
    ("reply", "outcome", "result", "said"),
    [
        (prefers("new"), "pass", "win", "says win"),
        (prefers("old"), "fail", "loss", "in both orders"),
        ({"reason": "Alike.", "better": "tie"}, "pass", "tie", "says tie"),
        ({"reason": "It is last.", "better": "B"}, "pass", "tie", "changed with the order"),
    ],
)
def test_both_orders_decide(judged, vendor, pairwise, reply, outcome, result, said):
    vendor.reply = reply
    run = judged(pairwise, answer="new answer")
    assert (run.trials[0].outcome, len(vendor.requests)) == (outcome, 2)
    assert said in run.trials[0].grades[0].reason
    assert {n for n in ("win", "tie", "loss") if run.metrics[f"pairwise.{n}"]} == {result}


def test_one_order_is_not_enough(judged, vendor, pairwise):
    vendor.reply = lambda body: found if (found := prefers("new")(body))["better"] == "A" else ""
    assert judged(pairwise, answer="new answer").trials[0].outcome == "ungraded"


def test_the_same_answer_is_a_free_tie(judged, vendor, pairwise):
    run = judged(pairwise, answer="old answer")
    assert (run.metrics["pairwise.tie"], run.metrics["judge_cost"], vendor.requests) == (1, 0, [])


def test_no_earlier_answer_is_ungraded(judged, pairwise):
    assert judged(pairwise, cases=[{"id": "b", "input": "?"}]).trials[0].outcome == "ungraded"
    assert "nothing to compare with" in judged("pairwise").trials[0].reason


def test_a_missing_source_is_refused(judged):
    with pytest.raises(BadInput, match=r"gone\.jsonl"):
        judged({"pairwise": {"against": "gone.jsonl"}})


@pytest.mark.slow
def test_the_last_versions_run_is_the_default(project, vendor):
    vendor.reply = prefers("old")
    grader = {"pairwise": {"model": "openai/grader", "base_url": vendor.url}}
    suite = {"agent": "agent.py:answer", "cases": [{"id": "a", "input": "?"}], "graders": [grader]}
    project.write("goldgate.yaml", suite)
    project.write("agent.py", "def answer(question): return 'old answer'")
    project.run("run", code=3)
    project.write("agent.py", "def answer(question): return 'a new answer'")
    assert project.json("run", code=1)["metrics"]["pairwise.loss"] == 1
