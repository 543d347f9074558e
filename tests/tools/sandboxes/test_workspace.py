import json
import os
import socket
import subprocess
import sys
import time
import uuid

import psutil
import pytest

import goldgate
from goldgate.records.errors import BadInput
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.parts import code_changes, code_hashes

pytestmark = pytest.mark.usefixtures("bubblewrap")

# The agent runs each case's input as a script, so a case says what a coding agent might do.
SHELL = {"command": ["sh", "-c", "{{input}}"]}


@pytest.fixture
def run(project):
    """Run scripts, or whole cases, in workspaces of `repo`, and return their trials."""
    project.write("repo/app.py", "answer = 1\n")

    def run(*cases, workspace=None, **keys):
        cases = [case if isinstance(case, dict) else {"input": case} for case in cases]
        sandboxes = {"workspace": {"from": "repo"} | (workspace or {})} | keys.pop("sandboxes", {})
        suite = {"agent": SHELL, "graders": [{"regex": "^"}], "cases": "cases.yaml", "retries": 0}
        project.write("cases.yaml", [{"id": str(n)} | case for n, case in enumerate(cases)])
        file = project.write("goldgate.yaml", suite | {"sandboxes": sandboxes} | keys)
        done = goldgate.load(file).run()
        return [(t, done.trace(t)) for t in sorted(done.trials, key=lambda t: t.case)]

    return run


def outputs(results):
    assert [trial.error for trial, _ in results if trial.error] == []
    return [trace.output for _, trace in results]


def git(folder, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def test_each_trial_gets_the_same_fresh_copy_and_the_trace_holds_its_diff(project, run):
    script = "pwd; ls -la; cat app.py; echo 'answer = 2' >app.py; echo x >new.txt"
    results = run(script, script, concurrency=1)
    first, second = outputs(results)
    assert first == second and first.startswith("/goldgate/workspace\n")
    assert first.count("Jan  1  2000") + first.count("Dec 31  1999") == 3  # so replay can match
    diff = results[0][1].changes.diff
    assert "-answer = 1\n+answer = 2\n" in diff and "+++ b/new.txt" in diff
    assert (project.root / "repo/app.py").read_text() == "answer = 1\n"


def test_a_case_overrides_the_folder_or_adds_files_and_the_state_is_the_files(project, run):
    project.write("other/b.txt", "b")
    project.write("more/deep/c.txt", "c")
    fixture = {"from": "other", "add": "more", "files": {"d.txt": "d", "b.txt": None}}
    checks = [
        {"path": "workspace.files", "equals": {"d.txt": "dd", "deep/c.txt": "c"}},
        {"path": "workspace.changed", "equals": ["d.txt"]},
    ]
    case = {"input": "printf d >>d.txt; echo .", "graders": [{"state": checks}]}
    escaping = {"input": "true", "fixture": {"workspace": {"files": {"../x": ""}}}}
    (good, _), (bad, _) = run(case | {"fixture": {"workspace": fixture}}, escaping)
    assert good.outcome == "pass", good.reason
    assert bad.outcome == "ungraded" and "is not a path in the workspace" in bad.error


def test_a_ref_gives_its_files_without_the_history_or_the_suite(project):
    project.write("app.py", "old\n")
    suite = {"agent": SHELL, "sandboxes": {"workspace": {"from": "..", "ref": "v1"}}}
    script = "cat app.py; ls; git log --all --format=%s; git status --short"
    suite["cases"] = [{"input": script, "expected": "old\napp.py\nStart"}]
    file = project.write("evals/goldgate.yaml", suite | {"graders": ["equals"]})
    for command in ("init", "add .", "commit -m old", "tag v1"):
        git(project.root, *command.split())
    project.write("app.py", "the solution\n")
    git(project.root, "commit", "-am", "solved")
    [trial] = goldgate.load(file).run().trials
    assert trial.outcome == "pass", trial.reason


def test_the_agent_reads_only_what_it_is_shown_and_writes_only_its_workspace(
    project, run, tmp_path_factory, monkeypatch
):
    home = tmp_path_factory.mktemp("home")
    (home / "notes.txt").write_text("private")
    monkeypatch.setenv("HOME", str(home))
    root = project.root
    hidden, shown = project.write("hidden/test_app.py", "private"), project.write("lib/a", "shown")
    private = [hidden, root / "cases.yaml", root / ".goldgate/store.db", home / "notes.txt"]
    reads = [f"cat {path} 2>/dev/null || echo no" for path in (*private, shown)]
    writes = [f"(echo x >{path}) 2>/dev/null || echo no" for path in (shown, "../x")]
    original = f"mkdir -p {root}/repo; echo x >{root}/repo/app.py; echo tried"
    results = run(*reads, *writes, original, workspace={"show": ["lib"]})
    assert outputs(results) == ["no"] * 4 + ["shown", "no", "no", "tried"]
    assert all(path.exists() for path in private)
    assert (root / "repo/app.py").read_text() == "answer = 1\n"


def test_a_shown_folder_still_hides_the_suite_and_the_other_trials(project, monkeypatch):
    project.write("lib.txt", "shown")
    (project.root / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(project.root / "tmp"))
    script = f"cd {project.root} && find . -type f -size +0"
    project.write("cases.yaml", [{"input": script, "expected": "./lib.txt"}])
    workspace = {"from": "repo", "show": [".."]}
    project.write("evals/repo/app.py", "answer = 1\n")
    suite = {"agent": SHELL, "sandboxes": {"workspace": workspace}, "cases": "../cases.yaml"}
    file = project.write("evals/goldgate.yaml", suite | {"graders": ["equals"]})
    [trial] = goldgate.load(file).run().trials
    assert trial.outcome == "pass", trial.reason


def test_the_agent_reaches_a_loopback_server_only_if_it_is_given_it(run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port} && sleep 0.1' 2>/dev/null; echo $?"
        server.setblocking(False)
        assert outputs(run(script)) == [1]
        with pytest.raises(BlockingIOError):
            server.accept()
        for network in ([port], True):
            assert outputs(run(script, workspace={"network": network})) == [0]
            server.accept()[0].close()


@pytest.mark.slow
def test_the_agent_reaches_the_gateway_and_its_other_sandboxes(project, run):
    project.write(
        "agent.py",
        """
        import json, os, smtplib, sqlite3, urllib.request

        token = {"Authorization": "Bearer " + os.environ["GOLDGATE_TOOLS_TOKEN"]}
        url = os.environ["GOLDGATE_TOOLS_URL"] + "/look"
        print(urllib.request.urlopen(urllib.request.Request(url, b"{}", token)).read().decode())
        with smtplib.SMTP(os.environ["SMTP_HOST"], int(os.environ["SMTP_PORT"]), "localhost") as s:
            s.sendmail("a@shop.example", "b@shop.example", "Subject: hi\\n\\nhi")
        with sqlite3.connect(os.environ["GOLDGATE_SQL_PATH"]) as database:
            database.executescript("create table t (n); insert into t values (7)")
        """,
    )
    checks = [{"path": "length(mail.messages)", "equals": 1}]
    [(trial, trace)] = run(
        "",
        agent={"command": [sys.executable, "agent.py"]},
        sandboxes={"mail": {}, "sql": {}},
        tools={"look": {"risk": "read_only", "returns": "seen"}},
        graders=[{"state": checks}],
    )
    assert trial.outcome == "pass", trial.reason
    assert [action.result for action in trace.actions] == ["seen"]
    assert '"n": 7' in json.dumps(trace.state.after["sql"])


def running(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


@pytest.mark.parametrize("ending", ["echo done", pytest.param("sleep 60", marks=pytest.mark.slow)])
def test_nothing_that_the_agent_started_outlives_its_trial(run, ending):
    mark = f"60.{uuid.uuid4().int % 10**9}"
    start = f"setsid sh -c 'touch up; exec sleep {mark}' >/dev/null 2>&1 &"
    [(_, trace)] = run(f"{start} until [ -e up ]; do sleep 0.01; done; {ending}", timeout=3)
    assert list(trace.changes.files) == ["up"] and running(mark) == []


@pytest.mark.slow
def test_the_agent_ends_when_goldgate_is_killed(project, tmp_path_factory):
    mark = f"60.{uuid.uuid4().int % 10**9}"
    suite = {"agent": SHELL, "sandboxes": {"workspace": {}}, "graders": [{"regex": "^"}]}
    project.write("goldgate.yaml", suite | {"cases": [{"input": f"setsid -w sleep {mark}"}]})
    deadline = time.monotonic() + 30
    with project.start("run", env={"TMPDIR": str(tmp_path_factory.mktemp("tmp"))}) as process:
        while not (found := running(mark)) and time.monotonic() < deadline:
            time.sleep(0.05)
        process.kill()
    assert found
    while running(mark) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert running(mark) == []


@pytest.mark.slow
def test_an_agent_past_a_limit_is_stopped_and_the_limit_is_named(run):
    results = run(
        "text=$(head -c 40000000 /dev/zero | tr '\\0' x); sleep 20",
        "for n in $(seq 12); do sleep 20 & done; wait",
        "for n in 1 2 3; do head -c 1000000 /dev/zero >$n; done",
        workspace={"memory_mib": 20, "processes": 10, "disk_mib": 2},
    )
    for (trial, _), limit in zip(results, ("memory_mib", "processes", "disk_mib"), strict=True):
        assert trial.outcome == "error" and f"`{limit}`" in trial.error


def test_odd_files_that_the_agent_leaves_are_read_safely_and_removed(project, run, monkeypatch):
    (scratch := project.root / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    secret = project.write("secret.txt", "private")
    script = f"ln -s {secret} link; mkfifo pipe; mkdir d; printf '\\377\\0' >d/f; chmod 0 d/f d"
    [(trial, trace)] = run(f"{script}; echo ok")
    assert trial.outcome == "pass" and "private" not in str(trace.changes)
    assert {name: f.kind for name, f in trace.changes.files.items()} == {
        "link": "link",
        "d/f": "binary",
    }
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"workspace": {"from": "."}}, "would give the agent the suite"),
        ({"workspace": {"from": "nowhere"}}, "there is no folder 'nowhere'"),
        ({"workspace": {"show": ["."]}}, "would give away the suite"),
        ({"workspace": {"show": ["nowhere"]}}, "there is no 'nowhere'"),
        ({"workspace": {"ref": "v1"}}, "git finds no repository"),
        ({"sandboxes": {"second": {"kind": "workspace"}}}, "only one workspace"),
        ({"agent": "os.path:basename"}, "only a command can be confined"),
        ({"agent": {"command": ["sh", "-c", "echo {{input}}"]}}, "only be a whole argument"),
    ],
)
def test_what_cannot_be_kept_from_the_agent_is_refused(run, keys, words):
    with pytest.raises(BadInput, match=words):
        run("true", **keys)


def test_without_bubblewrap_it_takes_the_users_word(project, run, monkeypatch):
    (programs := project.root / "bin").mkdir()
    for name in ("sh", "cp", "rm"):
        (programs / name).symlink_to(f"/bin/{name}")
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(BadInput, match="apt-get install bubblewrap"):
        run("echo hi")
    [(_, trace)] = run("echo $PWD; echo x >app.py", workspace={"confine": False})
    assert not os.path.exists(trace.output) and list(trace.changes.files) == ["app.py"]


@pytest.mark.parametrize("ref", [None, "start"])
@pytest.mark.parametrize("source", ["..", "../src"])
def test_other_files_in_the_workspace_are_a_changed_test(project, source, ref):
    def commit(name, text):
        project.write(name, text)
        for command in ("init", "add .", "commit -m next", "tag -f start"):
            git(project.root, *command.split())

    keys = {"agent": SHELL, "sandboxes": {"workspace": {"from": source, "ref": ref}}}
    file = project.write("evals/goldgate.yaml", keys | {"cases": [{"input": "true"}]})
    commit("src/app.py", "n = 1\n")
    config = SuiteConfig.read(file)
    then = code_hashes(config)
    commit("evals/notes.txt", "Not copied.")
    assert code_changes(then, config) == []
    commit("src/app.py", "n = 1  # should be 2\n")
    changed = f"the workspace {source} at start" if ref else "../src/app.py"
    assert code_changes(then, config) == [changed]


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["repo/app.py", "hidden/check.sh"])
def test_a_gate_does_not_pass_on_other_files_than_its_baselines(project, edited):
    project.write("repo/app.py", "n = 1\n")
    project.write("hidden/check.sh", "true\n")
    keys = {"agent": SHELL, "sandboxes": {"workspace": {"from": "repo"}}}
    keys |= {"cases": [{"input": "true"}], "gate": {"regression": {"margin": 0.5}}}
    keys["graders"] = [{"command": {"run": "sh check.sh", "add": "hidden", "guard": True}}]
    project.write("goldgate.yaml", keys)
    project.run("baseline", code=0)
    project.run("run", code=0)
    project.write(edited, (project.root / edited).read_text() + "# edited\n")
    done = project.run("run")
    assert done.returncode and "changed" in done.stdout + done.stderr
