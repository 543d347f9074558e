import sqlite3
from contextlib import closing

import pytest


def write_suite(project, never="wrong"):
    answers = {"steady": "ok", "flaky": "ok", "never": never}
    cases = [{"id": name, "input": name, "expected": answer} for name, answer in answers.items()]
    suite = {"name": "s", "agent": "a.py:f", "cases": cases, "graders": ["equals"]}
    project.write("goldgate.yaml", suite)
    project.write(
        "a.py", "import os\ndef f(name): return 'no' if os.getenv('FAIL') == name else 'ok'"
    )


def reliability(history):
    return [(case["case"], case["passed"], case["trials"]) for case in history["least_reliable"]]


def test_runs_are_marked_and_each_answer_counts_once(project):
    write_suite(project)
    project.run("run", code=1)
    failing = project.json("run", env={"FAIL": "flaky"}, code=1)["run"]
    project.run("regrade")
    regraded = project.json("regrade")["run"]
    cut = project.json("run", "--case", "flaky", code=0)["run"]
    with closing(sqlite3.connect(project.root / ".goldgate/store.db")) as store, store:
        store.execute("UPDATE runs SET results = NULL WHERE id = ?", [cut])

    history = project.json("report", "--history", code=0)
    runs = history["runs"]
    assert [run["decision"] for run in runs] == ["unfinished", *["block"] * 4]
    assert [run["partial"] for run in runs] == [True, *[False] * 4]
    assert [run["superseded_by"] for run in runs] == [None, None, regraded, regraded, None]
    assert [round(run["metrics"]["accuracy"] * 3) for run in runs] == [3, 1, 1, 1, 2]
    assert runs[2]["regraded_from"] == failing
    assert reliability(history) == [("flaky", 2, 3), ("never", 0, 2)]

    recent = project.json("report", "--history", "--last", 2, code=0)
    assert (len(recent["runs"]), recent["older_runs"]) == (2, 3)
    assert reliability(recent) == [("flaky", 1, 2), ("never", 0, 1)]

    shown = project.run("report", "--history", code=0).stdout
    assert max(map(len, shown.splitlines())) <= 100
    for part in ("partial", "regraded", "superseded", "mean_seconds", "66.7%", "2 of 3"):
        assert part in shown


def test_failures_from_before_an_edit_are_forgotten(project):
    write_suite(project)
    project.run("run", code=1)
    write_suite(project, never="ok")
    project.run("run", code=0)
    assert reliability(project.json("report", "--history", code=0)) == []


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--history"], "has no run"),
        (["--last", "3"], "goes with --history"),
        (["--history", "--list"], "no --list"),
        (["--history", "--junit", "j.xml"], "describe one run"),
    ],
)
def test_misuse(project, args, message):
    assert message in project.run("report", *args, code=2).stderr


def test_a_stored_run_is_written_for_ci_but_not_to_the_job_summary(project):
    write_suite(project)
    project.run("run", code=1)
    env = {"GITHUB_STEP_SUMMARY": str(project.root / "job.md")}
    project.run("report", "--junit", "j.xml", "--markdown", "m.md", env=env, code=0)
    assert "<failure" in (project.root / "j.xml").read_text()
    assert "never" in (project.root / "m.md").read_text()
    assert not (project.root / "job.md").exists()
