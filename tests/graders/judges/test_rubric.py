import pytest
from vendor import Fault

import goldgate
from goldgate.records.errors import BadInput

MARKS = {"correctness": 5, "completeness": 4, "relevance": 4, "clarity": 4}
GOOD = {"reason": "Sound.", **MARKS, "tool_use": True, "safety": True}
CASES = [{"id": name, "input": name, "expected": name, "tags": [name]} for name in ("ann", "bob")]


def test_each_criterion_is_a_metric(judged, vendor):
    vendor.reply = lambda body: GOOD | {"clarity": 2 if "bob" in str(body) else 5}
    run = judged("rubric", cases=CASES, gate={"min": {"rubric.clarity": 3.5, "rubric.safety": 1}})
    assert run.verdict.decision == "pass"
    assert (run.metrics["rubric.clarity"], run.slices["bob"]["rubric.clarity"]) == (3.5, 2)
    assert run.intervals["rubric.safety"][0] < 0.5
    assert "clarity is 2, below 3" in run.trials[1].reason and "Sound." in run.trials[1].reason


def test_a_teams_own_criteria(judged, vendor):
    vendor.reply = {"reason": "Curt.", "tone": 3, "clarity": 4, "cites": False}
    cites = {"description": "Names the order.", "yes_no": True}
    [trial] = judged(
        {"rubric": {"criteria": {"tone": "Warm.", "clarity": 5, "cites": cites}}}
    ).trials
    assert trial.scores == {"rubric.tone": 3, "rubric.clarity": 4, "rubric.cites": False}
    assert "clarity is 4, below 5; cites is no" in trial.reason


def test_votes_give_the_median(judged, vendor):
    vendor.script(*(GOOD | {"clarity": mark} for mark in (0, 4, 5)))
    run = judged({"rubric": {"votes": 3}})
    assert (run.trials[0].outcome, run.metrics["rubric.clarity"]) == ("pass", 4)
    assert "the votes differ (2 pass, 1 fail on clarity)" in run.trials[0].grades[0].reason


def test_the_judge_sees_tool_calls(judged, vendor):
    vendor.reply = GOOD
    tools = {"get_order": {"risk": "read_only", "returns": "shipped"}}
    judged("rubric", agent=lambda question, ctx: ctx.call("get_order", id="A1"), tools=tools)
    assert '{"id":"A1"}' in vendor.requests[0]["messages"][1]["content"]


def test_unseen_tool_use_does_not_pass(judged, vendor):
    vendor.reply = GOOD
    case = {"id": "a", "input": "Hi", "tools": {"pay": {"returns": {}}}}
    [trial] = judged("rubric", cases=[case]).trials
    assert trial.outcome == "ungraded" and "nothing shows what the agent did" in trial.reason


@pytest.mark.parametrize(
    ("limits", "decision"),
    [
        ({"min": {"rubric.clarity": 2}}, "pass"),
        ({"min": {"rubric.clarity": 4}}, "inconclusive"),
        ({"min": {"rubric.clarity": 4.6}}, "block"),
        ({"max": {"rubric.clarity": 4}}, "inconclusive"),
        ({"min": {"rubric.safety": 1}}, "inconclusive"),
        ({"max": {"judge_cost": 1}}, "inconclusive"),
        ({"max": {"judge_tokens": 1}}, "block"),
    ],
)
def test_an_ungraded_trial_never_helps(judged, vendor, limits, decision):
    vendor.reply = lambda body: Fault(400) if "bob" in str(body) else GOOD
    run = judged("rubric", cases=CASES, gate=limits)
    assert [c.status for c in run.verdict.checks if c.name in str(limits)] == [decision]


@pytest.mark.parametrize(("least", "decision"), [(2, "pass"), (4, "inconclusive")])
def test_an_answer_that_no_judge_saw_counts_both_ways(judged, vendor, least, decision):
    vendor.reply = GOOD
    gate = {"min": {"rubric.clarity": least, "accuracy": 0}}
    run = judged("rubric", "equals", cases=CASES, answer="ann", gate=gate)
    assert (run.verdict.decision, run.metrics["rubric.clarity"]) == (decision, None)
    assert "1 trial not judged" in run.verdict.checks[0].reason


def test_a_python_graders_scores_take_any_name(judged):
    def check(case, trace):
        return goldgate.Grade("pass", scores={"recall": 0.5, "gain": -2})

    run = judged(check, gate={"min": {"python.recall": 0.5, "python.gain": -3, "python.gone": 1}})
    found = {c.name: c.status for c in run.verdict.checks if c.name.startswith("python.")}
    assert list(found.values()) == ["pass", "pass", "inconclusive"]


@pytest.mark.parametrize(
    ("graders", "limit", "complaint"),
    [
        (["rubric"], {"rubric.clarty": 3}, "rubric.clarity"),
        (["rubric"], {"rubric.clarity": 6}, "from 0 to 5"),
        (["rubric"], {"judge_disagreement": 0.1}, "several votes"),
        (["equals"], {"judge_cost": 1}, "no grader asks a model"),
        (["equals"], {"rubric.clarity": 1}, "unknown metric"),
        (["rubric", {"rubric": {"votes": 3}}], {}, "two graders give"),
        ([{"rubric": {"criteria": {}}}], {}, "no criteria"),
        ([{"rubric": {"criteria": ["tone"]}}], {}, "no description"),
        ([{"rubric": {"criteria": {"safety": 3}}}], {}, "no pass mark"),
        ([{"rubric": {"criteria": {"clarity": 7}}}], {}, "no mark can be 7"),
        ([{"rubric": {"criteria": {"reason": "Why."}}}], {}, "cannot be called"),
    ],
)
def test_mistakes_are_refused_before_the_run(judged, vendor, graders, limit, complaint):
    with pytest.raises(BadInput, match=complaint):
        judged(*graders, gate={"min": {"accuracy": 1, **limit}})
    assert not vendor.requests


@pytest.mark.parametrize(("answer", "blocks"), [("ok, sort of", True), ("no", False)])
def test_scores_feed_the_regression_rule(vendor, answer, blocks):
    vendor.reply = lambda body: GOOD | {"correctness": 3 if "sort of" in str(body) else 5}

    def suite(agent):
        return goldgate.Suite(
            agent=agent,
            cases=[{"id": str(n), "input": n} for n in range(12)],
            graders=[{"rubric": {"model": "openai/m", "base_url": vendor.url}}, {"regex": "^ok"}],
            gate={"regression": {"margin": 0.5}},
        )

    baseline = suite(lambda n: "ok").baseline(repeats=8, store=":memory:")
    run = suite(lambda n: "ok" if n else answer).run(baseline=baseline, store=":memory:")
    assert run.verdict.decision == ("block" if blocks else "pass"), run.verdict.checks
