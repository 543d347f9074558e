"""A real model behind a real server, which .ci/model.sh starts."""

import json
import urllib.request

import pytest

pytestmark = pytest.mark.slow

PROMPT = "Answer in one short sentence."
QUESTION = "What is the capital of France?"


def ask_directly(served):
    request = {
        "model": served["model"].removeprefix("openai/"),
        "messages": [{"role": "system", "content": PROMPT}, {"role": "user", "content": QUESTION}],
        "temperature": 0,
        "max_tokens": served["max_tokens"],
    }
    post = urllib.request.Request(
        f"{served['base_url']}/chat/completions",
        json.dumps(request).encode(),
        {"Content-Type": "application/json"},
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(post, timeout=120) as reply:
        return json.load(reply)


def test_as_an_agent_it_is_graded_and_its_tokens_are_the_servers(project, served):
    cases = [
        {"id": "right", "input": QUESTION, "expected": "Paris"},
        {"id": "wrong", "input": QUESTION, "expected": "Ulaanbaatar"},
    ]
    suite = {"agent": served | {"prompt": PROMPT}, "cases": cases, "graders": ["contains"]}
    project.write("goldgate.yaml", suite)
    results = project.json("run", code=1)
    outcomes = {trial["case"]: trial["outcome"] for trial in results["trials"]}
    assert outcomes == {"right": "pass", "wrong": "fail"}
    assert results["metrics"]["mean_tokens"] == ask_directly(served)["usage"]["total_tokens"] > 20
    assert results["metrics"]["mean_cost"] is None  # it has no price, which is not a price of 0


@pytest.fixture
def judged(project, served):
    answers = {"Paris": True, "Lyon": False}
    traces = [{"case": answer, "output": answer, "label": ok} for answer, ok in answers.items()]
    project.write("traces.jsonl", "\n".join(map(json.dumps, traces)))
    suite = {
        "agent": {"recorded": "traces.jsonl"},
        "cases": [{"id": answer, "input": QUESTION, "expected": "Paris"} for answer in answers],
        "graders": [{"judge": served}],
    }
    project.write("goldgate.yaml", suite)
    return project


def test_as_a_judge_it_cannot_follow_the_format_and_nothing_passes(judged):
    results = judged.json("run", code=3)
    assert results["verdict"]["decision"] == "inconclusive"
    assert [trial["outcome"] for trial in results["trials"]] == ["ungraded", "ungraded"]
    for trial in results["trials"]:
        [grade] = trial["grades"]
        # The replies were at fault, not the connection or the request.
        assert "cut off" in grade["reason"] or "not one JSON object" in grade["reason"]
        assert grade["usage"]["output_tokens"] > 0


def test_calibrate_does_not_vouch_for_it(judged):
    results = judged.json("calibrate", code=3)
    assert results["agreement"] is None
    assert results["kappa"] is None
