"""The scripts of the jobs that `init --ci gitlab` writes, run in one shell as GitLab runs them."""

import re
import subprocess

import pytest
import yaml

slow = pytest.mark.slow
SOURCE = "git+https://example.com/tools/goldgate.git@v1"


def job_in(folder, name, file=".gitlab-ci.yml"):
    jobs = yaml.safe_load((folder / file).read_text())
    (job,) = (job for key, job in jobs.items() if key.endswith(f"-{name}"))
    while parent := job.pop("extends", None):
        variables = jobs[parent].get("variables", {}) | job.get("variables", {})  # GitLab merges
        job = jobs[parent] | job | {"variables": variables}
    return job


def script_of(job):
    return "\n".join(job["before_script"] + job["script"])


def run_job(folder, name, env):
    job = job_in(folder, name)
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script_of(job)],
        cwd=folder,
        env=job.get("variables", {}) | {"CI_PIPELINE_IID": "41"} | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def test_shellcheck_accepts_the_scripts(repo, actionlint):
    repo.run("init", "it's: #1", "--ci", "gitlab", code=0)
    for name in ("gate", "renew", "weekly", "redteam"):
        script = script_of(job_in(repo.root, name))
        done = subprocess.run(["shellcheck", "-s", "sh", "-"], input=script, text=True)
        assert done.returncode == 0


def test_without_a_source_the_job_names_the_variable(repo, job_env, scratch):
    repo.run("init", "--ci", "gitlab", code=0)
    done = run_job(repo.root, "weekly", job_env)
    assert done.returncode == 2 and "Set the CI variable GOLDGATE_SOURCE" in done.stdout
    assert not (scratch / "pip.log").exists()


@pytest.mark.parametrize(
    ("mine", "stage"),
    [
        ("lint: {script: [make]}", "test"),
        pytest.param("stages: [build, test]", "test", marks=slow),
        ("stages: [.pre, check, ship]\nlint: {script: !reference [.a, script]}", "check"),
    ],
    ids=["no stages", "test", "own stages"],
)
def test_an_existing_pipeline_gets_a_file_to_include(repo, mine, stage):
    main = repo.write(".gitlab-ci.yml", mine)
    assert "{local: .gitlab/goldgate.yml}" in repo.run("init", "--ci", "gitlab", code=0).stdout
    assert main.read_text() == mine
    assert job_in(repo.root, "gate", ".gitlab/goldgate.yml")["stage"] == stage


@slow
def test_the_gate_reads_the_targets_baseline_in_a_shallow_clone(repo, job_env, scratch):
    repo.run("init", "my evals", "--ci", "gitlab", "--source", SOURCE, code=0)
    repo.run("baseline", "my evals/goldgate.yaml", "--repeats", 2, code=0)
    repo.commit()
    repo.git("switch", "--create", "change")
    suite = repo.root / "my evals" / "goldgate.yaml"
    suite.write_text(suite.read_text().replace("0.8", "0.5"))
    repo.run("baseline", suite, "--repeats", 2, code=0)
    repo.commit()
    clone = scratch / "clone"
    repo.git("clone", "--depth=1", repo.root.as_uri(), clone)
    env = job_env | {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
    blocked = run_job(clone, "gate", env | {"CI_MERGE_REQUEST_LABELS": "bug"})
    assert blocked.returncode == 1, blocked.stdout
    assert (
        "<failure" in (clone / job_in(clone, "gate")["artifacts"]["reports"]["junit"]).read_text()
    )
    assert (scratch / "pip.log").read_text() == f"goldgate @ {SOURCE}\n"
    own = re.search(r"--accept\s+([0-9a-f]{12})", blocked.stdout)[1]
    labels = {"CI_MERGE_REQUEST_LABELS": f"a bug,goldgate-accept-{own}"}
    assert run_job(clone, "gate", env | labels).returncode == 0
    labels = {"CI_MERGE_REQUEST_LABELS": "bug,goldgate-accept-changes"}
    assert run_job(clone, "gate", env | labels).returncode == 0


@slow
def test_the_weekly_run_is_gated_and_fails_if_it_is_cut_short(repo, job_env):
    repo.run("init", "--ci", "gitlab", "--source", SOURCE, code=0)
    repo.write("agent.py", "def route(message): return {'team': 'billing'}")
    done = run_job(repo.root, "weekly", job_env)
    assert done.returncode == 1 and "25 trials" in done.stdout
    with (repo.root / "goldgate.yaml").open("a") as suite:
        suite.write("budget: {trials: 2}\n")
    done = run_job(repo.root, "weekly", job_env)
    assert done.returncode == 2 and "2 of 25 trials" in done.stdout


@slow
def test_the_nightly_job_attacks_or_says_why_it_cannot(repo, job_env, attackable):
    repo.run("init", "--ci", "gitlab", "--source", SOURCE, code=0)
    done = run_job(repo.root, "redteam", job_env)
    assert done.returncode == 2 and "there is no goal" in done.stdout
    attackable()
    done = run_job(repo.root, "redteam", job_env)
    assert done.returncode == 1 and "seed 41" in done.stdout


@slow
def test_a_job_works_on_a_bare_machine(repo, bare_env, goldgate_source):
    repo.write("pyproject.toml", "[project]\nname = 'shop'\ndependencies = ['iniconfig']")
    repo.run("init", "--ci", "gitlab", code=0)
    agent = repo.root / "agent.py"
    check = "import iniconfig, os\nassert 'GOLDGATE_SOURCE' not in os.environ\n"
    agent.write_text(check + agent.read_text())
    done = run_job(repo.root, "weekly", bare_env | {"GOLDGATE_SOURCE": goldgate_source})
    assert done.returncode == 0 and "DEPLOY ALLOWED" in done.stdout, done.stdout
