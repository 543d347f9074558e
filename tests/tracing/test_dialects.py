import pytest

from goldgate.records.trace import Trace
from goldgate.tracing.dialects import find_actions, read_reply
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
