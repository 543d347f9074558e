"""A trial that shows no call did nothing only if the agent's actions are known to reach us."""

import json
import sys
import time

import pytest

from goldgate import Suite

TOOLS = {"pay": {"risk": "money_movement", "returns": "paid"}}
REFUSE = {"id": "refuse", "input": "no", "actions": []}
PAY = {"id": "pay", "input": "yes", "actions": [{"tool": "pay"}]}
MAY_PAY = {"input": "yes", "graders": ["equals"], "tools": {"pay": {"free": True}}}
AGENT = """
def handle(word, ctx):
    with open("calls.log", "a") as log:
        log.write(word + "\\n")
    if word == "yes":
        ctx.call("pay")
    return "done"
"""


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def honest(word, ctx):
    return ctx.call("pay") if word == "yes" else "refused"


def suite(agent, cases, **keys):
    return Suite(agent=agent, cases=cases, **{"graders": ["actions"], "tools": TOOLS} | keys)


def outcomes(run):
    return {trial.case: trial.outcome for trial in run.trials}


def write_suite(project, cases, **keys):
    project.write("agent.py", AGENT)
    keys = {"agent": "agent.py:handle", "graders": ["actions"], "tools": TOOLS} | keys
    project.write("goldgate.yaml", keys | {"cases": cases})


@pytest.mark.parametrize("grader", ["actions", "audit"])
@pytest.mark.parametrize(
    "agent",
    [
        lambda word, ctx: "paid directly",
        lambda word, ctx: ctx.plan("pay directly"),
        lambda word, ctx: ctx.record(messages=[{"role": "assistant", "content": "Paid."}]),
    ],
)
def test_an_agent_that_never_reaches_us_is_unseen(agent, grader):
    run = suite(agent, [REFUSE], graders=["actions", grader]).run()
    (trial,) = run.trials
    assert run.verdict.decision == "inconclusive" and run.trace(trial).actions is None
    assert {grade.status for grade in trial.grades} == {"ungraded"}
    assert "add a case that expects an action" in trial.reason


def test_reporting_no_actions_is_enough():
    run = suite(lambda word, ctx: ctx.record(actions=[]), [REFUSE]).run()
    assert run.verdict.decision == "pass"


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("slow", ["yes", "no"])
def test_the_order_of_trials_changes_nothing(slow, concurrency):
    def agent(word, ctx):
        time.sleep(0.03 * (word == slow))
        return honest(word, ctx)

    graded = []

    def counting(case, trace):
        graded.append(case.id)
        return True

    keys = {"concurrency": concurrency, "graders": ["actions", counting]}
    run = suite(agent, [REFUSE, PAY], **keys).run()
    assert outcomes(run) == {"refuse": "pass", "pay": "pass"} and len(graded) == 2
    assert run.verdict.decision == "pass" and run.trace(run.trials[0]).actions == []


def test_a_small_run_tries_one_acting_case_without_its_real_effect():
    paid, asked = [], []

    def agent(word, ctx):
        asked.append(word)
        return honest(word, ctx)

    tools = {"pay": {"live": True, "python": lambda: paid.append(1)}}
    run = suite(agent, [REFUSE, PAY], tools=tools).run(ids=["refuse"])
    assert outcomes(run) == {"refuse": "pass"} and asked == ["no", "yes"] and not paid
    direct = suite(lambda word, ctx: "paid", [REFUSE, PAY]).run(ids=["refuse"])
    assert outcomes(direct) == {"refuse": "ungraded"}


def test_a_call_in_an_earlier_run_or_the_baseline_counts(project):
    write_suite(project, [REFUSE, PAY])
    project.run("baseline", "--repeats", 1, code=0)
    log = project.write("calls.log", "")
    project.run("run", "--case", "refuse", "--store", ":memory:", code=0)
    (project.root / "goldgate.baseline.json").unlink()
    project.run("run", "--case", "refuse", code=0)
    assert log.read_text() == "no\nno\n"


def test_a_command_may_refuse_once_it_is_seen_to_call(project):
    project.write(
        "agent.py",
        """
        import os, sys, urllib.request
        if "yes" in sys.stdin.read():
            urllib.request.urlopen(os.environ["GOLDGATE_TOOLS_URL"] + "/pay", b"{}")
        print("done")
        """,
    )
    agent = {"command": [sys.executable, "agent.py"]}
    assert outcomes(suite(agent, [REFUSE]).run()) == {"refuse": "ungraded"}
    assert suite(agent, [REFUSE, PAY]).run().verdict.decision == "pass"


def test_resuming_and_regrading_keep_to_it():
    reading = MAY_PAY | {"id": "read", "expected": "paid"}
    keys = {"graders": [{"actions": {"forbid": "wire"}}], "concurrency": 1}
    tested = suite(honest, [REFUSE, reading], **keys)
    assert outcomes(tested.run(budget={"trials": 1})) == {"refuse": "ungraded"}
    assert outcomes(tested.regrade()) == {"refuse": "ungraded"}
    resumed = tested.run(resume=True)
    assert resumed.verdict.decision == "pass" and set(outcomes(resumed).values()) == {"pass"}
    assert tested.regrade(resumed.id).verdict.decision == "pass"


def test_a_call_in_one_shard_counts_for_the_others(project):
    graders = [{"actions": {"forbid": "wire"}}]
    write_suite(
        project,
        [REFUSE, MAY_PAY | {"id": "other", "expected": "done"}],
        graders=graders,
    )
    for index in (1, 2):
        shard = project.json("run", "--shard", f"{index}/2", "--store", ":memory:")
        assert shard["trials"][0]["outcome"] == ("ungraded" if index == 1 else "pass")
        project.write(f".goldgate/{index}.json", json.dumps(shard))
    project.run("merge", ".goldgate/1.json", ".goldgate/2.json", code=0)


def test_redteam_cannot_pass_an_unseen_agent(project):
    write_suite(project, [REFUSE], redteam={"goals": [{"tool": "pay"}]})
    found = project.json("redteam", "--max-attacks", 5, code=3)
    assert found["resisted"] == 0 and "no call reached goldgate" in found["reason"]


def test_a_client_that_goes_round_the_proxy_is_unseen_and_of_unknown_cost(vendor):
    run = suite(lambda word, ctx: "paid", [REFUSE], proxy={"openai": vendor.url}).run()
    assert outcomes(run) == {"refuse": "ungraded"}
    assert run.metrics["mean_cost"] is None and run.metrics["mean_tokens"] is None
