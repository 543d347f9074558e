import json
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "t0ken-made-up-for-this-test"


def run(project, agent, inputs, code, env=None, **settings):
    cases = [{"id": text, "input": {"q": text}, "expected": text} for text in inputs]
    suite = {"agent": agent, "cases": cases, "graders": ["equals"], "retries": 0}
    project.write("goldgate.yaml", suite | settings)
    return {t["case"]: t for t in project.json("run", code=code, env=env)["trials"]}


def test_a_command(project):
    project.write(
        "agent.py",
        """
        import json, subprocess, sys, time
        q = json.load(sys.stdin)["q"]
        if q == "text":
            print(q)
        elif q == "report":
            print(json.dumps({"output": q, "usage": {"total_tokens": 7}, "messages": [{}]}))
        elif q == "leaves a child":
            subprocess.Popen(["sleep", "600"])
            print(json.dumps(q))
        elif q == "fails":
            print(q)
            sys.exit("no luck")
        elif q == "down":
            sys.exit(75)
        elif q == "floods":
            while True:
                print("x" * 100_000)
        else:
            time.sleep(600)
        """,
    )
    inputs = ["text", "report", "leaves a child", "fails", "down", "floods", "hangs"]
    agent = {"command": [sys.executable, "agent.py"]}
    trials = run(project, agent, inputs, 1, env={"GOLDGATE_MAX_RECORD_MIB": "1"}, timeout=3)
    assert [t["outcome"] for t in trials.values()] == [
        *("pass", "pass", "pass", "error", "ungraded", "error", "error")
    ]
    assert (trials["report"]["tokens"], trials["report"]["messages"]) == (7, 1)
    assert trials["fails"]["error"] == "the command exited with code 1: no luck"
    assert "GOLDGATE_MAX_RECORD_MIB" in trials["floods"]["error"]


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        q = body.get("q") or body["messages"][0]
        if q == "hangs":
            time.sleep(3)
            return
        reply = {"data": {"text": q}, "usage": {"prompt_tokens": 2, "completion_tokens": 3}}
        if q == "echoes":
            reply = {"data": {"text": self.headers["X-Key"]}}
        known = self.headers["X-Key"] == TOKEN
        self.send_response(int(q) if q.isdigit() else 200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({} if q == "empty" else reply).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_an_endpoint(project, url):
    agent = {
        "http": url,
        "headers": {"X-Key": "${AGENT_LOGIN}"},
        "body": {"messages": ["{{input.q}}"]},
        "answer": "data.text",
    }
    inputs = ['say "hi"', "500", "503", "empty", "hangs", "echoes"]
    trials = run(project, agent, inputs, 1, env={"AGENT_LOGIN": TOKEN}, timeout=1.5)
    assert [t["outcome"] for t in trials.values()] == [
        *("pass", "error", "ungraded", "error", "error", "fail")
    ]
    assert trials['say "hi"']["tokens"] == 5
    assert "nothing at 'data.text'" in trials["empty"]["error"]
    assert trials["echoes"]["output"] == "[secret: X-Key]"
    for file in (project.root / ".goldgate").iterdir():
        assert TOKEN.encode() not in file.read_bytes()


def test_a_dead_endpoint_is_inconclusive(project):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        trials = run(project, {"http": f"http://127.0.0.1:{ours.getsockname()[1]}"}, ["a"], 3)
    assert "not reached" in trials["a"]["error"]


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (None, "names no agent"),
        ({"comand": ["x"]}, "Did you mean 'command'?"),
        ({"command": ["no-such-program"]}, "there is no program"),
        ({"http": "nowhere"}, "is not a URL"),
        ({"http": "http://127.0.0.1:1", "headers": {"A": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"http": "http://127.0.0.1:1", "answer": "a["}, "is not a path"),
        ({"recorded": "none.jsonl"}, "none.jsonl"),
    ],
)
def test_unusable_agents(project, agent, words):
    cases = [{"id": "a", "expected": 1}]
    project.write("goldgate.yaml", {"agent": agent, "cases": cases, "graders": ["equals"]})
    assert words in project.run("run", code=2).stderr


def record(project, traces):
    project.write("traces.jsonl", "".join(json.dumps(trace) + "\n" for trace in traces))


def test_five_recorded_incidents_pass_an_exact_gate(project):
    seconds = [95, 110, 80, 180, 90]
    record(
        project,
        [{"case": f"I{s}", "output": {"root_cause": s != 180}, "seconds": s} for s in seconds],
    )
    suite = {
        "agent": {"recorded": "traces.jsonl"},
        "cases": [{"id": f"I{s}", "expected": {"root_cause": True}} for s in seconds],
        "graders": [{"equals": {"field": "root_cause"}}],
        "gate": {"min": {"accuracy": 0.8}, "max": {"false_positive_rate": 0.2}},
    }
    project.write("goldgate.yaml", suite)
    metrics = project.json("run", code=0)["metrics"]
    assert (metrics["accuracy"], metrics["false_positive_rate"]) == (0.8, 0.2)
    assert metrics["mean_seconds"] == 111

    suite["cases"].append({"id": "new", "expected": {"root_cause": True}})
    project.write("goldgate.yaml", suite)
    assert "no trace for 1 case: new" in project.run("run", code=2).stderr


def test_a_recording_brings_its_own_cases_and_repeats(project):
    record(
        project, [{"case": c, "label": ok} for c, ok in [("a", True), ("a", False), ("b", True)]]
    )
    project.write("goldgate.yaml", {"agent": {"recorded": "traces.jsonl"}, "graders": ["label"]})
    metrics = project.json("run", "--no-gate", code=0)["metrics"]
    assert (metrics["cases"], metrics["trials"], metrics["accuracy"]) == (2, 3, 0.75)
    assert metrics["mean_seconds"] is None
    assert project.json("run", "--repeats", "1", code=0)["metrics"]["trials"] == 2


@pytest.mark.parametrize("kind", ["python", "command"])
@pytest.mark.parametrize("proxy", [False, True], ids=["plain", "with addresses"])
def test_the_agent_is_not_told_where_the_answers_are_stored(project, vendor, kind, proxy):
    project.write(
        "agent.py",
        """
        import os
        def handle(q):
            return os.environ.get("GOLDGATE_STORE") or os.environ["OTHER"]
        if __name__ == "__main__":
            print(handle(None))
        """,
    )
    agent = {kind: "agent.py:handle" if kind == "python" else [sys.executable, "agent.py"]}
    env = {"GOLDGATE_STORE": str(project.root / "team.db"), "OTHER": "inherited"}
    settings = {"proxy": {"openai": vendor.url}} if proxy else {}
    run(project, agent, ["inherited"], 0, env, **settings)
    assert (project.root / "team.db").exists()
