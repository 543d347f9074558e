import asyncio
import sqlite3
import subprocess

import pytest

import goldgate

CASES = [
    {"id": "a", "input": 1, "expected": 1, "tags": ["easy"], "golden": True},
    {"id": "b", "input": 2, "expected": 0, "tags": ["hard"]},
]


def echo_suite(**keys):
    return goldgate.Suite(**{"agent": lambda x: x, "cases": CASES, "graders": ["equals"]} | keys)


def test_a_run_from_python():
    run = echo_suite(gate={"min": {"accuracy": 0.5}}).run(store=":memory:", repeats=2)
    assert (run.metrics["accuracy"], run.verdict.decision) == (0.5, "pass")
    assert [(t.case, t.repeat) for t in run.trials] == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    assert run.slices["hard"]["accuracy"] == 0
    assert run.to_dict()["trials"][3]["output"] == 2


def test_with_no_gate_every_case_must_pass():
    suite = echo_suite()
    assert suite.run(store=":memory:").verdict.decision == "block"
    assert suite.run(store=":memory:", golden_only=True).verdict.decision == "pass"
    for only_a in ({"tags": ["easy"]}, {"ids": "a"}):
        assert suite.run(store=":memory:", **only_a).verdict.decision == "none"


def test_inside_an_event_loop():
    async def main():
        ours = asyncio.get_running_loop()

        async def agent(x):
            return x if asyncio.get_running_loop() is ours else None

        awaited = await echo_suite(agent=agent).arun(store=":memory:")
        return awaited.metrics["accuracy"], echo_suite().run(store=":memory:").metrics["accuracy"]

    assert asyncio.run(main()) == (0.5, 0.5)


def test_concurrency_is_reached_and_never_passed():
    in_flight = [0]

    async def agent(x):
        in_flight.append(in_flight[-1] + 1)
        await asyncio.sleep(0)
        in_flight.append(in_flight[-1] - 1)

    echo_suite(agent=agent, repeats=20, concurrency=7).run(store=":memory:")
    assert max(in_flight) == 7


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({"grader": []}, {}, "Did you mean 'graders'"),
        ({"graders": []}, {}, "'a'"),
        ({"cases": []}, {}, "no case"),
        ({"cases": None}, {}, "cases"),
        ({"cases": [{"id": "a", "input": 1}]}, {}, "expected"),
        ({"gate": {"min": {"acuracy": 1}}}, {}, "Did you mean 'accuracy'"),
        ({}, {"tags": ["eazy"]}, "easy"),
        ({}, {"repeats": 0}, "at least 1"),
        ({}, {"store": "mysql://user:hunter2@127.0.0.1/db"}, "mysql:// address is not"),
    ],
)
def test_bad_input_is_refused_before_any_call(keys, options, words):
    calls = []
    with pytest.raises(goldgate.BadInput) as refusal:
        echo_suite(agent=calls.append, **keys).run(**{"store": ":memory:"} | options)
    assert words in str(refusal.value)
    assert not calls


def test_secrets_stay_out_of_the_store(tmp_path, monkeypatch):
    own, shaped = 'made-up "pass" word 1', "sk-" + "A1b2" * 8
    monkeypatch.setenv("SHOP_PASSWORD", own)
    suite = echo_suite(agent=lambda x: f"use {own} or\n{shaped}", graders=["no_leaks", "equals"])
    run = suite.run(store=tmp_path)
    assert run.trace(run.trials[0]).output == "use [secret: SHOP_PASSWORD] or\n[secret: API key]"
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"word 1" not in stored
    assert shaped.encode() not in stored
    assert suite.regrade(store=tmp_path).trials[0].grades[0].status == "fail"


def test_a_store_that_is_not_ours_to_use_is_left_untouched(tmp_path):
    newer, foreign, junk = (tmp_path / f"{name}.db" for name in ("newer", "foreign", "junk"))
    echo_suite().run(store=newer)
    for path, sql in [
        (newer, "INSERT INTO goldgate_migrations VALUES (999, 'later')"),
        (foreign, "CREATE TABLE orders (id)"),
    ]:
        connection = sqlite3.connect(path, isolation_level=None)
        connection.execute(sql)
        connection.close()
    junk.write_text("not a database, but long enough to have a header")
    for path, words in [(newer, "newer"), (foreign, "another program"), (junk, "not a database")]:
        before = path.read_bytes()
        with pytest.raises(goldgate.BadInput, match=words):
            echo_suite().run(store=path)
        assert path.read_bytes() == before


def test_a_run_is_traced_to_versions(project):
    def git(*args):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
        return subprocess.check_output(command, cwd=project.root, text=True).strip()

    project.write("agent.py", "def answer(x): return x")
    suite = {"agent": "agent.py:answer", "cases": CASES, "graders": ["equals"]}
    project.write("goldgate.yaml", suite)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    first = project.json("run")
    assert first["versions"]["git_commit"] == git("rev-parse", "HEAD")
    assert first["versions"]["git_dirty"] is False

    project.write("goldgate.yaml", suite | {"cases": [CASES[0], CASES[1] | {"expected": 2}]})
    second = project.json("run")
    changed = {key for key, value in first["versions"].items() if second["versions"][key] != value}
    assert changed == {"cases", "git_dirty"}
    assert [first["case_hashes"][c] == second["case_hashes"][c] for c in "ab"] == [True, False]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "goldgate init"),
        ("", "empty"),
        ("agent: [", "line"),
        ("- a list", "expected a mapping"),
        ("name: x\ngate:\n  mni: {}", "goldgate.yaml, line 3, gate.mni: unknown key"),
        ("agent: a.py:f\ngraders: [equals]\ncases:\n  - id: a\n    input: 1", "line 4"),
    ],
)
def test_bad_suite_files(project, text, words):
    if text is not None:
        project.write("goldgate.yaml", text)
    project.write("a.py", "f = lambda text: text")
    assert words in project.run("run", code=2).stderr
    assert project.json("run", code=2)["exit_code"] == 2


def test_an_agent_that_always_crashes_meets_no_limit():
    suite = echo_suite(agent=lambda x: 1 / 0, cases=CASES[1:], gate={"max": {"mean_seconds": 9}})
    assert suite.run(store=":memory:").verdict.decision == "block"
    assert suite.run(store=":memory:", gate=False).verdict.decision == "inconclusive"


def test_suites_of_one_name_keep_their_own_runs_in_a_shared_store(project):
    for folder, answer in [("bad", "0"), ("good", "x")]:
        project.write(f"{folder}/agent.py", f"def answer(x): return {answer}")
        suite = {"agent": "agent.py:answer", "cases": CASES[:1], "graders": ["equals"]}
        project.write(f"{folder}/goldgate.yaml", suite)
        project.run("run", folder, "--store", "shared")
    project.run("regrade", "bad", "--store", "shared", code=1)


def test_a_grader_that_ends_the_process_is_no_pass(project):
    project.write("code.py", "import os\ndef answer(x): return x\ndef check(c, t): os._exit(0)")
    suite = {"agent": "code.py:answer", "cases": CASES, "graders": [{"python": "code.py:check"}]}
    project.write("goldgate.yaml", suite)
    assert "a grader called os._exit" in project.run("run", code=3).stderr
