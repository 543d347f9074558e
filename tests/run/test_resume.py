import resource
import signal
import time
from collections import Counter

import pytest

CASES, CONCURRENCY = 60, 4


@pytest.fixture
def slow(project, location):
    project.write(
        "agent.py",
        """
        import os, time, helper

        def answer(n):
            with open("calls", "a") as log:
                log.write(f"{n}\\n")
            while n >= 20 and os.path.exists("hold"):
                time.sleep(0.01)
            return {"n": n, "padding": "x" * 20_000}
        """,
    )
    project.write("helper.py", "VERSION = 1")
    cases = [{"id": f"c{n}", "input": n, "expected": {"n": n}} for n in range(CASES)]
    project.write("cases.json", cases)
    project.write(
        "goldgate.yaml",
        f"""
        name: goldgate
        agent: agent.py:answer
        cases: cases.json
        graders: [{{equals: {{field: n}}}}]
        concurrency: {CONCURRENCY}
        """,
    )
    return project


def calls(project):
    log = project.root / "calls"
    return Counter(log.read_text().split() if log.exists() else [])


def held_run(project, *flags):
    project.write("hold", "")
    run = project.start("run", *flags)
    while len(calls(project)) < 20 + CONCURRENCY:
        assert run.poll() is None, run.communicate()
        time.sleep(0.01)
    return run


def cut_short(project, how=signal.SIGKILL, *flags):
    with held_run(project, *flags) as run:
        run.send_signal(how)
        _, errors = run.communicate()
    (project.root / "hold").unlink()
    return run.returncode, errors


def assert_resumes(project):
    results = project.json("run", "--resume", code=0)
    assert [trial["case"] for trial in results["trials"]] == [f"c{n}" for n in range(CASES)]
    assert CASES <= calls(project).total() <= CASES + CONCURRENCY
    assert len(project.json("report", "--list")["runs"]) == 1


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_resume_repeats_only_what_was_in_flight(slow, how):
    code, errors = cut_short(slow, how)
    if how != signal.SIGKILL:
        assert code == 130
        assert "--resume" in errors
        assert "Traceback" not in errors
    unfinished = slow.json("report", code=0)
    assert (unfinished["complete"], len(unfinished["trials"])) == (False, 20)
    assert unfinished["verdict"]["decision"] == "inconclusive"
    assert_resumes(slow)


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_resume_after_the_disk_filled_up(slow):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    stopped = slow.run("run", preexec_fn=small_disk, code=3)
    assert "cannot be written" in stopped.stderr
    assert "--resume" in stopped.stderr
    assert 0 < len(calls(slow)) < CASES
    assert_resumes(slow)


@pytest.mark.parametrize(
    ("file", "old", "new", "part"),
    [
        ("cases.json", '{"n": 59}', '{"n": 0}', "cases"),
        ("goldgate.yaml", "field: n", "field: n, name: same", "graders"),
        ("goldgate.yaml", "concurrency", "gate: {min: {accuracy: 0}}\nconcurrency", "gate"),
        ("agent.py", "20_000", "20", "agent"),
        ("helper.py", "1", "22", "agent"),
    ],
)
def test_a_changed_suite_is_not_resumed(slow, file, old, new, part):
    cut_short(slow)
    before = calls(slow)
    slow.write(file, (slow.root / file).read_text().replace(old, new))
    assert f"has changed: {part}" in slow.run("run", "--resume", code=2).stderr
    assert calls(slow) == before


def test_resume_keeps_the_flags_of_the_run(slow):
    cut_short(slow, signal.SIGKILL, "--repeats", "2")
    assert slow.json("run", "--resume", code=0)["metrics"]["trials"] == 2 * CASES


def test_a_live_run_is_not_resumed(slow):
    with held_run(slow) as run:
        assert "still going" in slow.run("run", "--resume", code=2).stderr
        (slow.root / "hold").unlink()
        assert run.wait() == 0
    assert "no unfinished run" in slow.run("run", "--resume", code=2).stderr


def test_runs_share_a_new_store(slow):
    runs = [slow.start("run") for _ in range(3)]
    assert [run.communicate() and run.returncode for run in runs] == [0, 0, 0]
    listed = slow.json("report", "--list")["runs"]
    stored = [slow.json("report", run["run"]) for run in listed]
    assert [len(results["trials"]) for results in stored] == [CASES] * 3


def test_regrade_uses_new_expectations_and_never_calls_the_agent(slow):
    first = slow.json("run", code=0)
    (slow.root / "agent.py").unlink()
    cases = slow.root / "cases.json"
    cases.write_text(cases.read_text().replace('{"n": 59}', '{"n": 0}'))
    again = slow.json("regrade", first["run"], code=1)
    assert again["regraded_from"] == first["run"]
    assert again["versions"]["agent"] == first["versions"]["agent"]
    assert [t["case"] for t in again["trials"] if t["outcome"] == "fail"] == ["c59"]
    assert slow.json("report", first["run"]) == first


def test_regrade_does_not_credit_an_answer_to_another_question(slow):
    slow.run("run", code=0)
    cases = slow.root / "cases.json"
    cases.write_text(cases.read_text().replace('"input": 59', '"input": 0'))
    again = slow.json("regrade", code=3)
    assert "c59" in again["warnings"][0]
