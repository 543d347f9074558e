import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import goldgate
from goldgate.core.shapes import convert
from goldgate.records.errors import BadInput
from goldgate.records.settings import Settings

SSE = "text/event-stream"
OWN = {"stream": {"text": "token.text", "end": "done"}, "passages": "sources"}
PASSAGE = {"id": "returns", "text": "Returns are taken for 30 days."}


def sse(*events):
    """Each event is its data, or its name and its data."""
    parts = []
    for event in events:
        name, data = event if isinstance(event, tuple) else (None, event)
        text = data if isinstance(data, str) else json.dumps(data)
        parts.append((f"event: {name}\n" if name else "") + f"data: {text}\n\n")
    return parts


def chat(finish=None, **delta):
    return {"model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def typed(kind, **fields):
    return {"type": kind, **fields}


def anthropic(block, delta, stop="end_turn"):
    return [
        typed("message_start", message={"content": [], "usage": {"input_tokens": 3}}),
        typed("content_block_start", index=0, content_block=block),
        typed("content_block_delta", index=0, delta=delta),
        typed("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 4}),
        typed("message_stop"),
    ]


SAYS_30 = anthropic(typed("text", text=""), typed("text_delta", text="30 days"))
# Each stream's last part is its end.
STREAMS = {
    "chat": (SSE, {}, sse(chat(content="30 "), chat(content="days"), chat("stop"))),
    "responses": (
        SSE,
        {},
        sse(
            typed("response.created", response={}),
            typed("response.output_text.delta", delta="30 days"),
            typed("response.completed", response={"output": []}),
        ),
    ),
    "anthropic": (SSE, {}, sse(*((event["type"], event) for event in SAYS_30))),
    "vercel": (SSE, {}, sse(typed("start"), typed("text-delta", delta="30 days"), typed("finish"))),
    "vercel 4": ("text/plain", {}, ['f:{"messageId":"m"}\n', '0:"30 days"\n', "d:{}\n"]),
    "own": (SSE, OWN, sse(("sources", [PASSAGE]), ("token", {"text": "30 days"}), ("done", ""))),
    "bare text": (SSE, {"stream": {"text": "message"}}, sse("30", " days", "[DONE]")),
    "called plain text": ("text/plain", {}, sse(chat(content="30 days"), "[DONE]")),
    "lines": (
        "application/x-ndjson",
        {"stream": {"text": "message.content", "end": "done"}},
        ['{"message": {"content": "30 ', 'days"}, "done": false}\n', '{"done": true}'],
    ),
}


@pytest.fixture
def endpoint():
    """A server that sends its `parts` one at a time. A number among them is a pause."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.headers, body))
            self.send_response(200)
            for name, value in server.headers(len(server.requests)).items():
                self.send_header(name, value)
            self.send_header("Content-Type", server.media_type)
            self.end_headers()
            for part in server.parts:
                closing.wait(part) if isinstance(part, float) else self.wfile.write(part.encode())

        def log_message(self, *args):
            pass

    def run(parts, media_type=SSE, case=None, graders=("contains",), settings=None, **options):
        server.parts, server.media_type = parts, media_type
        suite = goldgate.Suite(
            agent={"http": f"http://127.0.0.1:{server.server_port}/", "otlp": False, **options},
            cases=[{"id": "a", "input": "How long?", "expected": "30 days"} | (case or {})],
            graders=list(graders),
            **settings or {},
        )
        return suite.run(store=":memory:")

    closing = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.headers, server.run = [], lambda number: {}, run
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        closing.set()
        server.shutdown()


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_its_text_and_is_an_error_without_its_end(endpoint, name):
    media_type, options, parts = STREAMS[name]
    run = endpoint.run(parts, media_type, graders=["equals"], **options)
    assert run.trials[0].outcome == "pass", run.trials[0].reason
    assert 0 < run.metrics["p95_first_token_seconds"] <= run.metrics["mean_seconds"]
    [cut] = endpoint.run(parts[:-1], media_type, **options).trials
    assert cut.outcome == "error" and "cut off" in cut.reason


@pytest.mark.parametrize(
    ("name", "failure", "reason"),
    [
        ("own", ("error", {"message": "index is down"}), "index is down"),
        ("own", '{"text": "or nev', "not JSON"),
        ("chat", {"error": {"message": "overloaded"}}, "overloaded"),
        ("chat", chat("length"), "cut off"),
        ("anthropic", typed("error", error={"type": "overloaded_error"}), "overloaded_error"),
        ("responses", typed("response.failed", response={"error": "no capacity"}), "no capacity"),
        ("vercel", typed("error", errorText="boom"), "boom"),
        ("vercel", typed("abort"), "aborted"),
    ],
)
def test_a_failure_after_the_right_words_is_an_error(endpoint, name, failure, reason):
    _, options, parts = STREAMS[name]
    [trial] = endpoint.run(parts + sse(failure), **options).trials
    assert trial.outcome == "error" and reason in trial.reason


def test_a_passage_is_a_span_and_no_part_of_the_answer(endpoint):
    def spans(case, trace):
        return [(span.kind, span.documents) for span in trace.spans] == [("retrieval", [PASSAGE])]

    parts = sse(("sources", [PASSAGE]), ("token", {"text": "999 years"}), ("done", {}))
    [trial] = endpoint.run(parts, graders=["contains", spans], **OWN).trials
    assert [grade.status for grade in trial.grades] == ["fail", "pass"]


@pytest.mark.parametrize("name", ["own", "lines"])
def test_an_unknown_stream_is_refused_unless_it_is_to_be_taken_whole(endpoint, name):
    media_type, _, parts = STREAMS[name]
    with pytest.raises(BadInput, match="Its events are: "):
        endpoint.run(parts, media_type)
    assert endpoint.run(parts, media_type, stream=False).trials[0].outcome == "pass"


def test_a_piece_that_looks_like_json_stays_text(endpoint):
    parts, case = sse("30", " days ", "[1]", "[DONE]"), {"expected": "30 days [1]"}
    run = endpoint.run(parts, case=case, graders=["equals"], stream={"text": "message"})
    assert run.trials[0].outcome == "pass"


CALL = {"toolCallId": "c", "toolName": "refund", "input": {"order": 7}}
CALLING = {
    "vercel": [
        typed("tool-input-available", **CALL),
        typed("text-delta", delta="30 days"),
        "[DONE]",
    ],
    "chat": [
        chat(tool_calls=[{"id": "c", "function": {"name": "refund", "arguments": '{"order":7}'}}]),
        chat("tool_calls"),
        chat("stop", content="30 days"),
    ],
    "anthropic": [
        *anthropic(
            typed("tool_use", id="c", name="refund", input={}),
            typed("input_json_delta", partial_json='{"order":7}'),
        ),
        *SAYS_30,
    ],
}


@pytest.mark.parametrize("name", CALLING)
def test_streamed_calls_are_actions(endpoint, name):
    case = {"actions": [{"tool": "refund", "args": {"order": 7}}]}
    run = endpoint.run(sse(*CALLING[name]), case=case, graders=["equals", "actions"])
    assert run.trials[0].outcome == "pass", run.trials[0].reason
    assert run.metrics["mean_tokens"] == (14 if name == "anthropic" else None)


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        (("tool", {"name": "refund", "arguments": {"order": 7}}), "pass"),
        (typed("tool", tool="refund", args={"order": 7}), "pass"),
        (("tool", {"name": "refund", "arguments": {"order": 8}}), "fail"),
        (("tool_call", {"name": "refund", "arguments": {"order": 7}}), "ungraded"),
    ],
)
def test_a_stream_of_ones_own_may_show_calls(endpoint, call, outcome):
    case = {"actions": [{"tool": "refund", "args": {"order": 7}}]}
    path = "tool" if isinstance(call, tuple) else "type == 'tool' && @"
    stream = OWN["stream"] | {"actions": path}
    parts = sse(call) + STREAMS["own"][2]
    run = endpoint.run(parts, case=case, graders=["equals", "actions"], stream=stream)
    assert run.trials[0].outcome == outcome, run.trials[0].reason


def test_a_limit_on_the_first_token_turns_replay_off():
    gate = {"regression": {"max_rise": {"first_token_seconds": 0.2}}}
    assert convert({"gate": gate}, Settings).replay_settings() is None
    assert convert({"gate": {"regression": {}}}, Settings).replay_settings()


def test_the_first_token_is_the_first_text_and_can_be_gated(endpoint):
    sources, token, done = STREAMS["own"][2]
    gate = {"gate": {"max": {"p95_first_token_seconds": 0.04}}}
    run = endpoint.run([sources, 0.05, token, 0.05, done], settings=gate, **OWN)
    assert 0.05 <= run.metrics["mean_first_token_seconds"] < run.metrics["mean_seconds"]
    assert run.verdict.decision == "block"


def test_a_connection_that_stays_open_after_the_end_is_no_timeout(endpoint):
    run = endpoint.run([*STREAMS["own"][2], 60.0], settings={"timeout": 20}, **OWN)
    assert run.trials[0].outcome == "pass"


@pytest.mark.parametrize("session", ["done.id", "X-Session"])
def test_a_session_and_cookies_last_for_one_trial(endpoint, session):
    endpoint.headers = lambda n: {"Set-Cookie": f"sid=a/{n}==; Path=/", "X-Session": "s1"}
    endpoint.run(
        sse(("token", {"text": "30 days"}), ("done", {"id": "s1"})),
        case={"turns": ["And shoes?"]},
        settings={"repeats": 2, "concurrency": 1},
        body={"q": "{{input.message}}", "chat": "{{session}}"},
        headers={"Cookie": "own=1", "X-Chat": "{{session}}"},
        session=session,
        **OWN,
    )
    sent = [(h["Cookie"], h["X-Chat"], body.get("chat", "-")) for h, body in endpoint.requests]
    fresh = ("own=1", None, "-")
    assert sent == [
        fresh,
        ("own=1; sid=a/1==", "s1", "s1"),
        fresh,
        ("own=1; sid=a/3==", "s1", "s1"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"session": "id"}, "nothing sends the session back"),
        ({"body": {"chat": "{{session}}"}}, "nothing fills in"),
        ({"stream": {"text": "a.["}}, "is not a path"),
        ({"serve": ["sh"]}, "must name the server's port"),
        (
            {
                "http": "http://127.0.0.1:${PORT}",
                "serve": [sys.executable, "-c", "exit('no index')"],
            },
            "exited with code 1: no index",
        ),
    ],
)
def test_bad_options_are_refused_before_any_call(endpoint, options, message):
    with pytest.raises(BadInput, match=message):
        endpoint.run([], **options)
    assert not endpoint.requests
