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
