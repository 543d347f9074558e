"""Whatever passes through the proxy is read, or else makes the actions unknown."""

import json
import urllib.request
from typing import get_args

import pytest

import goldgate
from goldgate.proxy.endpoints import find_endpoint
from goldgate.proxy.replies import (
    MESSAGES_DELTAS,
    RESPONSES_EVENTS,
    UNREADABLE,
    make_stream,
    read_whole,
)
from goldgate.tracing.dialects import find_actions, read_reply

CALL = {"type": "function_call", "id": "fc", "call_id": "c", "name": "pay", "arguments": '{"n":1}'}
QUEUED = {"id": "resp_1", "model": "m", "background": True, "status": "queued", "output": []}
USAGE = {"input_tokens": 50, "output_tokens": 9}
DONE = QUEUED | {"status": "completed", "output": [CALL], "usage": USAGE}
PAID = [("pay", {"n": 1})]


def to_events(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def read_stream(api, data):
    stream = make_stream(api)
    assert stream.feed(data) + stream.end() == data
    actions = find_actions(read_reply(api, stream.reply()))
    return [(action.tool, action.args) for action in actions], list(stream.unknown_types)


def chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


def piece(name=None, arguments="", **keys):
    return chunk(tool_calls=[keys | {"function": {"name": name, "arguments": arguments}}])


@pytest.fixture
def exchange(serve):
    """Runs an agent that makes each request, which gets the reply beside it. A list is a stream."""

    def run(*steps):
        replies = [reply for _, _, reply in steps]

        def answer(handler, body):
            reply = replies.pop(0)
            if isinstance(reply, int):
                handler.begin(status=reply)
            elif isinstance(reply, list):
                handler.begin("text/event-stream").write(to_events(*reply))
            else:
                handler.begin().write(json.dumps(reply).encode())

        def agent(text, ctx):
            for path, body, _ in steps:
                data = None if body is None else json.dumps(body).encode()
                try:
                    urllib.request.urlopen(ctx.openai_base_url + path, data).read()
                except urllib.error.HTTPError as error:
                    error.close()
            return "done"

        cases = [{"id": "a", "input": "a", "actions": []}]
        proxy = {"openai": serve(answer)}
        suite = goldgate.Suite(agent=agent, cases=cases, graders=["actions"], proxy=proxy)
        done = suite.run(store=":memory:")
        assert not replies
        return done.trials[0], done.trace(done.trials[0])

    return run


START = ("/responses", {"model": "m", "input": "x", "background": True}, QUEUED)
CREATED = {"type": "response.created", "response": QUEUED}
COMPLETED = {"type": "response.completed", "response": DONE}


def poll(reply, query=""):
    return f"/responses/resp_1{query}", None, reply


@pytest.mark.parametrize(
    "steps",
    [
        [START, poll(QUEUED), poll(500), poll(DONE), poll(DONE), poll(QUEUED), poll(404)],
        [START, poll([COMPLETED], "?stream=true"), poll(DONE)],
        [(*START[:2], [CREATED]), poll([COMPLETED], "?stream=true&starting_after=0")],
        [START, ("/responses/resp_1/cancel", {}, DONE | {"status": "cancelled"})],
        [poll(500), poll(QUEUED), poll(DONE), poll(DONE)],  # it was started some other way
        [("/responses", {}, DONE | {"background": False}), poll(DONE)],
    ],
)
def test_a_background_response_counts_once(exchange, steps):
    trial, trace = exchange(*steps)
    assert [(action.tool, action.args) for action in trace.actions] == PAID
    assert (trial.outcome, trial.tokens, trace.unknown_types) == ("fail", 59, None)


@pytest.mark.parametrize(
    ("steps", "unknown"),
    [
        ([START], "unfetched_response"),
        ([START, poll(QUEUED | {"status": "in_progress"}), poll(404)], "unfetched_response"),
        ([(*START[:2], [CREATED])], "unfetched_response"),
        ([("/responses", {"tools": [{"type": "mcp"}]}, [])], "unfinished_reply"),
        ([("/threads/thread_9a/runs", {}, {})], "/threads/*/runs"),
        ([("/chat/completions", {}, "hello")], UNREADABLE),
        ([("/chat/completions", {}, [{"type": "tool.run"}])], "tool.run"),
    ],
)
def test_what_was_not_read_cannot_pass(exchange, steps, unknown):
    trial, trace = exchange(("/chat/completions", {}, {"choices": []}), *steps)
    assert (trial.outcome, trace.unknown_types) == ("ungraded", [unknown])
    assert unknown in trial.reason


@pytest.mark.parametrize(
    "item",
    [
        {"type": "local_shell_call", "call_id": "c", "action": {"command": ["rm", "x"]}},
        {"type": "apply_patch_call", "call_id": "c", "operation": {"type": "delete_file"}},
        {"type": "computer_call", "call_id": "c", "action": {"type": "click"}},
        {"type": "web_search_call", "id": "w", "action": {"type": "search", "query": "x"}},
        {"type": "mcp_approval_request", "id": "m", "name": "pay", "arguments": "{}"},
    ],
    ids=lambda item: item["type"],
)
def test_each_of_responses_calls_is_an_action(exchange, item):
    whole = DONE | {"background": False, "output": [item]}
    streamed = [COMPLETED | {"response": whole | {"id": "resp_2"}}]
    trial, trace = exchange(("/responses", {}, whole), ("/responses", {}, streamed))
    assert (trial.outcome, len(trace.actions), trace.unknown_types) == ("fail", 2, None)


def test_a_call_that_cannot_act_leaves_the_actions_known(exchange):
    trial, _ = exchange(
        ("/embeddings", {}, {}),
        ("/threads/runs", {}, 404),
        ("/responses", {"tools": [{"type": "function"}]}, []),
        poll(DONE | {"background": False}),
    )
    assert trial.outcome == "pass", trial.reason


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("pay", '{"n":1}', index=0, id="a"), piece("pay", '{"n":2}', index=0, id="b")],
        [piece("pay", '{"n":1}', index=0, id=""), piece("pay", '{"n":2}', index=0, id="")],
        [piece("pay", '{"n":1}', index=0, id="a"), piece("pay", '{"n":2}', index=0, id="a")],
        [piece("pay", '{"n":1}'), piece("pay", '{"n":'), piece(None, "2}")],
        [
            *(piece("pay", '{"n":', index=0, id="a"), piece("pay", '{"n":', index=0, id="b")),
            *(piece(None, "1}", index=0, id="a"), piece(None, "2}", index=0, id="b")),
        ],
        [
            *(piece("pa", index=0, id="a"), piece("y", index=0), piece("pay", index=1, id="b")),
            *(piece("pay", '{"n":2}', index=1), piece(None, '{"n":1}', index=0, id="other")),
            piece("pay", index=1),
        ],
    ],
)
def test_parallel_streamed_calls_stay_apart(pieces):
    assert read_stream("chat", to_events(*pieces)) == ([*PAID, ("pay", {"n": 2})], [])


TOOL_USE = {"type": "tool_use", "id": "t", "name": "pay", "input": {"n": 1}}
ADDED = {"type": "response.output_item.added", "output_index": 0, "item": CALL | {"arguments": ""}}
ARGUMENTS = {"type": "response.function_call_arguments.delta", "output_index": 0}


@pytest.mark.parametrize(
    ("api", "events"),
    [
        (
            "chat",
            [
                chunk(function_call={"name": "pay", "arguments": '{"n"'}),
                chunk(function_call={"arguments": ":1}"}),
            ],
        ),
        ("chat", [chunk(tool_calls=[{"type": "custom", "custom": TOOL_USE}])]),
        ("responses", [ADDED, ARGUMENTS | {"delta": '{"n"'}, ARGUMENTS | {"delta": ":1}"}]),
        (
            "responses",
            [
                ADDED,
                ADDED | {"type": "response.output_item.done", "item": CALL},
                COMPLETED | {"response": DONE | {"output": []}},
            ],
        ),
        ("messages", [{"type": "message_start", "message": {"content": [TOOL_USE]}}]),
        (
            "messages",
            [
                {
                    "type": "content_block_start",
                    "index": 0,
                    "content_block": TOOL_USE | {"type": "server_tool_use"},
                }
            ],
        ),
    ],
)
def test_a_streamed_call_is_read(api, events):
    assert read_stream(api, b"\xef\xbb\xbf" + to_events(*events) + b": alive\n\n") == (PAID, [])


@pytest.mark.parametrize(
    ("api", "data", "unknown"),
    [
        ("responses", to_events({"type": "response.robot.done"}), "response.robot.done"),
        ("responses", to_events({"type": "response.output_item.done"}), UNREADABLE),
        ("messages", to_events({"type": "tool_run"}), "tool_run"),
        ("messages", to_events({"type": "content_block_delta", "delta": {"type": "new"}}), "new"),
        ("chat", to_events(chunk(tool_calls="pay")), UNREADABLE),
        ("chat", to_events([]), UNREADABLE),
        ("chat", b'data: {"choices": [\n\n', UNREADABLE),
        ("chat", b'{"choices": []}\n', UNREADABLE),
    ],
)
def test_an_event_that_is_not_understood_is_passed_on_and_named(api, data, unknown):
    assert read_stream(api, data) == ([], [unknown])


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", b'{"choices": [{"delta": {}}]}'),
        ("responses", b'{"output": ["pay"]}'),
        ("messages", b'{"choices": []}'),
        ("gemini", b"<html>"),
        ("gemini", b"[1]"),
    ],
)
def test_a_whole_reply_of_another_shape_is_unreadable(api, body):
    assert list(read_whole(api, body).unknown_types) == [UNREADABLE]


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("openai/deployments/files/chat/completions", "chat"),
        ("v1beta/openai//chat/completions/", "chat"),
        ("openai/v1/responses", "responses"),
        ("v1beta/tunedModels/mine:streamGenerateContent", "gemini"),
        ("v1beta/models/gemini-3:batchGenerateContent", "/models/*:batchGenerateContent"),
        ("v1beta/interactions", "/interactions"),
        ("v1/messages/batches", "/messages/batches"),
        ("threads/thread_1/messages", "/threads/*/messages"),
        ("v1/messages/count_tokens", None),
        ("v1beta/models/gemini-3:embedContent", None),
    ],
)
def test_a_path_is_read_or_named(path, found):
    endpoint = find_endpoint("POST", path)
    assert (endpoint.api or endpoint.unknown_type) == found


def list_types(union):
    members = get_args(get_args(union)[0])
    assert len(members) > 3
    return [name for each in members for name in get_args(each.__annotations__["type"])]


@pytest.mark.slow
def test_every_event_of_the_sdks_is_known():
    from anthropic.types.beta import BetaRawContentBlockDelta, BetaRawMessageStreamEvent
    from openai.types.responses import ResponseStreamEvent

    assert [n for n in list_types(ResponseStreamEvent) if not RESPONSES_EVENTS.fullmatch(n)] == []
    assert set(list_types(BetaRawContentBlockDelta)) <= MESSAGES_DELTAS.keys()
    for name in list_types(BetaRawMessageStreamEvent):
        assert name not in read_stream("messages", to_events({"type": name}))[1]
