"""How the local engine spreads trials over its worker processes."""

from collections import Counter

import pytest

import goldgate

AGENTS = """
    import asyncio, os, time

    def computes(_):
        until = time.thread_time() + 0.15
        while time.thread_time() < until:
            pass
        return os.getpid()

    async def computes_async(_):
        return computes(_)

    def waits(_):
        time.sleep(0.3)
        return os.getpid()
    """


def trials_by_process(project, suite, monkeypatch, agent):
    monkeypatch.setattr("goldgate.agents.python._usable_cores", lambda: 2)
    suite(AGENTS, range(16), agent=f"agent.py:{agent}")
    run = goldgate.load(project.root).run(store=":memory:")
    return sorted(Counter(run.trace(trial).output for trial in run.trials).values())


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["computes", "computes_async"])
def test_even_the_first_trials_in_flight_use_every_core(project, suite, monkeypatch, agent):
    shares = trials_by_process(project, suite, monkeypatch, agent)
    assert len(shares) == 2 and shares[0] >= 4


def test_trials_that_wait_share_one_process(project, suite, monkeypatch):
    assert trials_by_process(project, suite, monkeypatch, "waits") == [16]


@pytest.mark.slow
def test_an_agent_that_loads_only_once_is_not_started_over_and_over(project, suite, monkeypatch):
    monkeypatch.setattr("goldgate.agents.python._usable_cores", lambda: 2)
    only_once = """
    with open("loads", "a") as loads:
        loads.write("x")
    os.mkdir("lock")
    """
    suite(AGENTS + only_once.removeprefix("\n    "), range(24), agent="agent.py:computes")
    run = goldgate.load(project.root).run(store=":memory:")
    assert {trial.outcome for trial in run.trials} == {"fail"}  # each answered, with its pid
    assert (project.root / "loads").read_text() == "xx"
