from pathlib import Path

import pytest

from goldgate.core.values import to_json
from goldgate.records.trace import Action, Trace
from goldgate.tracing.dialects import (
    find_actions,
    find_unknown_types,
    read_conversation,
    read_messages,
    read_reply,
    read_request,
)
from goldgate.tracing.recording_file import read_traces
from goldgate.tracing.reported import normalize_trace


def test_results_find_their_calls_though_ids_are_reused():
    def call(name):
        return {"tool_calls": [{"id": "1", "function": {"name": name, "arguments": "{oops"}}]}

    messages = [
        call("first"),
        {"role": "tool", "tool_call_id": "1", "content": "one"},
        call("second"),
        {"role": "tool", "tool_call_id": "1", "content": "two"},
        {"content": [{"type": "tool_use", "id": "1", "name": "third", "input": {"a": 1}}]},
        {
            "content": [
                {"type": "tool_result", "tool_use_id": "1", "content": "x", "is_error": True}
            ]
        },
    ]
    assert [(a.tool, a.args, a.result, bool(a.error)) for a in find_actions(messages)] == [
        ("first", "{oops", "one", False),
        ("second", "{oops", "two", False),
        ("third", {"a": 1}, "x", True),
    ]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "function_call": {"name": "pay", "arguments": '{"n": 1}'}},
        {"type": "function_call", "call_id": "c", "name": "pay", "arguments": '{"n": 1}'},
        {"role": "model", "parts": [{"functionCall": {"name": "pay", "args": {"n": 1}}}]},
        {"role": "assistant", "content": [{"toolUse": {"name": "pay", "input": {"n": 1}}}]},
    ],
)
def test_each_vendors_calls_are_read(message):
    assert [(action.tool, action.args) for action in find_actions([message])] == [("pay", {"n": 1})]


@pytest.mark.parametrize("message", [{"foo": 1}, {"role": "tool", "content": "paid"}])
def test_messages_that_we_cannot_read_show_nothing(message):
    assert normalize_trace(Trace(messages=[message])).actions is None


PAY = {"name": "pay", "input": {"n": 1}}


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("chat", {"tool_calls": [{"id": "c", "type": "custom", "custom": PAY}]}),
        ("responses", {"type": "custom_tool_call", "call_id": "c", **PAY}),
        ("responses", {"type": "mcp_call", "id": "c", "name": "pay", "arguments": '{"n": 1}'}),
        ("messages", {"content": [{"type": "mcp_tool_use", "id": "c", **PAY}]}),
    ],
)
def test_a_call_is_the_same_through_the_proxy_and_reported(api, message):
    reply = {"choices": [{"message": message}], "output": [message], **message}
    [action] = find_actions(read_reply(api, reply))
    assert (action.tool, action.args) == ("pay", {"n": 1})
    assert find_actions([message]) == [action]


RECORDED = Path(__file__).with_name("tool-calls.jsonl")


def test_each_librarys_recording_has_its_one_call():
    traces = [trace for _, trace in read_traces(RECORDED)]
    assert len(traces) == 15
    for trace in traces:
        args = {"input": "42"} if trace.case == "chat-custom" else {"id": "42"}
        for read in (trace, normalize_trace(Trace(messages=read_messages(trace.messages)))):
            [action] = read.actions
            assert (action.tool, action.args, read.unknown_types) == ("delete_account", args, None)
            assert bool(action.error) == (trace.case == "bedrock")


def said(*parts, **keys):
    return {"role": "assistant", "content": list(parts), **keys}


N = {"n": 1}
ARGUMENTS = {"name": "pay", "arguments": '{"n": 1}'}
OWN_CALL = {"name": "pay", "args": N, "id": "c"}
VERCEL = {"toolCallId": "c", "toolName": "pay"}
ASKED = {"type": "mcp_approval_request", "id": "r", **ARGUMENTS}
MCP = {"action": "call_tool", "tool_name": "pay", "tool_args": N}


@pytest.mark.parametrize(
    ("item", "tool", "args"),
    [
        ({"type": "local_shell_call", "action": {"command": ["ls"]}}, "local_shell", None),
        ({"type": "shell_call", "action": {"commands": ["ls"]}}, "shell", None),
        ({"type": "apply_patch_call", "operation": {"path": "a"}}, "apply_patch", {"path": "a"}),
        ({"type": "computer_call", "actions": [{"x": 1}]}, "computer", {"actions": [{"x": 1}]}),
        ({"type": "web_search_call", "action": {"query": "q"}}, "web_search", None),
        ({"type": "code_interpreter_call", "code": "1"}, "code_interpreter", {"code": "1"}),
        ({"type": "image_generation_call", "result": "AAAA"}, "image_generation", {}),
        (said({"executableCode": {"code": "1"}}), "code_execution", {"code": "1"}),
    ],
)
def test_a_built_in_tool_is_named_by_its_type(item, tool, args):
    for messages in ([item], read_reply("responses", {"output": [item]})):
        assert find_actions(messages) == [Action(tool, item["action"] if args is None else args)]


@pytest.mark.parametrize(
    "messages",
    [
        [ASKED],
        [
            ASKED,
            {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True},
            {"type": "mcp_call", "id": "m", "approval_request_id": "r", **ARGUMENTS},
        ],
        [{"type": "mcp_call", "id": "m", "approval_request_id": "r", **ARGUMENTS}],
        [said({"type": "server_tool_use", "id": "c", **PAY})],
        [said({"type": "server_tool_call", "name": "pay", "server_tool_call": {"type": "x", **N}})],
        [said({"type": "dynamic-tool", **VERCEL, "state": "input-available", "input": N})],
        [said({"type": "tool-invocation", "toolInvocation": VERCEL | {"args": N}})],
        [said(toolInvocations=[VERCEL | {"args": N}])],
        [said({"function_call": {"id": None, "name": "pay", "args": N}, "text": None})],
        [{"parts": [{"part_kind": "builtin-tool-call", "tool_name": "mcp_server:a", "args": MCP}]}],
        [{"type": "ai", "invalid_tool_calls": [OWN_CALL]}],
        [{"type": "ai", "additional_kwargs": {"function_call": ARGUMENTS}}],
        [
            {
                "type": "ai",
                "tool_calls": [OWN_CALL],
                "additional_kwargs": {"tool_calls": [{"id": "c", "function": ARGUMENTS}]},
            }
        ],
        [{"lc": 1, "id": ["messages", "AIMessageChunk"], "kwargs": {"tool_calls": [OWN_CALL]}}],
        [said({"type": "non_standard", "value": ASKED})],
        [
            said(
                {"type": "server_tool_call", "name": "remote_mcp", "args": N}
                | {"extras": {"tool_name": "pay"}}
            )
        ],
    ],
)
def test_one_call_is_one_action(messages):
    for read in map(read_conversation, (messages, read_messages(messages))):
        assert ([(a.tool, a.args) for a in read.actions], read.unknown_types) == ([("pay", N)], [])


def test_equal_calls_side_by_side_stay_two():
    call = {"functionCall": {"name": "pay", "args": N}}
    listed = [{"id": "", "function": ARGUMENTS}] * 2
    assert len(find_actions([said(call, call), said(tool_calls=listed)])) == 4


@pytest.mark.parametrize(
    "result",
    [
        {"type": "tool", "tool_call_id": "c", "content": "no", "status": "error"},
        {"role": "tool", "tool_call_id": "c", "content": "", "error": {"message": "no"}},
        {"parts": [{"part_kind": "retry-prompt", **VERCEL, "tool_name": "pay", "content": "no"}]},
        said({"type": "tool-result", **VERCEL, "output": {"type": "error-text", "value": "no"}}),
        said({"functionResponse": {"id": "c", "response": {"error": "no"}}}),
        {"type": "mcp_approval_response", "approval_request_id": "c", "reason": "no"},
    ],
)
def test_a_failed_call_has_its_error(result):
    [action] = find_actions([said(tool_calls=[OWN_CALL]), result])
    assert "no" in action.error


@pytest.mark.parametrize(
    ("message", "names"),
    [
        ({"type": "beam"}, ["beam"]),
        (said({"beam": {}}), ["beam"]),
        (said({"text": "hi", "beam": "pay"}), ["beam"]),
        (said({"type": ["beam"]}), ['["beam"]']),
        (said("<tools.Beam object at 0x7f>"), ["Beam"]),
        (said(executed_tools=[ARGUMENTS]), ["executed_tools"]),
        (said(tool_name="pay"), ["tool_name"]),
        (said(tool_calls="pay()"), ["tool_calls"]),
        (said(tool_calls=[{"id": "c"}]), ["tool_calls without a name"]),
        (said(tool_calls=[{"name": "pay", "given": N}]), ["given"]),
        ({"role": "tool_call", "content": "pay()"}, ["tool_call"]),
        ({"role": "tool", "content": "paid"}, ["result without a call"]),
        (said("hi", name="a", interaction_id="1", usage={"tokens": 1}, tool_calls=None), None),
        ({"role": "user", "content": {"order": {"id": 1}}}, None),
    ],
)
def test_what_could_be_a_call_is_named(message, names):
    assert normalize_trace(Trace(messages=[message])).unknown_types == names
    assert normalize_trace(Trace(messages=read_messages([message]))).unknown_types == names


def test_a_tools_own_data_is_not_unknown():
    result = {"role": "tool", "tool_call_id": "c", "content": [{"type": "invoice"}]}
    assert find_unknown_types([result]) == []


def test_geminis_request_and_reply_are_read():
    request = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"parts": [{"text": "Pay"}, {"inlineData": {"data": "AAAA"}}]}],
    }
    assert read_request("gemini", request) == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Pay\n[inlineData]"},
    ]
    parts = [{"text": "Hm", "thought": True}, {"functionCall": {"name": "pay", "args": N}}]
    candidate = {"content": {"parts": parts}, "groundingMetadata": {"webSearchQueries": ["q"]}}
    reply = read_reply("gemini", {"candidates": [candidate]})
    assert find_actions(reply) == [Action("google_search", {"queries": ["q"]}), Action("pay", N)]
    assert [message["content"] for message in reply] == [None, None]


def test_a_call_in_a_further_choice_leaves_the_actions_unknown():
    choices = [{"message": said("hi")}, {"message": said("hello")}]
    assert find_unknown_types(read_reply("chat", {"choices": choices})) == []
    choices.append({"message": said(tool_calls=[OWN_CALL])})
    assert find_unknown_types(read_reply("chat", {"choices": choices})) == ["further choice"]


@pytest.mark.slow
def test_the_sdks_own_objects_are_read():
    from anthropic.types import ServerToolUseBlock
    from langchain_core.messages import AIMessage
    from openai.types.chat import ChatCompletionMessage
    from openai.types.responses import ResponseFunctionToolCall
    from pydantic_ai.messages import ModelResponse, ToolCallPart
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter

    response = ModelResponse([ToolCallPart("pay", N)])
    messages = [
        said(ServerToolUseBlock.model_construct(type="server_tool_use", id="c", **PAY)),
        AIMessage("", tool_calls=[OWN_CALL]),
        ChatCompletionMessage(role="assistant", function_call=ARGUMENTS),
        ResponseFunctionToolCall(type="function_call", call_id="c", **ARGUMENTS),
        response,
        *VercelAIAdapter.dump_messages([response]),
    ]
    read = read_conversation(to_json(messages, lenient=True))
    assert ([(a.tool, a.args) for a in read.actions], read.unknown_types) == ([("pay", N)] * 6, [])


@pytest.mark.parametrize(
    ("kind", "unknown"), [("anthropic.message_start", None), ("acme.pay", ["acme.pay"])]
)
def test_a_custom_part_of_vercels_is_known_by_its_kind(kind, unknown):
    message = {"role": "assistant", "content": [{"type": "custom", "kind": kind}]}
    assert normalize_trace(Trace(messages=[message])).unknown_types == unknown
