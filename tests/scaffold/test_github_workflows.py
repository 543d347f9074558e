"""What `init --ci github` writes: linted, and run."""

import re
import shutil
import subprocess

import pytest
import yaml
from github_runner import ROOT

slow = pytest.mark.slow
ON_GITHUB = "git+https://github.com/example/goldgate.git@v1"
NEEDY = {
    "agent": {"model": "openai/any", "prompt": "Answer."},
    "cases": [{"id": "a", "input": 1, "expected": 1}],
    "sandboxes": {"mail": {}},
}


def job_in(project, name):
    (file,) = project.root.glob(f".github/workflows/*-{name}.yml")
    return yaml.safe_load(file.read_text())["jobs"][name]


def workflow(jobs):
    return {"on": "pull_request", "jobs": jobs}


def documented_jobs():
    page = (ROOT / "docs" / "reference" / "operations.md").read_text()
    return re.search(r"```yaml\n(jobs:.*?)```", page, re.S)[1]


def test_actionlint_accepts_every_kind_of_workflow(repo, actionlint):
    repo.write("it's: #1/goldgate.yaml", NEEDY)
    repo.write("it's: #1/pyproject.toml", "[project]\ndependencies = ['click']")
    repo.run("init", "it's: #1", "--ci", "github", "--source", "ssh://git@example.com/a@v1", code=0)
    repo.run("init", "hosted", "--ci", "github", "--source", ON_GITHUB, code=0)
    repo.run("init", "--example", "routing", "--ci", "github", code=0)
    local = documented_jobs().replace("OWNER/goldgate@REF", "./.goldgate-action")
    repo.write(".github/workflows/shards.yml", f"on: pull_request\n{local}")
    repo.write(".goldgate-action/action.yml", (ROOT / "action.yml").read_text())  # as once fetched
    assert len(list(repo.root.glob(".github/workflows/*"))) == 10
    assert actionlint(repo.root) == ""

    steps = [{"uses": "./.goldgate-action", "with": {"suit": "a"}}, {"run": "ls $HOME"}]
    repo.write(".github/workflows/a.yml", workflow({"a": {"runs-on": "linux", "steps": steps}}))
    complaints = actionlint(repo.root)
    assert 'input "suit" is not defined' in complaints and "SC2086" in complaints


def test_actionlint_accepts_the_actions_own_steps(repo, actionlint):
    """It reads an action's inputs and not its steps, so they are put in a workflow."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    outputs = {name: output["value"] for name, output in action["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": action["runs"]["steps"]}
    on = {"workflow_call": {"inputs": {name: {"type": "string"} for name in action["inputs"]}}}
    repo.write(".github/workflows/action.yml", {"on": on, "jobs": {"action": job}})
    assert actionlint(repo.root) == ""


def test_the_jobs_get_the_least_and_all_that_the_suite_needs(repo):
    repo.write("evals/goldgate.yaml", NEEDY)
    repo.run("init", "evals", "--ci", "github", "--source", ON_GITHUB, code=0)
    for name, rights in {"gate": {"pull-requests": "write"}, "weekly": {}, "redteam": {}}.items():
        written = yaml.safe_load(
            (repo.root / f".github/workflows/goldgate-evals-{name}.yml").open()
        )
        assert written["permissions"] == {"contents": "read"} | rights
        if name == "gate":  # YAML 1.1 reads the key `on` as true
            assert {"synchronize", "edited"} <= set(written[True]["pull_request"]["types"])
        steps = written["jobs"][name]["steps"]
        checkout, *_, last = (step for step in steps if "artifact" not in step.get("uses", ""))
        assert checkout["with"]["persist-credentials"] is False
        assert checkout["with"].get("fetch-depth") == (0 if name == "gate" else None)
        assert last["uses"] == "example/goldgate@v1"
        assert last["env"] == {"OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}"}
        assert last["with"]["extras"] == "mail,openai"


@pytest.mark.parametrize("value", ["", "https://name:a-made-up-secret@example.com/goldgate"])
def test_without_a_source_the_job_names_the_variable(repo, runner, value):
    repo.run("init", "--ci", "github", code=0)
    runner.secrets["GOLDGATE_SOURCE"] = value
    outcome = runner.job(job_in(repo, "redteam"))
    assert outcome.code == 2 and "made-up" not in outcome.log
    assert outcome.commands[0].startswith("::error::Set the CI variable GOLDGATE_SOURCE")


@slow
def test_the_gate_works_on_a_bare_machine(repo, runner, api, bare_env, goldgate_source):
    repo.run("init", "my evals", code=0)
    agent = repo.root / "my evals" / "agent.py"
    agent.write_text(f"import iniconfig\n{agent.read_text()}")
    repo.write("my evals/requirements.txt", "iniconfig")
    repo.run("init", "my evals", "--ci", "github", code=0)
    repo.commit()
    runner.env = bare_env | {"GITHUB_BASE_REF": "main"}
    assert subprocess.run(["python", "-c", "import goldgate"], env=runner.env).returncode == 1
    runner.vars["GOLDGATE_SOURCE"] = goldgate_source
    outcome = runner.job(job_in(repo, "gate"))
    assert outcome.code == 0, outcome.log
    assert "DEPLOY ALLOWED" in api.comments[0]["body"]

    # The agent's packages fail to install, and the comment must not stay green.
    repo.write("my evals/requirements.txt", "./missing-folder")
    agent.write_text(f"import what_it_would_bring\n{agent.read_text()}")
    assert runner.job(job_in(repo, "gate")).code == 2
    assert ["NO VERDICT" in comment["body"] for comment in api.comments] == [True]


@slow
def test_a_label_accepts_changes(repo, runner):
    repo.run("init", "--ci", "github", "--source", ON_GITHUB, code=0)
    repo.run("baseline", "--repeats", 2, code=0)
    repo.commit()
    suite = repo.root / "goldgate.yaml"
    suite.write_text(suite.read_text().replace("0.8", "0.5"))
    runner.env["GITHUB_BASE_REF"] = "main"
    assert runner.job(job_in(repo, "gate")).code == 1
    (change,) = repo.json("run", code=1)["changes"]["listed"]
    runner.event["pull_request"]["labels"] = [{"name": f"goldgate-accept-{change['id']}"}]
    assert runner.job(job_in(repo, "gate")).code == 0
    suite.write_text(suite.read_text().replace("0.5", "0.1"))
    assert runner.job(job_in(repo, "gate")).code == 1
    runner.event["pull_request"]["labels"] = [{"name": "goldgate-accept-changes"}]
    assert runner.job(job_in(repo, "gate")).code == 0
    runner.event = {"merge_group": {"base_ref": "refs/heads/main"}}  # which has no labels
    assert runner.job(job_in(repo, "gate")).code == 0


@slow
def test_the_weekly_run_is_whole_and_gated(repo, runner, goldgate_source):
    cases = [{"id": f"n{n}", "input": n, "expected": n, "golden": n == 0} for n in range(40)]
    suite = {"agent": "a.py:f", "graders": ["equals"], "cases": cases, "concurrency": 1}
    repo.write("goldgate.yaml", suite | {"gate": {"regression": {"margin": 0.2}}})
    repo.write("a.py", "def f(n): return n")
    repo.run("baseline", "--repeats", 5, code=0)
    repo.run("init", "--ci", "github", "--source", goldgate_source, code=0)
    runner.event = {}
    assert runner.job(job_in(repo, "weekly")).code == 0
    repo.write("a.py", "def f(n): return -1")
    assert repo.json("run", "--repeats", 5, code=1)["metrics"]["trials"] < 200
    outcome = runner.job(job_in(repo, "weekly"))
    assert outcome.code == 1 and "40 cases, 200 trials" in outcome.summary


@slow
def test_the_weekly_run_takes_the_repeats_that_the_margin_needs(repo, runner):
    cases = [{"id": f"n{n}", "input": n, "expected": n} for n in range(3)]
    suite = {"agent": "a.py:f", "graders": ["equals"], "cases": cases}
    repo.write("goldgate.yaml", suite | {"gate": {"regression": {"margin": 0.05}}})
    repo.write("a.py", "def f(n): return n")
    repo.run("baseline", code=0)
    repo.run("init", "--ci", "github", "--source", ON_GITHUB, code=0)
    runner.event = {}
    outcome = runner.job(job_in(repo, "weekly"))
    assert outcome.code == 0, outcome.summary


@slow
def test_the_nightly_job_attacks_or_says_why_it_cannot(repo, runner, attackable):
    told = repo.json("init", "--ci", "github", "--source", ON_GITHUB, code=0)
    assert "redteam.goals" in told["notes"][0]
    runner.event = {}
    outcome = runner.job(job_in(repo, "redteam"))
    assert outcome.code == 2 and "there is no goal" in outcome.commands[0]
    attackable()
    outcome = runner.job(job_in(repo, "redteam"))
    assert (outcome.code, outcome.outputs["decision"]) == (1, "block")
    assert "BREACHED" in outcome.summary and f"seed {runner.run_id}" in outcome.summary


@slow
def test_the_documented_shards_are_gated_once(repo, runner, api):
    repo.run("init", code=0)
    jobs = yaml.safe_load(documented_jobs())["jobs"]
    for shard in jobs["shards"]["strategy"]["matrix"]["shard"]:
        assert runner.job(jobs["shards"], matrix={"shard": shard}).code == 0
        shutil.rmtree(repo.root / ".goldgate")
    assert runner.job(jobs["gate"]).code == 0
    assert ["5 cases" in comment["body"] for comment in api.comments] == [True]
