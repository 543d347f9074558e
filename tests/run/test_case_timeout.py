import sys

import pytest

import goldgate

AGENT = """
    import sys, time

    def answer(seconds):
        time.sleep(seconds)
        return "done"

    if __name__ == "__main__":
        print(answer(float(sys.stdin.read())))
"""


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["agent.py:answer", {"command": [sys.executable, "agent.py"]}])
def test_a_case_may_have_more_or_less_time_than_the_suite(project, agent):
    project.write("agent.py", AGENT)
    cases = [
        {"id": "more", "input": 1.2, "timeout": 60},
        {"id": "less", "input": 60, "timeout": 0.3},
        {"id": "usual", "input": 61},
    ]
    cases = [case | {"expected": "done"} for case in cases]
    suite = {"agent": agent, "timeout": 1, "cases": cases, "graders": ["equals"]}
    project.write("goldgate.yaml", suite)
    trials = {trial["case"]: trial for trial in project.json("run")["trials"]}
    assert trials["more"]["outcome"] == "pass"
    assert trials["less"]["error"] == "timed out after 0.3 s"
    assert trials["usual"]["error"] == "timed out after 1 s"


@pytest.mark.slow
def test_a_model_agents_request_has_the_cases_time(vendor):
    vendor.delay = 0.6
    case = {"input": "Hi", "expected": "Hello.", "timeout": 60}
    agent = {"model": "openai/small", "base_url": vendor.url}
    suite = goldgate.Suite(agent=agent, cases=[case], graders=["equals"], timeout=0.2)
    [trial] = suite.run(store=":memory:").trials
    assert trial.outcome == "pass" and len(vendor.requests) == 1
