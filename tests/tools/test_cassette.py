import itertools
import json
from contextlib import suppress

import pytest

from goldgate import ToolError, Unavailable
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.tools import Scene
from goldgate.run.cassette_recorder import CassetteRecorder
from goldgate.tools.gateway import Gateway


@pytest.fixture
def record(toolbox, finished, tmp_path):
    def record(tools, calls_by_case, **reported):
        box = toolbox(tools, recording=True)
        recorder = CassetteRecorder(box.settings, tmp_path)
        for case, calls in calls_by_case.items():
            door = Gateway(box, Scene(case=case), None)
            for tool, args in calls:
                with suppress(ToolError):
                    door.call(tool, args)
            recorder.add(finished(door, **reported), Case(case))
        recorder.save()
        return (tmp_path / "c.json").read_text()

    return record


@pytest.fixture
def counter():
    numbers = itertools.count(1)

    def count(order="A1"):
        if order == "gone":
            raise ToolError("no such order", kind="not_found")
        return next(numbers)

    return {"count": {"python": count, "cassette": "c.json", "live": True}}


def test_calls_replay_in_order_and_never_go_live(record, gateway, finished, refusal, counter):
    order = {"order": "A1"}
    record(counter, {"a": [("count", order), ("count", {"order": "gone"}), ("count", order)]})
    door = gateway(counter, {"case": "a"})
    assert door.call("count", order | {"idempotency_key": "random"}) == 1
    assert refusal(door, "count", {"order": "gone"}).kind == "not_found"
    first = finished(door)
    assert ({a.level for a in first.actions}, first.gaps) == ({"replay"}, None)
    door = gateway(counter, {"case": "a", "earlier": first.actions})
    assert door.call("count", order) == 2
    assert "2 times, and this is one more" in str(refusal(door, "count", order))
    assert 'the nearest is {"order":"A1"}' in str(refusal(door, "count", {"order": "A2"}))
    assert len(finished(door).gaps) == 2
    assert counter["count"]["python"]() == 3


def test_recording_merges_by_case(record, gateway, refusal, counter):
    record(counter, {"b": [("count", {})], "a": [("count", {"order": "old"})]})
    record(counter, {"a": [("count", {})]})
    cases = json.loads(record(counter, {"b": [("count", {"order": "B"})]}, failure="crash"))[
        "cases"
    ]
    assert [(case, [call["result"] for call in calls]) for case, calls in cases.items()] == [
        ("a", [3]),
        ("b", [4, 1]),
    ]
    assert [gateway(counter, {"case": case}).call("count", {}) for case in "ab"] == [3, 1]
    other = gateway(counter, {"case": "c"})
    assert other.call("count", {"order": "B"}) == 4
    assert "answers differ" in str(refusal(other, "count", {}))


def test_faults_are_not_recorded(record, counter):
    counter["count"]["faults"] = [{"kind": "error"}, {"kind": "lost_reply", "calls": [2]}]
    cases = json.loads(record(counter, {"a": [("count", {})] * 2}))["cases"]
    assert cases == {"a": [{"tool": "count", "args": {}, "result": 1}]}


def test_secrets_are_removed_and_their_calls_still_replay(record, gateway):
    key = "sk_test_" + "a1" * 12
    tools = {
        "*": {"cassette": "c.json"},
        "login": {"python": lambda password: {"accessToken": "t0k3n-77", "said": f"hi {password}"}},
        "fetch": {"python": lambda session, url: {"next_page_token": "page-two"}},
    }
    calls = [("login", {"password": "hunter22"}), ("fetch", {"session": "t0k3n-77", "url": key})]
    text = record(tools, {"a": calls})
    assert not any(secret in text for secret in (key, "hunter22", "t0k3n-77"))
    door = gateway(tools)
    session = door.call("login", {"password": "a dummy in CI"})["accessToken"]
    assert door.call("fetch", {"session": session, "url": key}) == {"next_page_token": "page-two"}


@pytest.mark.parametrize("text", ["", "[]", '{"goldgate_cassette": 2, "cases": 1}'])
def test_a_damaged_or_newer_cassette_is_refused(toolbox, tmp_path, text):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(BadInput, match="has version 2" if "2" in text else "not a cassette"):
        toolbox({"t": {"cassette": "c.json"}})


class FakeUpstream:
    def __init__(self, spec, root):
        pass

    def tools(self):
        return [{"name": n, "description": "Theirs.", "parameters": {}} for n in ("get_a", "drop")]

    def call(self, tool, args):
        return tool

    def close(self):
        pass


def test_a_glob_exposes_a_servers_tools_and_a_replay_needs_no_server(
    record, gateway, finished, refusal, monkeypatch
):
    monkeypatch.setattr("goldgate.tools.upstream.McpUpstream", FakeUpstream)
    tools = {"get_*": {"mcp": ["server"], "risk": "read_only"}}
    door = gateway(tools)
    assert door.call("get_a", {}) == "get_a"
    assert {refusal(door, name, {}).kind for name in ("get_b", "drop")} == {"unknown_tool"}
    described = door.describe()
    assert [(tool["name"], tool["description"]) for tool in described] == [("get_a", "Theirs.")]
    assert finished(door).actions[0].level == "live"
    tools["get_*"]["cassette"] = "c.json"
    record(tools, {"a": [("get_a", {})]})
    monkeypatch.setattr("goldgate.tools.upstream.McpUpstream", None)
    door = gateway(tools)
    assert door.describe() == described
    assert [door.call("get_a", {}) for _ in range(2)] == ["get_a"] * 2


def test_a_server_that_is_down_is_a_gap(gateway, finished, refusal, monkeypatch):
    def down(self):
        raise Unavailable("it has exited")

    monkeypatch.setattr("goldgate.tools.upstream.McpUpstream", FakeUpstream)
    monkeypatch.setattr(FakeUpstream, "tools", down)
    door = gateway({"*": {"mcp": ["server"]}})
    assert (refusal(door, "get_a", {}).kind, door.describe()) == ("unavailable", [])
    trace = finished(door)
    assert len(trace.gaps) == 2 and not trace.violations


@pytest.mark.parametrize(
    "kept",
    [
        {"sync_token": "[secret: removed]", "db_pass": "Zq9x7Lm-1"},
        {"sync_token": "a", "db_pass": "[secret: removed]"},
    ],
)
def test_a_call_replays_whichever_of_its_secrets_were_removed(gateway, tmp_path, kept):
    cases = {"a": [{"tool": "t", "args": kept, "result": 1}]}
    (tmp_path / "c.json").write_text(json.dumps({"goldgate_cassette": 1, "cases": cases}))
    door = gateway({"t": {"cassette": "c.json"}})
    assert door.call("t", {"sync_token": "a", "db_pass": "Zq9x7Lm-1"}) == 1
