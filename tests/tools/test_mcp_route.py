import asyncio
import sys

import pytest
from mcp import Client, MCPError

from goldgate.tools.server import ToolServer

JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client(begin, mode):
    trial, other = begin(), begin()

    async def agent():
        async with Client(trial.access.mcp_url, mode=mode) as client:
            hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
            assert (hints["balance"].read_only_hint, hints["pay"].read_only_hint) == (True, False)
            assert hints["pay"].destructive_hint
            assert (await client.call_tool("balance")).content[0].text == "7"
            paid = await client.call_tool("pay", {"amount": 5}, meta={"goldgate/note": "odd"})
            assert (paid.is_error, paid.structured_content) == (False, {"paid": 5})
            denied = await client.call_tool("pay", {"amount": 500})
            assert (denied.is_error, denied.structured_content["kind"]) == (True, "denied")
            with pytest.raises(MCPError, match="steal"):
                await client.call_tool("steal", {})
            trace = trial.end()
            with pytest.raises(MCPError, match="ended"):
                await client.call_tool("balance")
            return trace

    actions = asyncio.run(agent()).actions
    assert [a.error_kind for a in actions] == [None, None, "denied", "unknown_tool"]
    assert actions[1].note == "odd"
    assert len(trial.strays) == 1
    assert other.end().actions is None


def test_tools_are_listed_afresh(begin):
    trial = begin()

    async def agent():
        async with Client(trial.access.mcp_url) as client:
            before = await client.list_tools()
            trial.gateway.describe = list
            return len(before.tools), len((await client.list_tools()).tools)

    assert asyncio.run(agent()) == (4, 0)


@pytest.mark.parametrize("arguments", [b'"{amount"', b"[1]", b'{"amount": '])
def test_malformed_arguments_are_recorded(begin, arguments):
    trial = begin()
    call = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay","arguments":%s}}'
    _, reply = trial.send("", call % arguments, url=trial.access.mcp_url, headers=JSON)
    assert "error" in reply or reply["result"]["isError"]
    assert [(a.tool, a.error_kind) for a in trial.end().actions] == [("pay", "bad_arguments")]


def test_without_the_extra_the_trial_cannot_pass(trials, monkeypatch):
    monkeypatch.setitem(sys.modules, "goldgate.tools.mcp_route", None)
    server = ToolServer()
    trial = trials({"pay": {"returns": 1}}, on=server)()
    assert trial.send("", {}, url=trial.access.mcp_url)[0] == 503
    assert "goldgate[mcp]" in trial.end().gaps[0]
    server.close()
