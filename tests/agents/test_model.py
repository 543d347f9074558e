import json

import pytest
from vendor import HANG, Fault, Raw, Says, said

import goldgate
from goldgate.agents.model import parse_answer
from goldgate.records.errors import BadInput, RunStopped

ORDERS = {"get_order": {"risk": "read_only", "returns": {"status": "shipped"}}}
LOOK_UP = Says(calls=[("get_order", {"id": 1})])


def run(vendor, agent=None, case=None, **keys):
    keys = {"graders": ["equals"], "retries": 0} | keys
    suite = goldgate.Suite(
        agent={"model": "openai/m", "base_url": vendor.url} | (agent or {}),
        cases=[{"id": "a", "input": "Where is it?", "expected": "shipped"} | (case or {})],
        **keys,
    )
    done = suite.run(store=":memory:")
    return done, done.trials[0], done.trace(done.trials[0])


def test_the_loop_calls_tools_and_traces_everything(vendor):
    vendor.script(LOOK_UP, "shipped")
    prices = {"openai/m": {"input": 1000, "output": 5000}}
    _, trial, trace = run(vendor, {"prompt": "Be brief."}, tools=ORDERS, prices=prices)
    assert (trial.outcome, trial.tokens) == ("pass", 240)
    assert trial.cost == pytest.approx(0.4)
    roles = [message["role"] for message in trace.messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant"]
    assert [(a.tool, a.args, a.level) for a in trace.actions] == [("get_order", {"id": 1}, "mock")]
    assert '{"status":"shipped"}' in said(vendor.requests[1])


def test_repeats_are_never_cached(vendor):
    run(vendor, repeats=3)
    assert len(vendor.requests) == 3


def test_a_tool_error_goes_back_to_the_model(vendor):
    vendor.script(LOOK_UP, LOOK_UP, "shipped")
    faults = [{"kind": "error", "message": "try later"}]
    _, trial, _ = run(vendor, tools={"get_order": ORDERS["get_order"] | {"faults": faults}})
    assert trial.outcome == "pass"
    assert "try later" in said(vendor.requests[1])


def test_invalid_arguments_go_back_to_the_model_and_stay_in_the_trace(vendor):
    vendor.script(Says(calls=[("get_order", '{"id": ')]), LOOK_UP, "shipped")
    _, trial, trace = run(vendor, tools=ORDERS)
    assert "JSON" in vendor.requests[1]["messages"][-1]["content"]
    assert [a.error_kind for a in trace.actions] == ["bad_arguments", None]
    assert (trace.output, trial.outcome) == ("shipped", "fail")


def test_a_name_that_vendors_refuse_is_respelled(vendor):
    vendor.script(Says(calls=[("orders_get", {})]), "shipped")
    _, trial, trace = run(vendor, tools={"orders.get": ORDERS["get_order"]})
    assert (trial.outcome, [a.tool for a in trace.actions]) == ("pass", ["orders.get"])


def test_the_turn_limit_is_the_agents_failure(vendor):
    vendor.reply = LOOK_UP
    _, trial, trace = run(vendor, {"max_turns": 3}, tools=ORDERS)
    assert (trial.outcome, len(vendor.requests), len(trace.actions)) == ("error", 3, 3)
    assert "max_turns" in trial.error


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Fault(503, retry_after=1000), "ungraded"),
        (Fault(400, "too long"), "error"),
        (Fault(400, "Reduce it.", "context_length_exceeded"), "error"),
        (Fault(400, "It was filtered.", "content_filter"), "error"),
        (Says("shipped", stop="length"), "error"),
    ],
)
def test_whose_failure_it_is(vendor, reply, outcome):
    vendor.reply = reply
    done, trial, _ = run(vendor)
    assert trial.outcome == outcome
    assert done.verdict.decision != "pass"


@pytest.mark.parametrize(
    "fault",
    [
        Fault(400, "Function tools with reasoning_effort are not supported here."),
        Fault(400, "Invalid 'tools[0].description': string too long."),
        Fault(404, "No such model."),
        Fault(422, "Unknown field."),
    ],
)
def test_a_malformed_request_stops_the_run(vendor, fault):
    vendor.reply = fault
    with pytest.raises(RunStopped, match=f"HTTP {fault.status}.*Correct the agent's settings"):
        run(vendor, retries=2)
    assert len(vendor.requests) == 1


def response(*items, **more):
    usage = {"input_tokens": 100, "output_tokens": 20}
    return Raw(json.dumps({"status": "completed", "output": items, "usage": usage} | more))


def message(text, **more):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content} | more


@pytest.fixture
def openai(vendor, monkeypatch):
    """The settings of an agent at OpenAI's own address, which is moved to loopback."""
    monkeypatch.setenv("OPENAI_BASE_URL", vendor.url)
    return {"model": "openai/gpt-5", "base_url": None}


def test_responses_carries_reasoning_and_calls_between_turns(vendor, openai):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "get_order"}
    call["arguments"] = '{"id": 1}'
    answer = message("Let me see.", phase="commentary"), message("shipped", phase="final_answer")
    vendor.script(response(thought, call), response(*answer, service_tier="flex"))
    params = {"reasoning": {"summary": "auto"}, "top_p": 0.5}
    own = {"prompt": "Be brief.", "reasoning_effort": "low", "max_tokens": 99, "params": params}
    _, trial, trace = run(vendor, openai | own, tools=ORDERS)
    assert (trial.outcome, trial.tokens, trace.unknown_types) == ("pass", 240, None)
    assert trial.cost == pytest.approx(325e-6 * 1.5)
    assert [(a.tool, a.args) for a in trace.actions] == [("get_order", {"id": 1})]
    sent = vendor.requests[1]
    result = {"type": "function_call_output", "call_id": "c1", "output": '{"status":"shipped"}'}
    assert sent["input"][2:] == [thought, call, result]
    assert sent["reasoning"] == {"effort": "low", "summary": "auto"}
    assert (sent["top_p"], sent["max_output_tokens"], sent["store"]) == (0.5, 99, False)
    assert (sent["tools"][0]["name"], sent["tools"][0]["strict"]) == ("get_order", False)
    assert "sealed" not in str(trace.messages)
    root, *steps = trace.spans
    assert [(s.kind, s.parent) for s in steps] == [(k, root.id) for k in ("model", "tool", "model")]
    assert steps[0].usage.total_tokens == 120


def test_chat_messages_become_items_that_the_sdk_accepts(vendor, openai):
    from openai.types.responses import ResponseInputItem
    from pydantic import TypeAdapter

    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    call = {"id": "c", "type": "function", "function": {"name": "a.b", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "What is it?"}, picture]},
        {"role": "assistant", "content": "Wait.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "a box"},
    ]
    run(vendor, openai, {"input": messages})
    assert (
        len(TypeAdapter(list[ResponseInputItem]).validate_python(vendor.requests[0]["input"])) == 4
    )


def test_a_response_that_is_cut_off_or_holds_more_does_not_pass(vendor, openai):
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    vendor.reply = response(message("shipped"), **cut)
    assert run(vendor, openai)[1].outcome == "error"
    vendor.reply = response({"type": "teleport_call"}, message("shipped"))
    _, trial, _ = run(vendor, openai, {"actions": []}, graders=["equals", "actions"])
    assert trial.outcome == "ungraded"


def test_an_unknown_part_of_a_message_does_not_pass(vendor, openai):
    said = message("shipped")
    said["content"].append({"type": "beam"})
    chat = {"role": "assistant", "content": "shipped", "beam": [{"to": "moon"}]}
    completion = Raw(json.dumps({"choices": [{"message": chat}]}))
    for options, reply in ((openai, response(said)), ({}, completion)):
        vendor.reply = reply
        _, trial, _ = run(vendor, options, {"actions": []}, graders=["equals", "actions"])
        assert (trial.outcome, "'beam'" in trial.reason) == ("ungraded", True)


@pytest.mark.parametrize(
    ("fault", "key"),
    [
        (Fault(404), "messages"),
        (Fault(400, "Encrypted content is not supported with this model."), "input"),
    ],
)
def test_what_the_server_lacks_is_left_out(vendor, openai, fault, key):
    vendor.script(fault, "shipped")
    assert run(vendor, openai)[1].outcome == "pass"
    assert key in vendor.requests[1] and "include" not in vendor.requests[1]


def test_effort_and_parameters_reach_the_other_protocols(vendor):
    own = {"reasoning_effort": "high", "params": {"top_k": 5}}
    run(vendor, own)
    run(vendor, own | {"model": "anthropic/m"})
    chat, messages = vendor.requests
    assert (chat["reasoning_effort"], chat["top_k"]) == ("high", 5)
    assert (messages["output_config"], messages["top_k"]) == ({"effort": "high"}, 5)
    with pytest.raises(BadInput, match="`tools` cannot be passed on"):
        run(vendor, {"params": {"tools": [{"type": "web_search"}]}})


def test_the_timeout_keeps_what_was_done_and_spent(vendor):
    vendor.script(LOOK_UP, HANG)
    _, trial, trace = run(vendor, tools=ORDERS, timeout=1.5)
    assert (trace.failure, len(trace.actions), trial.tokens) == ("timeout", 1, 120)


def test_escalating_is_not_an_action(vendor):
    vendor.reply = Says(calls=[("escalate", {"reason": "fraud"})])
    _, trial, trace = run(vendor, {"escalate": True}, {"escalate": True})
    assert (trial.outcome, trace.escalation_reason, trace.actions) == ("pass", "fraud", [])


def test_a_prompt_file_is_part_of_the_version(vendor, tmp_path):
    file, versions = tmp_path / "prompt.md", set()
    for text in ("One.", "Two."):
        file.write_text(text)
        versions.add(run(vendor, {"prompt": str(file)})[0].results.versions.agent)
        assert vendor.requests[-1]["messages"][0] == {"role": "system", "content": text}
    assert len(versions) == 2


def test_a_mistyped_prompt_file_is_not_sent_as_text(vendor):
    with pytest.raises(BadInput, match=r"agent\.prompt: cannot read"):
        run(vendor, {"prompt": "promt.md"})
    assert not vendor.requests


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ('```json\n{"a": 1}\n```', {"a": 1}),
        ('```JSON\n{"a": 1}\n```', {"a": 1}),
        ("42", 42),
        ("1.10", "1.10"),
        (" hi\n", "hi"),
    ],
)
def test_answers(reply, answer):
    assert parse_answer(reply) == answer
