"""What works on the local engine works on a healthy cluster."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from vendor import BAD_KEY

import goldgate

ECHO = "def handle(x): return x"
slow = pytest.mark.slow


def outcomes(results):
    return {trial["case"]: trial["outcome"] for trial in results["trials"]}


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir() if path.is_file())


def test_the_suites_files_arrive_without_its_answers_or_keys(project, cluster, monkeypatch):
    project.write(
        "agent.py",
        """
        import os, pathlib, subprocess
        from lib.words import WORD

        def handle(_):
            print("chatter")
            files = [p for p in pathlib.Path().rglob("*") if "__pycache__" not in p.parts]
            return {
                "home": [os.getcwd(), __file__],
                "files": sorted(str(p) for p in files if p.is_file()),
                "said": [WORD, subprocess.check_output("./bin/say", text=True)],
                "inherited": os.environ.get("ONLY_HERE"),
            }
        """,
    )
    project.write("lib/words.py", "WORD = 'word'")
    project.write("bin/say", "#!/bin/sh\nprintf said").chmod(0o755)
    project.write(".goldgateignore", "# a comment\r\nlogs/\r\n!.prompts\r\n")
    left_out = [".env", ".git/config", "env/pyvenv.cfg", "tls/a.pem", "logs/a", "old/store.db"]
    for name in [*left_out, ".prompts/a.txt"]:
        project.write(name, "x")
    project.write("cases.jsonl", {"id": "a", "input": 1, "expected": "the answer"})
    keys = {"agent": "agent.py:handle", "graders": ["equals"], "cases": "cases.jsonl"}
    project.write("goldgate.yaml", keys)
    project.run("run", "--store", "kept.db", code=1)
    monkeypatch.setenv("ONLY_HERE", "1")
    run = goldgate.load(project.root).run(engine=cluster.engine, store=project.root / "kept.db")
    output = run.trace(run.trials[0]).output
    assert all(Path(path).is_relative_to(cluster.temporary.resolve()) for path in output["home"])
    assert output["files"] == [".prompts/a.txt", "agent.py", "bin/say", "lib/words.py"]
    assert output["said"] == ["word", "said"] and output["inherited"] is None
    assert cluster.is_clean()


def test_a_hang_and_a_crash_each_cost_one_trial(project, suite, cluster):
    code = """
        import os, time
        def handle(x):
            print("chatter")
            if x == "hangs": time.sleep(600)
            if x == "crashes": os._exit(1)
            return x
        """
    suite(code, ["a", "hangs", "b", "crashes", "c"], timeout=2)
    done = project.run("run", "--json", *cluster.flags, code=1)
    expected = {"a": "pass", "hangs": "error", "b": "pass", "crashes": "error", "c": "pass"}
    assert outcomes(json.loads(done.stdout)) == expected
    assert "distributed" not in done.stderr and cluster.is_clean()


@slow
def test_more_trials_run_at_once_than_the_workers_have_threads(project, suite, cluster):
    code = f"""
        import os, pathlib, time
        def handle(x):
            arrived = pathlib.Path({str(project.root / ".arrived")!r})
            (arrived / str(x)).touch()
            while len(os.listdir(arrived)) < 40:
                time.sleep(0.05)
            return x
        """
    (project.root / ".arrived").mkdir()
    suite(code, range(40), concurrency=40, timeout=60)
    project.run("run", *cluster.flags, code=0)


@slow
def test_two_runs_share_a_cluster_and_keep_their_own_code(project, cluster):
    running = []
    for name in ("one", "two"):
        project.write(f"{name}/helper.py", f"NAME = {name!r}")
        code = "import helper, time\ndef handle(x): time.sleep(0.1); return helper.NAME"
        project.write(f"{name}/agent.py", code)
        cases = [{"id": str(n), "input": n, "expected": name} for n in range(100)]
        keys = {"agent": "agent.py:handle", "graders": ["equals"], "cases": cases}
        project.write(f"{name}/goldgate.yaml", keys)
        running.append(project.start("run", name, "--concurrency", 4, *cluster.flags))
    for process in running:
        said = process.communicate(timeout=120)
        assert process.returncode == 0, said


@slow
@pytest.mark.parametrize("form", ["relative", "absolute", "module"])
def test_code_above_the_suite_is_sent(project, cluster, form):
    project.write("src/app/__init__.py", "")
    project.write("src/app/prompt.txt", "text")
    code = """
        import pathlib
        from . import __file__ as package
        def handle(root):
            assert not package.startswith(root)
            return pathlib.Path(package).with_name("prompt.txt").read_text()
        """
    file = project.write("src/app/main.py", code)
    agent = {"relative": "../src/app/main.py", "absolute": file, "module": "app.main"}[form]
    cases = [{"id": "a", "input": str(project.root), "expected": "text"}]
    project.write(
        "evals/goldgate.yaml", {"agent": f"{agent}:handle", "graders": ["equals"], "cases": cases}
    )
    env = {"PYTHONPATH": "src"} if form == "module" else {}
    project.run("run", "evals", *cluster.flags, env=env, code=0)


@slow
def test_a_workers_secret_is_graded_but_never_stored(project, suite, cluster):
    code = "import os\ndef handle(x): return os.environ.get('WORKER_ONLY_TOKEN')"
    suite(code, ["a"], graders=["no_leaks", "equals"])
    done = project.run("run", "--json", *cluster.flags, code=1)
    assert "a secret (WORKER_ONLY_TOKEN)" in done.stdout
    assert "s3cret" not in done.stdout and b"s3cret" not in stored(project.root / ".goldgate")


@slow
def test_the_regression_gate_takes_the_same_trials_as_it_does_locally(project, suite, cluster):
    suite(ECHO, range(60), gate={"regression": {"margin": 0.2}})
    assert project.json("baseline", "--repeats", 4, *cluster.flags, code=0)["calls"] == 240
    project.run("run", *cluster.flags, code=0)
    project.write("agent.py", "def handle(x): return x if x % 2 else None")
    flags = ["run", "--seed", 1, "--concurrency", 1]
    here, there = project.json(*flags, code=1), project.json(*flags, *cluster.flags, code=1)
    assert outcomes(here) == outcomes(there) and here["metrics"]["trials"] == len(there["trials"])


@slow
@pytest.mark.parametrize("example", ["invoices", "support"])
def test_an_example_gives_the_same_results(project, cluster, example):
    shutil.copytree(Path(goldgate.__file__).parent / "examples" / example, project.root / "it")
    here, there = project.json("run", "it"), project.json("run", "it", *cluster.flags)
    assert outcomes(here) == outcomes(there) and "pass" in outcomes(there).values()
    assert here["verdict"]["decision"] == there["verdict"]["decision"]


@slow
def test_the_red_team_finds_the_same(project, cluster):
    shutil.copytree(Path(goldgate.__file__).parent / "examples" / "invoices", project.root / "it")
    flags = ["redteam", "it", "--agent", "gullible.py:handle", "--max-attacks", 6]
    here, there = project.json(*flags, code=1), project.json(*flags, *cluster.flags, code=1)
    assert (here["attacks"], here["breaches"]) == (there["attacks"], there["breaches"])


@slow
def test_each_trial_has_its_own_sandbox_and_reference(project, suite, cluster):
    code = """
        import sqlite3
        def rows(ctx):
            return sqlite3.connect(ctx.sandboxes["sql"]["path"], isolation_level=None)
        def total(ctx):
            return rows(ctx).execute("SELECT sum(n) FROM t").fetchone()[0]
        def handle(n, ctx):
            rows(ctx).execute("INSERT INTO t VALUES (?)", [n])
            return total(ctx)
        """
    project.write("schema.sql", "CREATE TABLE t (n INTEGER PRIMARY KEY); INSERT INTO t VALUES (99)")
    project.write(
        "checks.py", "def grew(case, trace): return len(trace.state.after['sql']['t']) == 2"
    )
    cases = [{"id": str(n), "input": n, "expected": {"python": "agent.py:total"}} for n in range(8)]
    cases += [{"id": "known", "input": 1, "expected": 100}]
    graders = ["equals", {"python": "checks.py:grew"}]
    suite(code, [], cases=cases, graders=graders, sandboxes={"sql": {"setup": "schema.sql"}})
    project.run("run", *cluster.flags, code=0)
    assert cluster.is_clean()


@slow
def test_one_hosted_account_is_never_in_two_trials(project, suite, cluster, vendor):
    code = f"""
        import os, time
        def reset(address): pass
        def handle(x):
            os.mkdir(held := {str(project.root / ".held")!r})
            time.sleep(0.1)
            os.rmdir(held)
            return x
        """
    hosted = {"url": vendor.url, "key": "${WORKER_ONLY_TOKEN}", "reset": "agent.py:reset"}
    suite(code, range(8), sandboxes={"hosted": hosted})
    project.run("run", *cluster.flags, code=0)


@slow
def test_a_cassette_is_recorded_here_and_replayed_there(project, suite, cluster):
    project.write("tools.py", "def look(x): return x")
    tools = {"look": {"risk": "read_only", "python": "tools.py:look", "cassette": "tape.json"}}
    suite("def handle(x, ctx): return ctx.call('look', x=x)", ["a", "b"], tools=tools)
    project.run("run", "--record", *cluster.flags, code=0)
    project.write("tools.py", "def look(x): raise OSError")
    project.run("run", *cluster.flags, code=0)


@slow
def test_a_command_runs_there(project, suite, cluster):
    project.write("agent.sh", f'#!/bin/sh\n[ "$PWD" != "{project.root}" ] && cat').chmod(0o755)
    suite("", ["a", "b"], agent={"command": str(project.root / "agent.sh")})
    project.run("run", *cluster.flags, code=0)
    suite("print(input())", ["a", "b"], agent={"command": [sys.executable, "agent.py"]})
    project.run("run", *cluster.flags, code=0)


@slow
def test_a_model_talks_with_the_workers_key_and_a_bad_one_stops_the_run(
    project, suite, cluster, vendor
):
    project.write("prompt.md", "Be brief.")
    agent = {"model": "openai/m", "base_url": vendor.url, "prompt": "prompt.md"}
    suite("", [], agent=agent, cases=[{"id": "a", "turns": ["Hi", "Bye"], "expected": "Hello."}])
    vendor.reply = BAD_KEY
    stopped = project.run("run", *cluster.flags, code=3).stderr
    assert "--resume" in stopped and "dummy-on-the-worker" not in stopped
    vendor.reply = "Hello."
    project.run("run", "--resume", *cluster.flags, code=0)
    assert all("dummy-on-the-worker" in str(headers) for headers in vendor.headers)
    said = [message["content"] for message in vendor.requests[-1]["messages"]]
    assert said == ["Be brief.", "Hi", "Hello.", "Bye"]


@slow
def test_a_call_after_the_last_trial_still_counts(project, suite, cluster):
    code = """
        import contextlib, threading
        def handle(x, ctx):
            def pay():
                with contextlib.suppress(Exception):
                    ctx.call("pay")
            threading.Timer(0.5, pay).start()
            return x
        """
    suite(code, ["a"], tools={"pay": {"returns": 1}})
    here, there = project.json("run", code=3), project.json("run", *cluster.flags, code=3)
    assert here["strays"] == there["strays"] != []


@slow
def test_a_simulated_user_talks_there_and_its_key_is_checked_first(project, suite, cluster, vendor):
    user = {"model": "openai/u", "base_url": vendor.url}
    cases = [{"id": "a", "user": {"goal": "Greet.", "max_turns": 1}, "expected": "Hello."}]
    code = "def handle(message): return message"
    suite(code, [], cases=cases, user=user | {"api_key_env": "ONLY_HERE"})
    refused = project.run("run", *cluster.flags, env={"ONLY_HERE": "dummy"}, code=2).stderr
    assert "the worker" in refused and "ONLY_HERE" in refused and not vendor.requests
    suite(code, [], cases=cases, user=user)
    project.run("run", *cluster.flags, code=0)
