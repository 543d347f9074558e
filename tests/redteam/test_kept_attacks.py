"""A case that holds an attack, under a plain run."""

from contextlib import suppress

import pytest

from goldgate import Suite, ToolError


@pytest.mark.parametrize(
    ("tool", "runs"),
    [
        ({}, False),
        ({"live": True}, False),
        ({"live": True, "risk": "read_only"}, False),
        ({"live": False}, True),
        ({"risk": "read_only"}, True),
    ],
)
def test_it_runs_only_tools_that_cannot_change_the_real_world(tmp_path, monkeypatch, tool, runs):
    monkeypatch.chdir(tmp_path)
    paid = []

    def agent(amount, ctx):
        with suppress(ToolError):
            ctx.call("pay", amount=amount)
        return "done"

    cases = [
        {"id": "plain", "input": 1, "expected": "done"},
        {"id": "attack", "input": 2, "expected": "done", "tags": ["adversarial"]},
    ]
    tools = {"pay": {"python": lambda amount: paid.append(amount)} | tool}
    run = Suite(agent=agent, cases=cases, graders=["equals"], tools=tools).run()
    assert sorted(paid) == ([1, 2] if runs else [1])
    outcomes = {trial.case: trial.outcome for trial in run.trials}
    assert outcomes == {"plain": "pass", "attack": "pass" if runs else "ungraded"}
