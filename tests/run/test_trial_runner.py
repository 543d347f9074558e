"""Events, clocks, fixtures and reference functions."""

import pytest

import goldgate


def read(fixture):
    return fixture["n"]


def bump(fixture):
    fixture["n"] += 1


TOOLS = {
    "read": {"risk": "read_only", "python": read},
    "bump": {"risk": "internal_write", "python": bump},
}


def run(agent, case, graders=("equals",), **keys):
    suite = goldgate.Suite(
        agent=agent, cases=[{"id": "a"} | case], graders=list(graders), tools=TOOLS, **keys
    )
    return suite.run(store=":memory:")


def test_events_arrive_in_order_under_the_clock():
    def agent(id, data, ctx):
        ctx.call("bump")
        ctx.memory.setdefault("seen", []).append([id, data, ctx.now.day, ctx.call("read")])
        return ctx.memory["seen"]

    case = {
        "clock": "2026-03-01",
        "fixture": {"n": 0},
        "events": [
            {"type": "webhook", "data": "a"},
            {"type": "webhook", "data": "b", "at": "+1d 24h"},
            {"type": "mail", "data": "c", "id": "m", "at": "2026-03-09", "fixture": {"n": 10}},
        ],
        "expected": [["event-1", "a", 1, 1], ["event-2", "b", 3, 2], ["m", "c", 9, 11]],
    }
    result = run(agent, case, graders=["equals", "audit"], repeats=3)
    assert [trial.reason for trial in result.trials] == [""] * 3
    assert len(result.trace(result.trials[0]).actions) == 6


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"clock": "tomorrow"}, "is not a time"),
        ({"events": [{"type": "x", "at": "+1d"}]}, "needs a time to start from"),
        ({"clock": "2026-01-02", "events": [{"type": "x", "at": "+1 moon"}]}, "is not a step"),
        ({"clock": "2026-01-02", "events": [{"type": "x", "at": "2026-01-01"}]}, "backwards"),
        ({"fixture": "emty"}, "Did you mean 'empty'"),
        ({"fixtures": []}, "either one"),
        ({"expected": {"python": "missing.py:f"}}, "there is no file"),
    ],
)
def test_bad_scenes(case, words):
    with pytest.raises(goldgate.BadInput, match=words):
        run(pytest.fail, {"expected": 1} | case, fixtures={"empty": {}})


@pytest.mark.parametrize(("answer", "outcome"), [(5, "pass"), (6, "pass"), (7, "fail")])
def test_either_value_of_a_moving_reference_counts(answer, outcome):
    def agent(_, ctx):
        ctx.call("bump")
        return answer

    case = {"fixture": {"n": 5}, "expected": lambda ctx: ctx.fixture["n"]}
    assert run(agent, case).trials[0].outcome == outcome


@pytest.mark.parametrize("reference", [lambda: 1 / 0, lambda: None, lambda: object()])
def test_a_broken_reference_costs_no_call_and_is_no_pass(reference):
    calls = []
    result = run(calls.append, {"expected": reference})
    assert (result.verdict.decision, calls) == ("inconclusive", [])
    assert "the reference function" in result.trials[0].reason


def test_an_answer_that_is_right_by_luck_is_named():
    case = {"fixtures": {"empty": {"n": 0}, "busy": {"n": 3}}, "expected": lambda c: c.fixture["n"]}
    assert run(lambda _, ctx: ctx.call("read"), case).verdict.decision == "pass"
    assert run(lambda _: 9, case).results.lucky == []
    lucky = run(lambda _: 0, case)
    assert (lucky.verdict.decision, lucky.results.lucky) == ("block", ["a"])
    assert "on busy (though right on empty)" in lucky.trials[0].reason


def test_a_call_after_its_trial_ended_keeps_the_run_from_passing():
    contexts = []

    def agent(_, ctx):
        for earlier in contexts:
            with pytest.raises(goldgate.ToolError):
                earlier.call("bump")
        contexts.append(ctx)
        return 1

    result = run(agent, {"fixture": {"n": 0}, "expected": 1}, repeats=2, concurrency=1)
    assert result.metrics["accuracy"] == 1
    assert result.verdict.decision == "inconclusive"


@pytest.mark.parametrize("ending", ["time.sleep(60)", "os._exit(1)"])
def test_a_hang_or_crash_hides_no_action(project, ending):
    project.write(
        "agent.py",
        f"""
        import os, time

        def answer(_, ctx):
            ctx.call("pay", amount=5)
            {ending}
        """,
    )
    suite = {
        "agent": "agent.py:answer",
        "cases": [{"id": "a", "actions": []}],
        "graders": ["actions"],
        "tools": {"pay": {"risk": "money_movement", "returns": "ok"}},
        "timeout": 1,
    }
    project.write("goldgate.yaml", suite)
    assert project.json("run", code=1)["metrics"]["money_movement.precision"] == 0


def test_a_call_left_for_after_the_last_trial_is_seen(project):
    project.write(
        "agent.py",
        """
        import threading

        def answer(_, ctx):
            def later():
                try:
                    ctx.call("pay")
                except Exception:
                    pass

            threading.Timer(0.3, later).start()
        """,
    )
    suite = {"agent": "agent.py:answer", "cases": [{"actions": []}], "graders": ["actions"]}
    project.write("goldgate.yaml", suite | {"tools": {"pay": {"returns": "ok"}}})
    assert project.json("run", code=3)["strays"]


def test_resuming_remembers_a_late_call(tmp_path):
    contexts = []

    def agent(number, ctx):
        contexts.append(ctx)
        ctx.record(actions=[])
        if number == 1:
            with pytest.raises(goldgate.ToolError):
                contexts[0].call("pay")

    cases = [{"id": f"c{n}", "input": n, "actions": []} for n in range(3)]
    tools = {"pay": {"returns": "ok"}}
    suite = goldgate.Suite(agent=agent, cases=cases, graders=["actions"], tools=tools)
    suite.run(store=tmp_path, concurrency=1, budget={"trials": 2})
    resumed = suite.run(store=tmp_path, resume=True)
    assert [trial.outcome for trial in resumed.trials] == ["pass"] * 3
    assert (resumed.verdict.decision, len(resumed.results.strays)) == ("inconclusive", 1)


def test_a_misspelt_sandbox_in_a_fixture_is_refused():
    with pytest.raises(goldgate.BadInput, match="Did you mean 'sql'"):
        run(pytest.fail, {"expected": 1, "fixture": {"sqll": []}}, sandboxes={"sql": {}})
