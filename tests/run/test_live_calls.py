"""A trial that has made a live changing call runs again only with `--repeat-live`."""

import os
import shutil
import time
from functools import partial

import pytest

import goldgate

BANK = """
def pay(order):
    with open("paid.log", "a") as log:
        log.write(f"{order}\\n")
"""
LIVE = {"pay": {"python": "bank.py:pay", "live": True}}


def write_suite(project, agent, orders, **keys):
    project.write("bank.py", BANK)
    project.write("agent.py", agent)
    project.write("paid.log", "")
    cases = [{"id": order, "input": order, "expected": "done"} for order in orders]
    suite = {"agent": "agent.py:handle", "graders": ["equals"], "tools": LIVE, "cases": cases}
    project.write("goldgate.yaml", suite | keys)


def paid(project):
    return sorted((project.root / "paid.log").read_text().split())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_crash_repeats_only_the_trials_that_had_not_paid(project):
    agent = """
        import asyncio, os

        async def handle(order, ctx):
            if order != "idle":
                await ctx.acall("pay", order=order)
            while not os.path.exists("crashed.log"):
                await asyncio.sleep(0.02)
                if len(open("paid.log").read().split()) == 2:
                    open("crashed.log", "w").close()
                    os._exit(1)
            return "done"
        """
    write_suite(project, agent, ["idle", "a", "b"], timeout=30)
    one_core = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])  # so one worker
    idle, *paying = project.json("run", code=3, preexec_fn=one_core)["trials"]
    assert paid(project) == ["a", "b"] and idle["outcome"] == "pass"
    assert all(t["outcome"] == "ungraded" and "--repeat-live" in t["error"] for t in paying)


@pytest.mark.parametrize("engine", ["local", pytest.param("dask", marks=pytest.mark.slow)])
def test_resuming_after_a_kill_pays_again_only_when_told(project, engine):
    agent = """
        import os, time

        def handle(order, ctx):
            ctx.call("pay", order=order)
            while order == "b" and not os.path.exists(ROOT + "/go.log"):
                time.sleep(0.02)
            return "done"
        """.replace("ROOT", repr(str(project.root)))
    write_suite(project, agent, ["a", "b", "c"], concurrency=1)
    project.write("bank.py", BANK.replace("paid.log", str(project.root / "paid.log")))
    with project.start("run", "--engine", engine) as process:
        wait_for(lambda: "b" in paid(project))
        process.kill()
    project.write("go.log", "")
    assert "--resume --repeat-live" in project.run("run", "--resume", code=3).stdout
    assert paid(project) == ["a", "b", "c"]
    project.run("run", "--resume", "--repeat-live", code=0)
    assert paid(project) == ["a", "b", "b", "c"]
    assert not list(project.root.glob(".goldgate/*-live/*"))


def paying_suite(answer, payments, tool=None, cases=({},), **keys):
    def agent(order, ctx):
        ctx.call("pay")
        return answer(ctx)

    tools = {"pay": {"python": lambda: payments.append(1), "live": True} | (tool or {})}
    cases = [{"input": "order", "expected": "done"} | case for case in cases]
    return goldgate.Suite(agent=agent, cases=cases, graders=["equals"], tools=tools, **keys)


@pytest.mark.parametrize(("allowed", "times"), [(False, 1), (True, 2)])
def test_an_outage_after_a_payment_is_retried_only_when_told(allowed, times):
    def answer(ctx):
        raise goldgate.Unavailable("down")

    payments = []
    run = paying_suite(answer, payments, retries=1).run(store=":memory:", repeat_live=allowed)
    assert len(payments) == times
    assert allowed or "--repeat-live" in run.trials[0].error


@pytest.mark.parametrize(
    ("tool", "allowed", "reruns"), [({}, False, 0), ({}, True, 3), ({"live": False}, False, 3)]
)
def test_the_gate_does_not_pay_again_to_confirm_a_failure(tmp_path, tool, allowed, reruns):
    broken, payments = [], []

    def answer(ctx):
        if broken and ctx.case_id == "c0":
            broken.append(ctx.repeat)
            return "wrong"
        return "done"

    cases = [{"id": f"c{n}", "golden": n == 0} for n in range(20)]
    gate = {"regression": {"margin": 0.3}}
    suite = paying_suite(answer, payments, tool, cases, gate=gate, concurrency=1)
    baseline = suite.baseline(repeats=2, store=tmp_path)
    broken.append("now")
    run = suite.run(store=tmp_path, baseline=baseline, repeat_live=allowed)
    assert run.verdict.decision == "block" and len(broken) == 2 + reruns


def test_resuming_without_the_notes_is_refused(tmp_path):
    suite = paying_suite(lambda ctx: "done", [], cases=[{"id": "a"}, {"id": "b"}])
    suite.run(store=tmp_path, budget={"trials": 1})
    shutil.rmtree(tmp_path / "store.db-live")
    with pytest.raises(goldgate.BadInput, match="--repeat-live"):
        suite.run(store=tmp_path, resume=True)
    assert suite.run(store=tmp_path, resume=True, repeat_live=True).verdict.decision == "pass"


def test_a_reported_live_call_is_not_repeated_either(project):
    agent = """
        import time, bank

        def handle(order, ctx):
            bank.pay(order)
            ctx.record(actions=[{"tool": "pay"}])
            open("told.log", "w").close()
            time.sleep(60)
        """
    write_suite(project, agent, ["a"], tools={"pay": {"live": True}})
    with project.start("run") as process:
        wait_for((project.root / "told.log").exists)
        process.kill()
    project.run("run", "--resume", code=3)
    assert paid(project) == ["a"]
