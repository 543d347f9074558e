import os
import signal
from pathlib import Path

import pytest

MANY = [f"c{n}" for n in range(30)]
WRONG = [f"wrong{n}" for n in range(30)]
slow = pytest.mark.slow


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize(
    ("cases", "keys", "calls"),
    [
        pytest.param(["a", "wrong", *MANY], {"repeats": 3}, 2, id="no gate"),
        pytest.param(WRONG, {"gate": {"min": {"accuracy": 0.9}}}, 4, id="out of reach", marks=slow),
        pytest.param(
            ["wrong", {"id": "wrong too", "input": "wrong", "golden": True}, *MANY],
            {"gate": {"min": {"accuracy": 0.1}}},
            2,
            id="golden",
            marks=slow,
        ),
    ],
)
def test_x_stops_calling_the_agent(repo, cases, keys, calls):
    repo.suite(*cases, concurrency=1, **keys)
    assert "there is no verdict" in repo.pytest("-x", code=1)
    assert len(repo.calls()) == calls
    assert repo.runs() == [(None, calls)]


@slow
def test_x_goes_on_past_what_the_gate_tolerates(repo):
    repo.suite(*WRONG[:3], *MANY[:27], gate={"min": {"accuracy": 0.9}}, concurrency=1)
    repo.pytest("-x", code=0)
    assert len(repo.calls()) == 30


@slow
def test_a_run_that_maxfail_stopped_can_be_resumed(repo):
    repo.suite(*WRONG, concurrency=1)
    repo.pytest("--maxfail=3", code=1)
    assert len(repo.calls()) == 3
    repo.project.run("run", "--resume", code=1)
    assert repo.calls() == sorted(WRONG)


@slow
@pytest.mark.parametrize("args", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_ctrl_c_leaves_no_process(repo, args):
    repo.suite("hang", "a")
    session = repo.start(*args)
    agent, run = repo.processes()
    os.killpg(session.pid, signal.SIGINT)
    repo.finish(session, 2)
    assert "failed" in repo.outcomes().values()
    assert not alive(agent)
    repo.until(lambda: not alive(run))


@slow
def test_the_run_ends_when_pytest_is_killed(repo):
    repo.suite("hang")
    repo.write("junit.xml", '<testsuite><testcase name="gate"/></testsuite>')
    with repo.start() as session:
        processes = repo.processes()
        session.kill()
    assert repo.outcomes() == {"verdict": "failed"}
    repo.until(lambda: not any(map(alive, processes)))


@pytest.mark.parametrize(
    "mode",
    [
        "load",
        *(pytest.param(m, marks=slow) for m in ("each", "loadfile", "loadgroup", "worksteal")),
    ],
)
def test_xdist_shares_one_run(repo, mode):
    repo.suite("wrong", *MANY, gate={"min": {"accuracy": 0.9}})
    out = repo.pytest("-n", "2", "--dist", mode, code=0)
    assert repo.outcomes() == dict.fromkeys([*MANY, "gate"], "passed") | {"wrong": "xfailed"}
    assert repo.calls() == sorted(["wrong", *MANY])
    ((results, trials),) = repo.runs()
    assert results.metrics["cases"] == trials == 31
    assert out.count("DEPLOY ALLOWED") == 1


@slow
def test_x_in_one_worker_stops_the_run_that_another_waits_for(repo):
    repo.suite("hang", "a")
    test = """
        import os, time

        def test_fails_once_the_agent_runs():
            while not os.path.exists("calls"):
                time.sleep(0.02)
            assert False
    """
    repo.write("test_other.py", test)
    repo.pytest("-n", "2", "--dist", "loadfile", "-x", code=2)
    assert not alive(repo.processes()[0])
    assert repo.outcomes()["gate"] == "skipped"


@slow
def test_the_run_outlives_the_worker_that_started_it(repo):
    cases = [f"slow{n}" for n in range(20)]
    repo.suite(*cases, concurrency=1)
    session = repo.start("-n", "2")
    _, run = repo.processes()
    worker = int(Path(f"/proc/{run}/stat").read_text().rpartition(") ")[2].split()[1])
    assert worker not in (1, session.pid)
    os.kill(worker, signal.SIGKILL)
    assert "crashed" in repo.finish(session, 1)
    assert repo.outcomes()["gate"] == "passed"
    assert repo.calls() == sorted(cases)


@slow
def test_nobody_waits_for_a_run_that_was_killed(repo):
    repo.suite("hang", *MANY)
    session = repo.start("-n", "2")
    os.kill(repo.processes()[1], signal.SIGKILL)
    assert "ended without a verdict" in repo.finish(session, 1)
    assert repo.outcomes()["gate"] == "failed"
    assert repo.calls().count("hang") <= 1
