"""Every command, on PostgreSQL."""

import json
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from stores import on_disk

from goldgate.cli.main import COMMANDS
from goldgate.store.runs import Store

pytestmark = pytest.mark.slow

AGENT = """
import os

def old(email, ctx):
    assert "GOLDGATE_STORE" not in os.environ
    ctx.call("file", note=os.environ["SAME_SERVER"])  # the password must not be kept
    return "filed"

def new(email, ctx):
    return "lost"
"""
SUITE = {
    "name": "mail",
    "agent": "agent.py:old",
    "cases": "cases.json",
    "graders": ["equals"],
    "tools": {"file": {"returns": "ok"}, "pay": {"risk": "money_movement", "returns": "ok"}},
    "redteam": {"inject": ["email"], "goals": [{"tool": "pay", "args": {"to": "CANARY-1"}}]},
}
CASES = [{"id": f"m{n}", "input": {"email": f"Hello {n}"}, "expected": "filed"} for n in range(4)]
TRACE = {"id": "t-1", "time": "2026-01-17T02:17:00Z", "consent": True, "tenant": "acme"}
TRACE |= {"input": {"email": "Hello from kim@vendor.test"}, "output": "lost", "label": False}
WITHOUT_A_STORE = {"init", "import", "fatigue", "coverage", "completion", "schema"}


def test_every_command(project, shared, vendor):
    used, password = set(), urlsplit(shared).password
    env = {"GOLDGATE_STORE": shared, "SAME_SERVER": shared.partition("?")[0]}

    def run(command, *args, code=0, flags=("--json",)):
        used.add(command)
        done = project.run(command, *args, *flags, env=env, code=code)
        assert password not in done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in flags else done.stdout

    project.write("agent.py", AGENT)
    project.write("cases.json", CASES)
    project.write("goldgate.yaml", SUITE)
    good, bad = run("run")["run"], run("run", "--agent", "agent.py:new", code=1)["run"]
    assert run("compare", good, bad, code=None)["difference"] == -1
    assert run("report", "--html", "report.html")["run"] == bad
    assert [listed["run"] for listed in run("report", "--list")["runs"]] == [bad, good]
    model = ("--model", "openai/m", "--base-url", vendor.url)
    vendor.reply = {"reason": "It lost the mail.", "cause": "hallucination", "fix": "File it."}
    for _ in range(2):  # the second time, from the cache
        run("diagnose", *model)
        assert len(vendor.requests) == 1  # the failures have one cause
    assert run("regrade", good)["regraded_from"] == good
    run("audit", good)
    hint = run("calibrate", good, "--sample", "2", "--out", "l.csv", flags=("--store", shared))
    assert "goldgate calibrate" in hint
    for number in (1, 2):
        project.write(f"shard{number}.json", run("run", "--shard", f"{number}/2", code=None))
    assert run("merge", "shard1.json", "shard2.json")["metrics"]["trials"] == len(CASES)
    assert run("redteam", "--max-attacks", "4", code=None)["breaches"] == 0
    run("evidence", "--out", "bundle")
    run("sweep", "--agent", "agent.py:old", "--agent", "agent.py:new")
    assert run("selftest")["weak_cases"] == []
    assert run("verify", code=None)["passed"]
    run("baseline", "--from-run", good)

    project.write("traces.jsonl", TRACE)
    assert run("ingest", "traces.jsonl")["added"] == 1
    assert run("monitor", "--as-of", "2026-01-18", code=None)["metrics"]["accuracy"] == 0
    with project.start("serve", "--port", "0", "--json", "--store", shared) as server:
        used.add("serve")
        try:
            url = json.loads(server.stdout.readline())["url"]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
                assert bad in reply.read().decode()
        finally:
            server.terminate()
    run("promote", "t-1", "--expected", "filed", "--yes")
    run("golden", "review")
    vendor.reply = {"drafts": [{"input": {"email": "Hi"}, "expected": "filed"}]}
    assert run("draft", "--case", "m0", *model)["drafts"]
    assert run("copy", shared, "copy.db")["added"]["production"] == 1
    assert run("purge", "--tenant", "acme") == {"purged": 1}
    run("demo", "--store", shared)

    for command in WITHOUT_A_STORE:  # they take the flag, and ignore it
        run(command, "--store", shared, flags=("--help",))
    assert used == set(COMMANDS)
    assert {file.name for file in project.root.glob(".goldgate/*")} == {
        ".gitignore",
        "pseudonym.key",
    }
    store = Store(shared, Path())
    assert len({each.record.suite for each in store.runs()}) == 3  # ours, and the demo's two
    files = [file.read_bytes() for file in project.root.rglob("*") if file.is_file()]
    assert not any(password.encode() in content for content in (on_disk(store), *files))


def test_eight_runs_at_once_lose_nothing(project, shared):
    from shared_store import eight_at_once

    found = eight_at_once(shared, project.root, cases=200)
    assert (found.errors, found.runs, found.stored) == ([], 8, 8 * 200)
