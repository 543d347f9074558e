"""A verdict is about one version of the agent, and about one test."""

import json
import sys
from pathlib import Path

import pytest

import goldgate
from goldgate.gate.baseline_file import write_baseline
from goldgate.records.baseline import BASELINE_FILE
from goldgate.suite.config import SuiteConfig
from goldgate.verify.verification import verify

SUITE = "goldgate.yaml"
FILES = {
    SUITE: """\
        agent: agent.py:answer
        graders: [{python: grade.py:check}]
        timeout: 30
        concurrency: 1
        cases: [{id: a, input: 1}, {id: b, input: 2}, {id: c, input: 3}]
        """,
    "agent.py": """\
        from pathlib import Path

        def answer(n):
            Path("made").mkdir(exist_ok=True)
            Path(f"made/{n}.txt").write_text("done")
            with open("ledger.txt", "a") as ledger:
                ledger.write("paid" * (n == 3))
            return Path("prompt.txt").read_text()
        """,
    "prompt.txt": "Be right.",
    "grade.py": """\
        from pathlib import Path
        from one_version_rules import is_right

        def check(case, trace):
            return is_right(trace.output) and (Path(__file__).parent / "hidden").is_dir()
        """,
    "one_version_rules.py": """\
        def is_right(text):
            return text.startswith("Be")

        def unused():
            return 1
        """,
    "hidden/test_answer.py": "def test_it():\n    assert 1 + 1 == 2\n",
}


@pytest.fixture(autouse=True)
def fresh_rules():
    sys.modules.pop("one_version_rules", None)


@pytest.fixture(params=["git", "no git"])
def folder(request, repo):
    repo.commit(FILES)
    if request.param == "no git":
        (repo.root / ".git").rename(repo.root / ".aside")
    return repo


@pytest.fixture
def released(repo):
    repo.commit(FILES | {".gitignore": "made\nledger.txt\n"})
    write_baseline(goldgate.load().baseline(repeats=1), BASELINE_FILE)
    repo.commit()
    return repo


def stop_early():
    assert not goldgate.load().run(budget={"trials": 2}).results.complete


def changes():
    checks = goldgate.load().run().results.verdict.checks
    return "".join(c.reason for c in checks if c.name == "changes" and c.status == "block")


def test_resume_is_refused_until_the_edit_is_undone(folder):
    stop_early()
    for name in ("prompt.txt", "new.txt"):
        Path(name).write_text("Be wrong.")
        with pytest.raises(goldgate.BadInput, match=f"files have changed: {name}"):
            goldgate.load().run(resume=True)
        Path("prompt.txt").write_text("Be right.")
    Path("new.txt").unlink()
    assert goldgate.load().run(resume=True).results.verdict.decision == "pass"


def test_what_goldgate_and_the_agent_write_is_no_change(folder):
    reports = "--junit", "j.xml", "--markdown", "m.md", "--html", "r.html", "--csv", "t.csv"
    goldgate.load().run()
    stop_early()
    printed = folder.project.run("report", "--json", *reports, "--jsonl", "t.jsonl").stdout
    Path("results.json").write_text(printed)
    assert goldgate.load().run(resume=True).results.verdict.decision == "pass"


def test_an_ignored_file_is_no_change_unless_it_is_the_test(repo):
    repo.commit(FILES | {".gitignore": "notes.txt\nhidden\n"})
    stop_early()
    Path("notes.txt").write_text("Lunch.")
    repo.edit("hidden/test_answer.py", "assert 1 + 1 == 2", "pass")
    with pytest.raises(goldgate.BadInput, match=r"changed: hidden/test_answer.py\b(?!,)"):
        goldgate.load().run(resume=True)


def test_an_edit_during_the_run_is_no_pass(released):
    released.edit("agent.py", "    return", '    Path("prompt.txt").write_text("Be.")\n    return')
    verdict = goldgate.load().run().verdict
    assert verdict.decision == "inconclusive" and "prompt.txt changed while" in str(verdict)


def test_regrade_is_a_release_verdict_only_for_the_same_version(folder):
    first = goldgate.load().run().id
    folder.edit("one_version_rules.py", '"Be"', '"B"')
    assert goldgate.load().regrade(first).results.verdict.decision == "pass"
    folder.edit("prompt.txt", "right", "wrong")
    verdict = goldgate.load().regrade(first).results.verdict
    assert (verdict.decision, verdict.gated) == ("none", False)
    assert "prompt.txt changed" in str(verdict)


def test_a_baseline_takes_runs_of_one_version_and_todays_test(released):
    first = goldgate.load().run().id
    released.commit()
    runs = [first, goldgate.load().run().id]
    assert goldgate.load().baseline(from_runs=runs).cases["a"].trials == 2
    released.edit("prompt.txt", "right", "quick")
    with pytest.raises(goldgate.BadInput, match="another version"):
        goldgate.load().baseline(from_runs=[first, goldgate.load().run().id])
    released.edit("one_version_rules.py", '"Be"', '"B"')
    with pytest.raises(goldgate.BadInput, match="goldgate regrade"):
        goldgate.load().baseline(from_runs=[first])


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("one_version_rules.py", 'text.startswith("Be")', "True", "rules.py: is_right changed"),
        ("hidden/test_answer.py", "assert 1 + 1 == 2", "pass", "hidden/test_answer.py changed"),
        (SUITE, "timeout: 30", "timeout: 300", "timeout changed from 30 to 300"),
        (SUITE, "agent.py:answer", "{recorded: old.jsonl}", "swapped for a recording"),
        ("one_version_rules.py", "return 1", "return 2", None),
        (SUITE, "timeout: 30", "timeout: 20", None),
        ("prompt.txt", "right", "quick", None),
    ],
)
def test_run_and_verify_agree_on_what_the_test_is(released, file, old, new, words):
    traces = [{"case": case, "output": "Be right."} for case in "abc"]
    Path("old.jsonl").write_text("\n".join(map(json.dumps, traces)))
    released.edit(file, old, new)
    assert any(line.startswith("!") for line in released.changes()) == bool(words)
    assert words in changes() if words else not changes()


@pytest.mark.parametrize("left_over", [False, True])
def test_a_file_that_the_agent_writes_for_the_grader_is_not_the_test(repo, left_over):
    repo.commit(FILES | {".gitignore": "made\nledger.txt\nsolution.py\n"})
    repo.edit("agent.py", 'f"made/{n}.txt"', '"hidden/solution.py"')
    if left_over:
        goldgate.load().run()
    write_baseline(goldgate.load().baseline(repeats=1), BASELINE_FILE)
    Path("hidden/solution.py").write_text("another = 'answer'")
    assert not changes()


def test_a_baseline_without_the_test_gates_on_what_it_recorded(released):
    baseline = json.loads(Path(BASELINE_FILE).read_text())
    del baseline["test"]
    Path(BASELINE_FILE).write_text(json.dumps(baseline))
    released.edit(SUITE, "timeout: 30", "timeout: 300")
    assert not changes()
    released.edit(SUITE, "input: 1", "input: 0")
    assert "1 case edited" in changes()


def test_verify_compares_with_the_merge_base(small, monkeypatch):
    start = small.git("rev-parse", "HEAD")
    small.commit({"later.txt": "Work on main."})
    small.git("switch", "-c", "change", start)
    small.edit("cases.yaml", "expected: billing", "expected: accounts")
    small.commit({"agent.py": "def route(message):\n    return 'accounts'\n"})
    monkeypatch.delenv("GITHUB_BASE_REF", raising=False)
    found = verify(SuiteConfig.read(Path(SUITE)), None)
    assert (found.since, found.commit, found.verdict.decision) == ("main", start, "block")
    monkeypatch.setenv("CHANGE_TARGET", "release")
    with pytest.raises(goldgate.BadInput, match="git fetch origin"):
        verify(SuiteConfig.read(Path(SUITE)), None)
