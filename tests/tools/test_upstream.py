import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import mcp_types as types
import pytest
import uvicorn
from mcp.server.lowlevel import Server
from starlette.responses import Response

from goldgate.records.errors import BadInput, ToolError, Unavailable
from goldgate.tools.upstream import McpUpstream

LEDGER = """
import os, subprocess
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("ledger")

@server.tool()
def add(a: int, b: int) -> int:
    "Adds."
    return a + b

@server.tool()
def refuse() -> str:
    raise ToolError("the books are closed")

@server.tool()
def processes() -> list[int]:
    return [os.getpid(), subprocess.Popen(["sleep", "600"]).pid]

server.run()
"""


def gone(pid):
    for _ in range(1000):
        try:
            os.kill(pid, 0)
            status = Path(f"/proc/{pid}/stat")
            if status.exists() and ") Z" in status.read_text():
                return True
        except (ProcessLookupError, FileNotFoundError):
            return True
        time.sleep(0.01)
    return False


def test_a_real_server_behind_the_gateway(trials, tmp_path):
    (tmp_path / "ledger.py").write_text(LEDGER)
    trial = trials({"*": {"risk": "read_only", "mcp": [sys.executable, "ledger.py"]}})()
    add = next(tool for tool in trial.send()[1] if tool["name"] == "add")
    assert (add["description"], add["parameters"]["required"]) == ("Adds.", ["a", "b"])
    assert trial.send("/add", {"a": 1, "b": 2}) == (200, 3)
    assert "the books are closed" in trial.send("/refuse", {})[1]["error"]
    pids = trial.send("/processes", {})[1]
    assert [action.tool for action in trial.end().actions] == ["add", "refuse", "processes"]
    trial.toolbox.close()
    assert all(map(gone, pids))


def test_a_server_ends_when_goldgate_is_killed(tmp_path):
    script = """
import os, pathlib
from goldgate.tools.upstream import McpUpstream
server = "read request; echo $$ > pid; kill -9 %d; sleep 600" % os.getpid()
McpUpstream(["sh", "-c", server], pathlib.Path()).tools()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    assert gone(int((tmp_path / "pid").read_text()))


def test_a_server_that_dies_is_unavailable(tmp_path):
    upstream = McpUpstream(["sh", "-c", "echo no database >&2"], tmp_path)
    with closing(upstream), pytest.raises(Unavailable, match="It said: no database"):
        upstream.tools()


def test_a_silent_server_is_unavailable_and_is_ended(tmp_path):
    upstream = McpUpstream(["sh", "-c", "echo $$ > pid; cat > /dev/null"], tmp_path, timeout=0.3)
    with closing(upstream), pytest.raises(Unavailable, match="did not answer"):
        upstream.tools()
    assert gone(int((tmp_path / "pid").read_text()))


@pytest.fixture(scope="module")
def url():
    async def list_tools(context, params):
        name, following = {None: ("a", ""), "": ("b", "2"), "2": ("c", None)}[params.cursor]
        tool = types.Tool(name=name, input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor=following)

    async def call_tool(context, params):
        text = types.TextContent(text=params.arguments["text"])
        return types.CallToolResult(content=[text], is_error=params.name == "c")

    pages = Server("pages", on_list_tools=list_tools, on_call_tool=call_tool).streamable_http_app()

    async def app(scope, receive, send):
        known = scope["type"] != "http" or (b"x-key", b"made-up-login") in scope["headers"]
        await (pages if known else Response(status_code=401))(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join(10)


def test_a_server_by_url_with_pages(url, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGIN", "made-up-login")
    with closing(McpUpstream({"url": url, "headers": {"X-Key": "${LOGIN}"}}, tmp_path)) as upstream:
        assert [tool["name"] for tool in upstream.tools()] == ["a", "b", "c"]
        assert upstream.call("a", {"text": '{"n": 1}'}) == {"n": 1}
        assert upstream.call("a", {"text": "1.10"}) == "1.10"
        with pytest.raises(ToolError, match=r"^bad key \[secret"):
            upstream.call("c", {"text": "bad key made-up-login"})


def test_a_server_that_refuses_us_or_is_down_is_unavailable(url, tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        for address in (url, f"http://127.0.0.1:{ours.getsockname()[1]}"):
            with closing(McpUpstream(address, tmp_path)) as upstream, pytest.raises(Unavailable):
                upstream.call("a", {})


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("no-such-server --stdio", "there is no program"),
        ("ftp://127.0.0.1/", "is not a URL"),
        ({"url": "http://127.0.0.1", "command": "sh"}, "either url"),
        ({"url": "http://127.0.0.1", "headers": {"A": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"comand": "sh"}, "Did you mean 'command'"),
    ],
)
def test_unusable_specs(spec, words, tmp_path):
    with pytest.raises(BadInput, match=words):
        McpUpstream(spec, tmp_path)
