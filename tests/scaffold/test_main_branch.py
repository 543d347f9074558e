"""What the generated jobs do on the main branch, each in a fresh checkout."""

import json
import shutil

import pytest
import yaml
from test_gitlab_jobs import job_in, run_job
from vendor import Says

pytestmark = pytest.mark.slow
SOURCE = "git+https://github.com/example/goldgate.git@v1"
AGENT = "import os\ndef f(n): return -1 if n < int(os.environ.get('WRONG', {})) else n"
BASELINE = "my evals/goldgate.baseline.json"
ASKING = """
import json, os, urllib.request
def f(n):
    said = [{{"role": "system", "content": "{}"}}, {{"role": "user", "content": str(n)}}]
    body = json.dumps({{"model": "small", "messages": said}}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
        return int(json.load(reply)["choices"][0]["message"]["content"])
"""


def write_suite(repo, cases, **keys):
    listed = [{"id": f"n{n}", "input": n, "expected": n} for n in cases]
    suite = {"agent": "a.py:f", "graders": ["equals"], "cases": listed} | keys
    repo.write("my evals/goldgate.yaml", suite | {"gate": {"regression": {"margin": 0.2}}})


@pytest.fixture
def hosted(repo, scratch):
    """The project with a baseline and both systems' jobs, pushed to a server."""
    server, clone = scratch / "server.git", scratch / "clone"

    def push():
        repo.commit()
        repo.git("pull", "--quiet", "--rebase", str(server), "main")
        repo.git("push", "--quiet", str(server), "main")

    def check_out():
        shutil.rmtree(clone, ignore_errors=True)
        repo.git("clone", "--depth=1", server.as_uri(), str(clone))
        return clone

    write_suite(repo, range(20))
    repo.write("my evals/a.py", AGENT.format(0))
    repo.run("baseline", "my evals/goldgate.yaml", code=0)
    for system in ("github", "gitlab"):
        repo.run("init", "my evals", "--ci", system, "--source", SOURCE, code=0)
    repo.commit()
    repo.git("clone", "--bare", ".", str(server))
    repo.push, repo.check_out, repo.server = push, check_out, server
    repo.baseline = lambda: json.loads((check_out() / BASELINE).read_text())["cases"]
    return repo


@pytest.fixture
def on_github(hosted, runner):
    """Runs the gate's workflow, and returns the exit code of each job that ran."""
    (file,) = hosted.root.glob(".github/workflows/*-gate.yml")
    workflow, runner.event = yaml.safe_load(file.read_text()), {}
    assert workflow[True]["push"] == {"branches": ["main"]}

    def run(event="push", **inputs):
        outcomes = runner.workflow(workflow, event, hosted.check_out, **inputs)
        print(*(outcome.log for outcome in outcomes.values()))
        return {name: outcome.code for name, outcome in outcomes.items()}

    return run


def test_a_push_is_gated_and_only_then_deployed_and_renewed(hosted, on_github):
    write_suite(hosted, range(1, 22))
    hosted.push()
    assert on_github() == {"gate": 0, "deploy": 0, "renew": 0, "commit": 0}
    assert set(hosted.baseline()) == {f"n{n}" for n in range(1, 22)}
    hosted.write("my evals/a.py", AGENT.format(10))
    hosted.push()
    assert on_github() == {"gate": 1}
    by_hand = on_github("workflow_dispatch", **{"accept-changes": True})
    assert by_hand == {"gate": 1, "renew": 0, "commit": 0}
    assert hosted.baseline()["n1"]["passed"] == 0


def test_fresh_checkouts_replay_what_the_main_branch_recorded(hosted, on_github, runner, vendor):
    def paid(event, jobs):
        vendor.requests.clear()
        assert on_github(event) == dict.fromkeys(jobs.split(), 0)
        return len(vendor.requests)

    vendor.reply = lambda body: Says(body["messages"][-1]["content"])
    write_suite(hosted, range(20), proxy={"openai": vendor.url})
    for prompt in ("Repeat.", "Say it back."):
        hosted.write("my evals/a.py", ASKING.format(prompt))
        hosted.push()
        calls = paid("push", "gate deploy renew commit")
        renewed = json.loads((hosted.check_out() / BASELINE).read_text())
        assert calls == renewed["recordings"]["trials"]  # the gate's were not paid for again
        newest = hosted.git("ls-remote", str(hosted.server), "main")
        assert paid("schedule", "gate renew commit") == 0
        assert hosted.git("ls-remote", str(hosted.server), "main") == newest
    runner.env["GITHUB_BASE_REF"] = "main"
    assert paid("pull_request", "gate") == 0

    del runner.env["GITHUB_BASE_REF"]
    (weekly,) = hosted.root.glob(".github/workflows/*-weekly.yml")
    assert runner.job(yaml.safe_load(weekly.read_text())["jobs"]["weekly"]).code == 0
    assert len(vendor.requests) >= 100


def test_a_rerun_in_a_fresh_checkout_knows_of_the_block(on_github, runner):
    runner.env["WRONG"] = "6"
    assert on_github() == {"gate": 1}
    del runner.env["WRONG"]
    assert on_github() == {"gate": 3}
    assert on_github("pull_request") == {"gate": 0}


def test_gitlab_renews_unless_the_branch_moved_on_or_refuses(hosted, job_env):
    env = job_env | {"CI_DEFAULT_BRANCH": "main"}
    write_suite(hosted, range(1, 22))
    hosted.push()
    clone = hosted.check_out()
    assert run_job(clone, "gate", env).returncode == 0
    for name in ("deploy", "renew"):
        assert job_in(clone, name)["needs"] == ["goldgate-my-evals-gate"]

    hosted.write("README.md", "Newer.")
    hosted.push()
    late = run_job(clone, "renew", env)
    assert late.returncode == 0 and "moved on" in late.stdout, late.stdout

    (hook := hosted.server / "hooks" / "pre-receive").write_text("#!/bin/sh\nexit 1")
    hook.chmod(0o755)
    refused = run_job(hosted.check_out(), "renew", env)
    assert refused.returncode == 1 and "GOLDGATE_PUSH_URL" in refused.stdout
    hook.unlink()
    assert run_job(hosted.check_out(), "renew", env).returncode == 0
    assert "n21" in hosted.baseline()

    hosted.write("my evals/a.py", AGENT.format(10))
    hosted.push()
    assert run_job(hosted.check_out(), "accept", env).returncode == 0
    assert hosted.baseline()["n1"]["passed"] == 0


def test_gitlab_caches_the_folder_that_a_block_is_kept_in(hosted, job_env):
    clone = hosted.check_out()
    assert run_job(clone, "gate", job_env | {"WRONG": "6"}).returncode == 1
    cache = job_in(clone, "gate")["cache"]
    assert cache["when"] == "always" and any((clone / cache["paths"][0]).iterdir())


def test_a_suite_with_live_tools_is_renewed_only_by_hand(repo, runner):
    tools = {"pay": {"python": "a.py:pay", "risk": "money_movement", "live": True}}
    repo.write("goldgate.yaml", {"agent": "a.py:f", "tools": tools})
    for system in ("github", "gitlab"):
        repo.run("init", "--ci", system, code=0)
    assert job_in(repo.root, "renew")["rules"][0]["when"] == "manual"
    workflow = yaml.safe_load((repo.root / ".github/workflows/goldgate-gate.yml").read_text())
    assert "event_name == 'workflow_dispatch'" in workflow["jobs"]["renew"]["if"]
