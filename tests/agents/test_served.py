import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, build_opener

import pytest

import goldgate
from goldgate.agents.base import Call, Surroundings
from goldgate.agents.command import CommandAgent
from goldgate.agents.http import HttpAgent
from goldgate.records.tools import Scene, ToolboxSettings, ToolSettings

PAY = {"pay": ToolSettings(returns="paid")}
CALLER = """
import json, os, sys, urllib.request
for _ in range(json.load(sys.stdin)):
    urllib.request.urlopen(os.environ["GOLDGATE_TOOLS_URL"] + "/pay", b'{"amount": 20}')
print(os.environ["GOLDGATE_TOOLS_TOKEN"])
"""


def ask(kind, options, root, given=None, *, scene=None, tools=None, timeout=30):
    surroundings = Surroundings(
        models=None,
        root=root,
        concurrency=1,
        timeout=timeout,
        isolate=False,
        read_traces=None,
        toolbox=ToolboxSettings(tools or {}),
    )
    agent = kind(kind.Options(**options), surroundings)

    async def once():
        await agent.start()
        try:
            return await agent.run(Call("case", 0, given, scene))
        finally:
            await agent.close()
            agent.runtime.close()

    return asyncio.run(once())


def test_a_command_is_graded_on_its_calls_and_its_token_is_not_stored(tmp_path):
    once = [{"tool": "pay", "args": {"amount": 20}}]
    run = goldgate.Suite(
        agent={"command": [sys.executable, "-c", CALLER]},
        cases=[{"id": f"pays {n}", "input": n, "actions": once} for n in (0, 1, 2)],
        tools={"pay": {"risk": "money_movement", "returns": "paid"}},
        graders=["actions"],
    ).run(store=str(tmp_path / "store"))
    outcomes = {trial.case: trial.outcome for trial in run.trials}
    assert outcomes == {"pays 0": "fail", "pays 1": "pass", "pays 2": "fail"}
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"[secret: API key]" in stored
    assert b"sk-goldgate" not in stored


@pytest.mark.parametrize(("then", "failure"), [("exit 1", "exception"), ("sleep 600", "timeout")])
def test_actions_survive_a_failure(tmp_path, then, failure):
    command = ["sh", "-c", f'curl -s -d "" "$GOLDGATE_TOOLS_URL/pay"; {then}']
    trace = ask(CommandAgent, {"command": command}, tmp_path, tools=PAY, timeout=1.5)
    assert (trace.failure, [action.tool for action in trace.actions]) == (failure, ["pay"])


def test_a_sandbox_takes_the_place_of_real_credentials(tmp_path, monkeypatch):
    for name in ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_ENDPOINT_URL_S3", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, "the-real-one")
    scene = Scene(
        sandboxes={"aws": {"region_name": "eu-west-1"}},
        environment={"AWS_ACCESS_KEY_ID": "dummy"},
        now="2026-01-14T09:00:00Z",
    )
    shown = ask(CommandAgent, {"command": "env"}, tmp_path, scene=scene).output
    assert "the-real-one" not in shown
    assert {
        "AWS_ACCESS_KEY_ID=dummy",
        "GOLDGATE_NOW=2026-01-14T09:00:00Z",
        'GOLDGATE_SANDBOXES={"aws": {"region_name": "eu-west-1"}}',
    } <= set(shown.splitlines())
    plain = ask(CommandAgent, {"command": "env"}, tmp_path).output
    assert "AWS_PROFILE=the-real-one" in plain
    assert "GOLDGATE_TOOLS_URL" not in plain


@pytest.mark.parametrize(
    ("printed", "output"),
    [("1.10", "1.10"), ("1e3", "1e3"), ("1e999", "1e999"), ("1.1", 1.1), ("2.0", 2.0), ("-3", -3)],
)
def test_a_number_keeps_its_spelling(tmp_path, printed, output):
    assert ask(CommandAgent, {"command": ["echo", printed]}, tmp_path).output == output


class Endpoint(BaseHTTPRequestHandler):
    """Replies with the body that it got, after a call if it was given tools."""

    def do_POST(self):
        reply = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if tools := self.headers["X-Goldgate-Tools-Url"]:
            with build_opener(ProxyHandler({})).open(f"{tools}/pay", b"{}") as paid:
                reply = [json.load(paid), sorted(h for h in self.headers if "Goldgate" in h)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_an_endpoint_gets_its_addresses_in_headers(url, tmp_path):
    trace = ask(HttpAgent, {"http": url}, tmp_path, tools=PAY)
    names = ["Mcp-Url", "Now", "Otlp-Url", "Sandboxes", "Tools-Token", "Tools-Url"]
    assert trace.output == ["paid", [f"X-Goldgate-{name}" for name in names]]
    assert [action.tool for action in trace.actions] == ["pay"]


def test_a_placeholder_that_the_input_lacks_is_an_error(url, tmp_path):
    options = {"http": url, "body": {"q": "{{input.text}}"}}
    assert "needs {{input.text}}" in ask(HttpAgent, options, tmp_path, {"txet": "hi"}).error
    assert ask(HttpAgent, options, tmp_path, {"text": None}).output == {"q": None}


@pytest.mark.parametrize("answer", [{"text": "fine"}, {}])
def test_an_error_beside_the_answer_fails_the_trial(url, tmp_path, answer):
    trace = ask(
        HttpAgent, {"http": url, "answer": "text"}, tmp_path, answer | {"error": "no index"}
    )
    assert trace.failure == "exception"
    assert trace.error == 'the reply reports an error: "no index"'
