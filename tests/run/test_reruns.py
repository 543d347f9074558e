"""A rerun of the same files adds to what earlier runs found."""

import shutil
import subprocess

import pytest

import goldgate

pytestmark = pytest.mark.slow

# A variable makes it worse, as bad luck would. It also writes a new file in each run.
AGENT = """
import os
open(f"wrote-{os.getpid()}.txt", "w").write("something")
def f(n):
    return -1 if n < int(os.environ.get("WRONG", 0)) else n
"""
CASES = [{"id": f"n{n}", "input": n, "expected": n} for n in range(20)]
SUITE = {"agent": "agent.py:f", "graders": ["equals"], "cases": CASES}


def git(folder, *args):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=no"]
    subprocess.run(["git", *who, *args], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def gate(project, monkeypatch):
    """Runs the gate with so many cases wrong, and returns the decision."""
    project.write("agent.py", AGENT)
    project.write("prompt.txt", "Answer.")
    project.write("goldgate.yaml", SUITE | {"gate": {"regression": {"margin": 0.2}}})
    project.run("baseline", "--repeats", 8, code=0)

    def run(wrong=0, folder=project.root, **options):
        monkeypatch.chdir(folder)
        monkeypatch.setenv("WRONG", str(wrong))
        return goldgate.load().run(**options).verdict.decision

    return run


def test_a_block_is_cleared_once_passes_outnumber_it_and_passes_are_not_saved_up(gate, project):
    assert [gate(), gate(), gate(wrong=6), gate(wrong=6)] == ["pass", "pass", "block", "block"]
    shown = project.run("run", env={"WRONG": "0"}, code=3).stdout
    assert "2 more passing runs" in " ".join(shown.split())
    assert [gate(), gate(), gate()] == ["inconclusive", "pass", "pass"]


def test_evidence_beside_a_store_in_the_project_is_no_change_to_its_files(gate):
    assert [gate(wrong=6, store="results"), gate(store="results")] == ["block", "inconclusive"]


def test_runs_that_were_wholly_broken_count_once(gate):
    assert [gate(wrong=20) for _ in range(3)] == ["block"] * 3
    assert [gate(), gate()] == ["inconclusive", "pass"]


def test_the_evidence_follows_the_files_and_not_the_commit(gate, project, tmp_path_factory):
    project.write(".gitignore", "wrote-*")
    git(project.root, "init")
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "Start")
    project.write("prompt.txt", "Answer well.")
    project.write("new/notes.md", "Not committed yet.")
    assert gate(wrong=6) == "block"
    git(project.root, "add", ".")
    git(project.root, "commit", "-m", "Change")
    git(project.root, "commit", "--allow-empty", "-m", "Try again")
    fresh = tmp_path_factory.mktemp("fresh")
    git(project.root, "clone", ".", str(fresh))
    shutil.copytree(project.root / ".goldgate/attempts", fresh / ".goldgate/attempts")
    assert gate(folder=fresh) == "inconclusive"
    project.write("prompt.txt", "Answer better.")
    assert gate() == "pass"


def test_the_same_trials_count_once(gate, project):
    assert [gate(wrong=6), gate()] == ["block", "inconclusive"]
    project.run("regrade", code=3)
    project.run("regrade", code=3)
    assert gate(wrong=6) == "block"
    project.write(
        "shard.json", project.run("run", "--shard=1/1", "--json", env={"WRONG": "0"}).stdout
    )
    project.run("merge", "shard.json", code=3)
    project.run("merge", "shard.json", code=3)
    assert gate() == "pass"


def test_damaged_evidence_is_no_pass(gate, project):
    gate(wrong=6)
    (kept,) = project.root.glob(".goldgate/attempts/*")
    kept.write_text("{")
    assert kept.name in project.json("run", env={"WRONG": "0"}, code=3)["strays"][0]
