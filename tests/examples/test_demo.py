import re
import shlex
import subprocess
import sys
from collections import Counter

import pytest
import yaml

from goldgate.examples import demo
from goldgate.examples.copying import example_files
from goldgate.examples.incidents import triage

INCIDENTS = yaml.safe_load(example_files("incidents")["incidents.yaml"])


@pytest.mark.slow
def test_each_verdict_is_shown_and_nothing_is_left_even_in_a_pull_request(project):
    env = {
        "TMPDIR": str(project.root),
        "GITHUB_STEP_SUMMARY": str(project.root / "job.md"),
        "GITHUB_BASE_REF": "main",
    }
    shown = project.run("demo", code=0, env=env).stdout
    assert re.findall(r"DEPLOY (\w+)", shown) == ["BLOCKED", "ALLOWED", "ALLOWED", "BLOCKED"]
    assert "the result of get_order changed" in shown
    assert list(project.root.iterdir()) == []


@pytest.mark.slow
def test_the_story_is_true(project):
    document = project.json("demo", "--out", "kept", "--store", "runs", code=0)
    blocked, allowed, _, refactored, broken = (scene["result"] for scene in document["scenes"])
    assert blocked["verdict"]["decision"] == "block"
    assert blocked["metrics"]["accuracy"] == 0.85  # above the gate's 0.8
    wrong = [trial for trial in blocked["trials"] if trial["outcome"] != "pass"]
    assert {trial["case"] for trial in wrong} == {"INC-118", "INC-119", "INC-120"}
    assert all("pool_exhausted" in trial["answered"] for trial in wrong)
    assert (allowed["verdict"]["decision"], allowed["metrics"]["accuracy"]) == ("pass", 1)
    assert document["verdict"] == allowed["verdict"]

    assert refactored["verdict"]["decision"] == "pass"
    assert refactored["regression"]["baseline_accuracy"] < 1  # the model does slip
    assert (refactored["replay"]["live"], refactored["replay"]["diverged"]) == (0, 0)
    assert broken["verdict"]["decision"] == "block"
    assert -broken["regression"]["difference"] < broken["regression"]["margin"]
    assert 0 < broken["replay"]["live"] < broken["replay"]["replayed"] / 4
    [difference] = broken["replay"]["differences"]
    assert (difference["before"], difference["after"]) == ("delayed", "shipped")
    assert difference["cases"] == ["A113", "A126", "A139"]

    # A relative store is kept where the demo was started.
    listed = project.run("report", "kept/goldgate.yaml", "--list", "--store", "runs").stdout
    assert document["run"] in listed


@pytest.mark.slow
def test_printed_commands_work_in_the_kept_copy(project):
    shown = project.run("demo", "--out", "kept", code=0).stdout
    assert "cd kept" in shown
    rerun = re.search(r"goldgate (run .*--case .*)", shown)[1]
    project.root /= "kept"
    [trial] = project.json(*shlex.split(rerun), code=1)["trials"]
    assert trial["outcome"] == "fail"
    project.root /= "orders"
    refactor, last = demo.STEPS[-2:]
    assert f"$ {last.command}" in shown and not refactor.needs_model
    with subprocess.Popen([sys.executable, "model.py"], cwd=project.root) as model:
        try:
            project.run(*refactor.args, code=0)  # by the end of which the model is served
            project.run(*last.args, code=1)
        finally:
            model.kill()


def test_out_overwrites_nothing(project):
    mine = project.write("kept/triage.py", "mine")
    assert "triage.py would be overwritten" in project.run("demo", "--out", "kept", code=2).stderr
    assert mine.read_text() == "mine"


def test_out_writes_nothing_if_a_subfolder_is_in_the_way(project):
    mine = project.write("kept/orders", "mine")
    assert "not a folder" in project.run("demo", "--out", "kept", code=2).stderr
    assert list(mine.parent.iterdir()) == [mine]


def test_a_step_that_goes_otherwise_fails_the_demo(monkeypatch, capfd):
    monkeypatch.setattr(demo, "STEPS", [demo.STEPS[0]._replace(args=("run",))])
    assert demo.command.main([], standalone_mode=False) == 4
    assert "should exit with 1, not 0" in capfd.readouterr().err


def test_the_mix_of_incidents():
    tags = Counter(tag for case in INCIDENTS for tag in case["tags"])
    assert tags == {"happy_path": 16, "edge": 3, "unknown": 1}
    assert sum(isinstance(case.get("golden"), str) for case in INCIDENTS) == 5
    assert all(case["human_seconds"] > 0 for case in INCIDENTS)


def test_the_agent_weighs_both_logs_and_metrics():
    logs, metrics = ["write failed: No space left on device"], {"disk_pct": 99}
    assert triage.v2(logs, metrics)["root_cause"] == "disk_full"
    assert triage.v2(logs, {"disk_pct": 40})["escalate"]
    assert triage.v2([], metrics)["escalate"]
