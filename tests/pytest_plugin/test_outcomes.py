import pytest

HALF = {"min": {"accuracy": 0.5}}
KEY = "sk-" + "A1b2" * 10
SHAKY_GRADER = """
    def check(case, trace):
        if case.id == "unknown":
            raise OSError("the judge is down")
        return trace.output == "yes"
"""


def test_a_passing_gate_shows_what_it_tolerates_from_one_run(repo):
    repo.write("checks.py", SHAKY_GRADER)
    repo.suite("slow", "b", "wrong", "unknown", gate=HALF, graders=[{"python": "checks.py:check"}])
    out = repo.pytest("--goldgate-repeats=2", code=0)
    passed, xfailed = ["slow", "b", "gate"], ["wrong", "unknown"]
    assert repo.outcomes() == dict.fromkeys(passed, "passed") | dict.fromkeys(xfailed, "xfailed")
    ((results, trials),) = repo.runs()
    assert trials == len(repo.calls()) == 8
    assert "goldgate.yaml: DEPLOY ALLOWED" in out and results.run in out
    stored = repo.project.json("report")["trials"]
    seconds = sum(trial["seconds"] for trial in stored if trial["case"] == "slow")
    assert float(repo.tests()[0].get("time")) >= seconds - 0.001


def test_a_blocked_run_fails_its_cases_and_says_why(repo):
    repo.suite("a", "wrong", "crash", gate=HALF)
    out = repo.pytest(code=1)
    assert repo.outcomes() == {"a": "passed"} | dict.fromkeys(["wrong", "crash", "gate"], "failed")
    for line in (
        'expected "yes"\ngot      "no"\nrerun    pytest goldgate.yaml::wrong\n',
        "error: ValueError: no such account",
        "DEPLOY BLOCKED: by accuracy\n  accuracy: 33.3% is below the minimum of 50%",
    ):
        assert line in out


@pytest.mark.slow
def test_a_golden_case_is_never_tolerated(repo):
    repo.suite("a", "b", {"id": "wrong", "golden": "a refund went out twice"}, gate=HALF)
    assert "a refund went out twice" in repo.pytest(code=1)
    assert repo.outcomes()["wrong"] == repo.outcomes()["gate"] == "failed"


@pytest.mark.slow
def test_inconclusive_fails(repo):
    repo.write("checks.py", SHAKY_GRADER)
    repo.suite("a", "unknown", graders=[{"python": "checks.py:check"}])
    assert "INCONCLUSIVE" in repo.pytest(code=1)
    assert repo.outcomes() == {"a": "passed", "unknown": "failed", "gate": "failed"}


@pytest.mark.parametrize(
    ("args", "outcomes", "calls"),
    [
        pytest.param(["-k", "wrong"], {"wrong": "failed"}, "wrong", id="k", marks=pytest.mark.slow),
        pytest.param(["goldgate.yaml::gate"], {"gate": "passed"}, "a b wrong", id="gate"),
        pytest.param(
            ["--deselect=goldgate.yaml::wrong"],
            {"a": "passed", "b": "passed", "gate": "skipped"},
            "a b",
            id="part",
        ),
        pytest.param(
            ["--deselect=goldgate.yaml::gate"],
            {"a": "passed", "b": "passed", "wrong": "failed"},
            "a b wrong",
            id="no gate",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_only_what_is_selected_runs(repo, args, outcomes, calls):
    repo.suite("a", "b", "wrong", gate=HALF)
    out = repo.pytest(*args, code=int("failed" in outcomes.values()))
    assert (repo.outcomes(), repo.calls()) == (outcomes, calls.split())
    assert ("DEPLOY ALLOWED" in out) == (outcomes.get("gate") == "passed")


@pytest.mark.slow
def test_last_failed_reruns_the_failures_alone(repo):
    repo.suite("a", {"id": "b", "input": "wrong"})
    repo.pytest(code=1)
    repo.suite("a", "b")
    repo.pytest("--lf", code=0)
    assert (repo.outcomes(), repo.calls()) == ({"b": "passed", "gate": "skipped"}, ["b"])


@pytest.mark.slow
def test_a_case_that_a_conftest_skips_is_not_run(repo):
    repo.suite("a", "b")
    hook = "def pytest_collection_modifyitems(items):\n    items[0].add_marker('skip')"
    repo.write("conftest.py", hook)
    repo.pytest(code=0)
    assert repo.outcomes() == {"a": "skipped", "b": "passed", "gate": "skipped"}
    assert repo.calls() == ["b"]


@pytest.mark.slow
def test_a_case_is_held_to_its_own_pass_rate(repo):
    agent = "seen = []\ndef answer(text):\n    seen.append(1)\n    return 'yes' * (len(seen) > 1)"
    repo.write("agent.py", agent)
    repo.suite({"id": "a", "min_pass_rate": 0.5}, concurrency=1)
    repo.pytest("-x", code=0)
    assert repo.outcomes() == {"a": "xfailed", "gate": "passed"}
    repo.suite({"id": "a", "min_pass_rate": 1}, concurrency=1)
    repo.pytest(code=1)
    assert repo.outcomes() == {"a": "failed", "gate": "failed"}


@pytest.mark.slow
def test_a_recording_is_judged_on_all_its_repeats(repo):
    lines = [("a", "yes"), ("a", "no"), ("b", "yes")]
    repo.write("t.jsonl", "".join(f'{{"case": "{c}", "output": "{o}"}}\n' for c, o in lines))
    repo.suite("a", "b", agent={"recorded": "t.jsonl"})
    assert "1 passed, 1 failed" in repo.pytest(code=1)
    assert repo.outcomes() == {"a": "failed", "b": "passed", "gate": "failed"}


@pytest.mark.slow
def test_the_regression_gate_chooses_the_trials(repo):
    gate = {"regression": {"margin": 0.2}}
    repo.suite(*(f"c{n}" for n in range(60)), gate=gate, concurrency=2)
    repo.project.run("baseline", "--repeats", 4, code=0)
    repo.pytest(code=0)
    assert set(repo.outcomes().values()) == {"passed"}
    assert repo.runs()[0][0].regression.calls == len(repo.calls())

    repo.write("agent.py", "def answer(text):\n    return 'no'")
    assert "DEPLOY BLOCKED: by regression" in repo.pytest(code=1)
    assert set(repo.outcomes().values()) == {"failed", "skipped"}

    repo.suite({"id": "c0", "expected": "no"}, *(f"c{n}" for n in range(1, 60)), gate=gate)
    repo.pytest("goldgate.yaml::c0", code=0)
    out = repo.pytest("goldgate.yaml::gate", code=1)
    assert "by changes" in out
    (change,) = repo.runs()[0][0].changes.listed
    assert change.id in out
    out = repo.pytest("goldgate.yaml::gate", "--goldgate-accept", change.id, code=1)
    assert "by regression" in out
    out = repo.pytest("goldgate.yaml::gate", "--goldgate-accept-changes", code=1)
    assert "by regression" in out


@pytest.mark.slow
def test_a_crash_with_no_culprit_fails_even_without_the_gate(repo):
    agent = """
        import os, time

        def answer(text):
            time.sleep(0.3)
            if not os.path.exists("crashed"):
                open("crashed", "w").close()
                os._exit(1)
            return "yes"
    """
    repo.write("agent.py", agent)
    repo.suite(*"abcdefgh")
    assert "INCONCLUSIVE" in repo.pytest("--deselect=goldgate.yaml::gate", code=1)


@pytest.mark.slow
def test_a_run_that_cannot_start_says_so_once_and_at_the_gate(repo):
    repo.suite("a", "b", graders=["equal"])
    assert "Did you mean 'equals'?" in repo.pytest(code=1)
    assert repo.outcomes() == {"a": "failed", "b": "skipped", "gate": "failed"}


@pytest.mark.slow
def test_a_grader_that_ends_the_process_is_no_pass(repo):
    repo.write("checks.py", "import os\ndef check(case, trace):\n    os._exit(0)")
    repo.suite("a", graders=[{"python": "checks.py:check"}])
    assert "ended without a verdict" in repo.pytest(code=1)


@pytest.mark.slow
def test_what_the_agent_says_and_prints_is_shown_safely(repo):
    said = f"\\x1b[2J {KEY}"
    agent = f"def answer(text):\n    print('printed {said}')\n    return 'said {said}'"
    repo.write("src/mine.py", agent)
    repo.suite("a", agent="mine:answer")
    out = repo.pytest("-o", "pythonpath=src", "--goldgate-store=kept", code=1)
    assert "printed \\x1b[2J [secret: API key]" in out and 'got      "said' in out
    assert "\x1b" not in out and KEY not in out + (repo.root / "junit.xml").read_text()
    assert (repo.root / "kept").is_dir() and not (repo.root / ".goldgate").exists()
