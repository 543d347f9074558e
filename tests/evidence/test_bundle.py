import hashlib
import json
import shutil
import subprocess

import pytest


@pytest.fixture
def bundle(project, location):
    project.write("agent.py", "def pay(amount, ctx):\n    ctx.call('pay', amount=amount)")
    suite = {
        "name": "goldgate",
        "agent": "agent.py:pay",
        "cases": [{"id": "a", "input": 5, "actions": [{"tool": "pay", "args": {"amount": 5}}]}],
        "graders": ["actions"],
        "tools": {"pay": {"risk": "money_movement", "returns": "ok"}},
    }
    project.write("goldgate.yaml", suite)
    project.run("run", code=0)
    return project.json("evidence", "--out", "bundle", code=0)


def test_a_bundle_holds_the_run_and_its_gaps(project, bundle):
    folder = project.root / "bundle"
    assert json.loads((folder / "results.json").read_text())["intervals"]["accuracy"]
    gaps = " ".join(bundle["manifest"]["gaps"])
    assert "pay ran at the level mock" in gaps
    assert "not red-teamed" in gaps
    assert bundle["manifest"]["audit_head"] in (folder / "README.md").read_text()
    project.run("evidence", "--verify", "bundle", "--digest", bundle["digest"], code=0)
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=folder, check=True)
    assert "already exists" in project.run("evidence", "--out", "bundle", code=2).stderr
    project.run("evidence", "--verify", ".", code=2)
    assert "empty name" in project.run("evidence", "--verify", "", code=2).stderr


def test_tampering_is_found(project, bundle):
    folder = project.root / "bundle"
    log = (folder / "audit.jsonl").read_text()
    (folder / "audit.jsonl").write_text(log.replace('"amount":5', '"amount":6'))
    (folder / "cases.jsonl").unlink()
    (folder / "extra").write_text("")
    assert project.json("evidence", "--verify", "bundle", code=1)["flaws"] == [
        *("cases.jsonl is missing", "audit.jsonl was changed", "extra was added")
    ]

    files = [file for file in folder.iterdir() if file.name != "SHA256SUMS"]
    sums = [f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files]
    (folder / "SHA256SUMS").write_text("".join(sums))
    project.run("evidence", "--verify", "bundle", code=1)  # the chain still gives it away
    found = project.json("evidence", "--verify", "bundle", "--digest", bundle["digest"], code=1)
    assert found["flaws"] == ["the bundle's digest is not the one given"]
