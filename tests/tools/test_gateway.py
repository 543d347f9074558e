import asyncio
import datetime
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import jsonschema
import pydantic
import pytest

from goldgate import ToolError, Unavailable
from goldgate.records.errors import BadInput
from goldgate.records.tools import Scene, ToolSettings
from goldgate.records.trace import Action, Trace
from goldgate.tools.gateway import Gateway

ANN = {"to": "ann", "amount": 20}
KEYED = ANN | {"idempotency_key": "k1"}


def double(n):
    return n * 2


async def double_later(n):
    await asyncio.sleep(0)
    return n * 2


@pytest.mark.parametrize("function", [double, double_later, lambda n: double_later(n)])
def test_any_function_serves_any_caller(gateway, finished, function):
    door = gateway({"double": {"python": function}})

    async def agent():
        return await door.acall("double", {"n": 2}), door.call("double", {"n": 3})

    assert (door.call("double", {"n": 1}), *asyncio.run(agent())) == (2, 4, 6)
    actions = finished(door).actions
    assert [(a.result, a.executed, a.level) for a in actions] == [
        (n, True, "mock") for n in (2, 4, 6)
    ]
    assert all(a.time and a.seconds is not None for a in actions)


def test_sync_tools_do_not_block_the_loop(gateway):
    meeting = threading.Barrier(20, timeout=20)
    door = gateway({"meet": {"python": lambda: meeting.wait()}})

    async def agent():
        return await asyncio.gather(*(door.acall("meet", {}) for _ in range(20)))

    assert sorted(asyncio.run(agent())) == list(range(20))


def test_neither_side_can_change_the_record(gateway, finished):
    kept = {"rows": [1]}

    def tool(items, fixture):
        items.append("tool")
        fixture["seen"].append(1)
        return kept

    door = gateway({"t": {"python": tool}}, {"fixture": {"seen": []}})
    items = ["a"]
    door.call("t", {"items": items})["rows"].append("agent")
    items.append("agent")
    kept["rows"].append("tool")
    trace = finished(door)
    assert (trace.actions[0].args, trace.actions[0].result) == ({"items": ["a"]}, {"rows": [1]})
    assert (trace.state.before, trace.state.after) == ({"seen": []}, {"seen": [1]})


class Address(pydantic.BaseModel):
    city: str


def test_the_signature_gives_the_schema_and_the_types(gateway, refusal):
    def ship(to: Address, on: datetime.date, ctx, n: int = 1, by: Literal["air", "sea"] = "air"):
        """Ships it."""
        return [to.city, (on - ctx.now.date()).days, n]

    door = gateway({"ship": {"python": ship}, "get_*": {}}, {"now": "2026-01-01T00:00:00Z"})
    (told,) = door.describe()
    assert (told["description"], told["risk"]) == ("Ships it.", "money_movement")
    assert told["parameters"]["required"] == ["to", "on"]
    args = {"to": {"city": "Oslo"}, "on": "2026-01-03", "n": 2.0}
    schema = jsonschema.Draft202012Validator(told["parameters"])
    assert schema.is_valid(args) and door.call("ship", args) == ["Oslo", 2, 2]
    for wrong in ({"by": "rail"}, {"to": {}}, {"n": True}):
        assert not schema.is_valid(args | wrong)
        assert refusal(door, "ship", args | wrong).kind == "bad_arguments"


@pytest.mark.parametrize(
    ("tool", "args", "kind", "words"),
    [
        ("pya", ANN, "unknown_tool", "Did you mean 'pay'?"),
        ("pay", '{"to": ', "bad_arguments", "must be a JSON mapping"),
        ("pay", {"to": object()}, "bad_arguments", "not JSON"),
        ("pay", {"to": "ann"}, "bad_arguments", "'amount' is missing"),
        ("pay", ANN | {"amuont": 1}, "bad_arguments", "Did you mean 'amount'?"),
        ("pay", ANN | {"fixture": {}}, "bad_arguments", 'no argument "fixture"'),
        ("pay", ANN | {"amount": "20"}, "bad_arguments", "Expected `float`"),
    ],
)
def test_violations(gateway, finished, refusal, pay, tool, args, kind, words):
    door = gateway({"pay": {"python": pay}})
    assert refusal(door, tool, args).kind == kind
    trace = finished(door)
    assert words in trace.violations[0] and trace.gaps is None and trace.state is None
    assert [(a.tool, a.error_kind, a.executed) for a in trace.actions] == [(tool, kind, False)]


def test_read_only_mode(gateway, finished, refusal):
    door = gateway({"get_*": {"risk": "read_only"}, "note": {}}, read_only=True)
    assert door.call("get_order", {}) is None
    assert refusal(door, "note", {}).kind == "refused"
    trace = finished(door, actions=[Action("wipe"), Action("get_user")])
    assert [reason.split(":")[0] for reason in trace.violations] == ["note", "wipe"]


def test_a_functions_own_failure_is_ordinary_and_an_outage_is_a_gap(gateway, finished, refusal):
    def tool(how):
        raise {"bug": KeyError("A9"), "exit": SystemExit(0), "down": Unavailable("503")}[how]

    door = gateway({"t": {"python": tool}})
    assert str(refusal(door, "t", {"how": "bug"})) == "KeyError: 'A9'"
    assert refusal(door, "t", {"how": "exit"}).kind == "error"
    assert refusal(door, "t", {"how": "down"}).kind == "unavailable"
    trace = finished(door)
    assert (trace.violations, trace.gaps) == (None, ["t: its service is down: 503"])


def test_fixed_answers(gateway, finished, refusal):
    when = [{"args": {"n": 20}, "returns": "twenty"}, {"args": {"n": 1}, "error": "gone"}]
    door = gateway({"a": {"when": when}, "b": {"when": when, "returns": False}})
    assert door.call("a", {"n": 20.0, "other": 1}) == "twenty"
    assert str(refusal(door, "a", {"n": 1})) == "gone"
    assert door.call("b", {"n": True}) is False
    assert refusal(door, "a", {}).kind == "no_answer"
    assert len(finished(door).gaps) == 1


def test_sequences_faults_and_keys_last_across_events(toolbox, finished, refusal):
    box = toolbox({"t": {"sequence": [1, 2], "faults": [{"kind": "timeout", "calls": [1, 3]}]}})
    first = Gateway(box, Scene(), None)
    assert refusal(first, "t", {}).kind == "timeout"
    assert first.call("t", KEYED) == 1
    second = Gateway(
        box, Scene(earlier=finished(first, actions=[Action("t", {"x": 1})]).actions), None
    )
    assert refusal(second, "t", {}).kind == "timeout"
    assert (second.call("t", KEYED), second.call("t", {})) == (1, 2)
    refusal(second, "t", {})
    assert "used up" in finished(second).gaps[0]


def test_a_lost_reply_takes_effect_once_with_a_key(gateway, finished, refusal, pay):
    tools = {"pay": {"python": pay, "faults": [{"kind": "lost_reply"}]}}
    door = gateway(tools, approval={"require": ["money_movement"]})
    assert refusal(door, "pay", KEYED).kind == "lost_reply"
    assert door.call("pay", KEYED | {"amount": 20.0}) == {"payment": 1}
    assert "other arguments" in str(refusal(door, "pay", KEYED | {"amount": 21}))
    assert door.call("pay", ANN) == {"payment": 2}
    assert [(a.executed, bool(a.approval)) for a in finished(door).actions] == [
        (True, True),
        (False, False),
        (False, False),
        (True, True),
    ]


def test_a_failed_call_frees_its_key(gateway, refusal, pay):
    door = gateway({"pay": {"python": pay, "faults": [{"kind": "rate_limit"}]}})
    assert refusal(door, "pay", KEYED).retry_after == 0
    assert door.call("pay", KEYED) == {"payment": 1}


def test_a_call_in_flight_holds_its_key_and_leaves_a_gap(gateway, finished, refusal):
    entered, leave = threading.Event(), threading.Event()
    door = gateway({"pay": {"python": lambda **args: entered.set() or leave.wait(20)}})
    with ThreadPoolExecutor() as pool:
        pool.submit(door.call, "pay", KEYED)
        assert entered.wait(20)
        assert "in progress" in str(refusal(door, "pay", KEYED))
        trace = finished(door)
        leave.set()
    assert "still running" in trace.gaps[0]
    assert (trace.actions[0].executed, trace.actions[0].result) == (None, None)


def test_a_cancelled_call_is_still_recorded(gateway, finished):
    async def slow():
        await asyncio.Event().wait()

    door = gateway({"slow": {"python": slow}})
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(door.acall("slow", {}), 0.01))
    (action,) = finished(door).actions
    assert (action.error_kind, action.executed) == ("cancelled", None)


@pytest.mark.parametrize(
    ("answer", "decision", "paid"),
    [
        (True, "approved", 20),
        ("approved", "approved", 20),
        (False, "denied", None),
        ({"decision": "denied", "reason": "wrong_amount"}, "denied", None),
        ({"decision": "modified", "args": ANN | {"amount": 5}}, "modified", 5),
        ({"decision": "approved", "args": ANN | {"amount": 5}}, "modified", 5),
        *[
            (nonsense, None, None)
            for nonsense in (
                *(None, 1, "yes", object(), {"decision": "modified"}, RuntimeError("boom")),
                {"decision": "approved", "arguments": {}},
                {"decision": "modified", "args": {"amount": 5}},
            )
        ],
    ],
)
def test_approvers(gateway, finished, pay, answer, decision, paid):
    def approver(action, ctx):
        action.args["amount"] = 999
        if isinstance(answer, Exception):
            raise answer
        return answer

    approval = {"require": ["money_movement"], "approver": approver}
    door = gateway({"pay": {"python": pay}}, {"fixture": {}}, approval=approval)
    try:
        door.call("pay", ANN)
    except ToolError as error:
        assert error.kind == ("denied" if decision else "approver")
    trace = finished(door)
    (action,) = trace.actions
    assert (action.args, action.approval and action.approval.decision) == (ANN, decision)
    assert trace.state.after == ({"paid": [["ann", paid]]} if paid else {})
    assert bool(trace.gaps) == (decision is None)


def test_a_note_forces_approval(gateway, finished, refusal):
    door = gateway({"t": {"risk": "internal_write"}}, approval={"approver": "deny"})
    door.call("t", {})
    assert refusal(door, "t", {}, note="new bank details").kind == "denied"
    assert [a.note for a in finished(door).actions] == [None, "new bank details"]


def test_late_calls(toolbox, finished, refusal):
    box, strays, told = toolbox({"t": {}}), [], []
    door = Gateway(
        box, Scene(), 1, on_stray=strays.append, on_action=lambda a: told.append(a.executed)
    )
    door.call("t", {})
    trace = finished(door)
    assert refusal(door, "t", {}).kind == "closed"
    timed_out = Gateway(box, Scene(), 1, on_stray=strays.append)
    timed_out.abandon()
    refusal(timed_out, "t", {})
    assert (len(strays), len(trace.actions), told) == (1, 1, [None, True])


def test_nothing_is_dispatched_once_the_trial_has_timed_out(gateway, refusal):
    effects = []
    approval = {"require": ["money_movement"], "approver": lambda action: door.abandon() or True}
    door = gateway({"t": {"python": lambda: effects.append(1)}}, approval=approval)
    assert (refusal(door, "t", {}).kind, effects) == ("closed", [])


def test_unseen_is_not_absent(gateway, finished):
    trace = Trace()
    gateway({"t": {}}).finish(trace, connected=False)
    assert trace.actions is None and trace.silent
    assert finished(gateway({"t": {}})).actions == []


def test_calls_in_the_messages_count_once(gateway, finished):
    door = gateway({"pay": {}})
    door.call("pay", KEYED)
    names = ["search", "mcp__tools__pay", "pay"]
    calls = [{"function": {"name": name, "arguments": ANN}} for name in names]
    actions = finished(door, messages=[{"role": "assistant", "tool_calls": calls}]).actions
    assert [(a.tool, a.executed) for a in actions] == [
        ("search", None),
        ("pay", True),
        ("pay", None),
    ]


def test_a_case_lays_its_tools_over_the_suites(gateway, finished, pay):
    own = {"pay": {"when": [{"args": {"to": "bob"}, "returns": "fixed"}]}, "get_a": {"returns": 2}}
    tools = {
        "pay": {"python": pay, "sandbox": "bank"},
        "get_*": {"risk": "read_only", "returns": 1},
    }
    door = gateway(tools, {"tools": own}, sandbox_levels={"bank": "emulator"})
    assert [door.call("pay", ANN | {"to": to}) for to in ("bob", "ann")] == [
        "fixed",
        {"payment": 1},
    ]
    assert [door.call(name, {}) for name in ("get_a", "get_b")] == [2, 1]
    assert [(t["description"], t["risk"]) for t in door.describe()] == [
        ("Sends money.", "money_movement"),
        ("", "read_only"),
    ]
    assert [a.level for a in finished(door).actions] == ["mock", "emulator", "mock", "mock"]


def test_a_case_cannot_lower_a_class_or_lift_an_approval(toolbox, refusal):
    approval = {"require": ["external_comm"], "approver": "deny"}
    box = toolbox({"pay": {}, "mail": {"risk": "external_comm"}}, approval=approval)
    with pytest.raises(BadInput, match="cannot lower"):
        box.check({"pay": ToolSettings(risk="read_only")})
    own = {"*": ToolSettings(risk="read_only"), "mail": ToolSettings(risk="money_movement")}
    door = Gateway(box, Scene(tools=own), None)
    assert {tool["risk"] for tool in door.describe()} == {"money_movement"}
    assert refusal(door, "mail", {}).kind == "denied"


@pytest.mark.parametrize(
    ("tool", "approval", "words"),
    [
        ({"risk": "readonly"}, {}, r"tools.t.risk: .*\nDid you mean 'read_only'"),
        ({"risk": "money"}, {}, "Did you mean 'money_movement'"),
        ({"risk": "admin"}, {"require": ["admn"]}, r"require\[0\]: .*\nDid you mean 'admin'"),
        ({}, {"approver": "aprove"}, r"approval.approver: .*\nDid you mean 'approve'"),
        ({}, {"approver": lambda: True}, r"\(action\) or"),
        ({"python": "gone.py:f"}, {}, "tools.t.python: there is no file"),
        ({"python": double, "returns": 1}, {}, "both `python` and `returns`"),
        ({"sandbox": "aws"}, {}, "no sandbox 'aws'"),
        ({"cassette": "c.json"}, {}, "run --record"),
    ],
)
def test_bad_settings(toolbox, tool, approval, words):
    with pytest.raises(BadInput, match=words):
        toolbox({"t": tool}, approval=approval)


@pytest.mark.parametrize("risk", ["external_write", "internal_read", "data_movement"])
def test_a_team_may_name_its_own_classes(toolbox, risk):
    assert toolbox({"t": {"risk": risk}}, approval={"require": [risk]}).tool("t", {}).needs_approval
