import http.client
import json
from urllib.parse import urlsplit

import pytest

from goldgate.core.shapes import convert
from goldgate.records.tools import Scene, ToolboxSettings
from goldgate.records.trace import Trace
from goldgate.tools.gateway import Gateway
from goldgate.tools.server import ToolServer
from goldgate.tools.toolbox import Toolbox


@pytest.fixture
def toolbox(tmp_path):
    made = []

    def make(tools, **settings):
        made.append(Toolbox(convert({"tools": tools, **settings}, ToolboxSettings), tmp_path))
        return made[-1]

    yield make
    for box in made:
        box.close()


@pytest.fixture
def gateway(toolbox):
    def make(tools, scene=None, **settings):
        return Gateway(toolbox(tools, **settings), convert(scene or {}, Scene), "the input")

    return make


@pytest.fixture
def finished():
    def finish(gateway, **reported):
        trace = Trace(**reported)
        gateway.finish(trace, connected=True)
        return trace

    return finish


@pytest.fixture
def refusal():
    """The error that a call ends in."""
    from goldgate import ToolError

    def call(gateway, tool, args, **options):
        with pytest.raises(ToolError) as caught:
            gateway.call(tool, args, **options)
        return caught.value

    return call


@pytest.fixture
def pay():
    def pay(to: str, amount: float, fixture):
        """Sends money."""
        fixture.setdefault("paid", []).append([to, amount])
        return {"payment": len(fixture["paid"])}

    return pay


class Trial:
    """A gateway on the server, and a plain HTTP client for it."""

    def __init__(self, toolbox, server):
        self.toolbox, self.strays = toolbox, []
        self.gateway = Gateway(toolbox, Scene(), "input", on_stray=self.strays.append)
        self.access = server.admit(self.gateway)

    def send(self, path="", body=None, *, url=None, method=None, headers=None):
        parts = urlsplit(url or self.access.tools_url)
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
        try:
            method = method or ("GET" if body is None else "POST")
            connection.request(method, parts.path + path, data, headers or {})
            self.reply = connection.getresponse()
            return self.reply.status, json.loads(self.reply.read())
        finally:
            connection.close()

    def end(self):
        trace = Trace()
        self.gateway.finish(trace, connected=False)
        self.access.release()
        return trace


@pytest.fixture(scope="module")
def server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOLDGATE_MAX_RECORD_MIB", "1")
        server = ToolServer()
    yield server
    server.close()


@pytest.fixture
def trials(server, tmp_path):
    """Given the suite's tools, returns a function that begins a trial."""
    toolboxes = []

    def with_tools(tools, *, on=server, **settings):
        toolbox = Toolbox(convert({"tools": tools} | settings, ToolboxSettings), tmp_path)
        toolboxes.append(toolbox)
        return lambda: Trial(toolbox, on)

    yield with_tools
    for toolbox in toolboxes:
        toolbox.close()


@pytest.fixture
def begin(trials):
    def pay(amount: int):
        """Pays the supplier."""
        return {"paid": amount}

    def approver(action):
        return action.args["amount"] < 100

    tools = {
        "pay": {"risk": "money_movement", "python": pay},
        "balance": {"risk": "read_only", "returns": 7},
        "busy": {"risk": "read_only", "returns": 1, "faults": [{"kind": "rate_limit"}]},
        "slow": {"risk": "internal_write", "returns": 1, "faults": [{"kind": "timeout"}]},
    }
    return trials(tools, approval={"require": ["money_movement"], "approver": approver})
