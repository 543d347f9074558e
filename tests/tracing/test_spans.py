import json
import re
import urllib.request
from contextlib import closing, contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from otel import (
    ASK,
    CALL,
    DENIED,
    DONE,
    JSON,
    OPERATION,
    OWN,
    PROTOBUF,
    RESULT,
    RUN,
    TOOL,
    TRACE,
    built,
    chat,
    export,
    pairs,
    said,
    span,
)

from goldgate.records.errors import BadInput
from goldgate.records.trace import Approval, Usage
from goldgate.tracing.otlp import decode_spans, encode_response
from goldgate.tracing.span_trace import build_trace


def test_a_run_becomes_a_trace():
    trace = built(*RUN)
    assert (trace.id, trace.time, trace.seconds) == (TRACE.lower(), "2026-01-17T02:17:00Z", 8)
    assert (trace.input, trace.output, trace.error) == ("Refund A1", "Refunded.", None)
    assert [m["role"] for m in trace.messages] == ["user", "assistant", "tool", "assistant"]
    (action,) = trace.actions
    assert (action.tool, action.args, action.result) == ("refund", {"order": "A1"}, "ok")
    assert action.approval == Approval("denied", "wrong_amount")
    assert trace.usage == Usage(200, 20, 220, model="m")
    assert (trace.playbook, trace.tenant, trace.consent, trace.tags) == ("p", "t", True, ("a", "b"))


@given(st.permutations(RUN + RUN[1:3]))
def test_order_and_duplicates_change_nothing(spans):
    assert built(*spans) == built(*RUN)


@given(st.sets(st.integers(0, 3), min_size=1))
def test_nothing_counts_twice_while_spans_are_missing(arrived):
    trace = built(*(RUN[index] for index in arrived))
    assert len(trace.actions or ()) == (arrived != {0})
    expected = 200 if 0 in arrived else 100 * len(arrived & {1, 3})
    assert (trace.usage.input_tokens if trace.usage else 0) == expected


def test_tokens_count_once_when_the_span_between_is_late():
    late_parent = {"parentSpanId": "f" * 16}
    assert built(RUN[0], RUN[1] | late_parent, RUN[3] | late_parent).usage.input_tokens == 200


def test_a_repeated_call_is_two_even_under_one_id():
    history = [ASK, CALL, RESULT, CALL, RESULT]
    trace = built(chat(2, history[:1], CALL), chat(3, history[:3], CALL), chat(4, history, DONE))
    assert [action.result for action in trace.actions] == ["ok", "ok"]


def test_calls_of_an_earlier_turn_are_not_this_traces():
    trace = built(chat(2, [ASK, CALL, RESULT, DONE, said("user", "Thanks")], DONE))
    assert (trace.input, trace.actions) == ("Thanks", [])


def test_content_that_was_not_captured_is_unseen():
    trace = built(span(2, 1, {OPERATION: "chat"}))
    assert [trace.input, trace.output, trace.messages, trace.actions, trace.usage] == [None] * 5
    assert built(span(3, 1, TOOL)).actions[0].args is None
    assert built(span(1, 0, {"http.route": "/health"})) is None


def test_content_on_an_event_and_older_names_of_tokens():
    details = {"gen_ai.input.messages": [ASK], "gen_ai.output.messages": [DONE]}
    event = {"name": "gen_ai.client.inference.operation.details", "attributes": pairs(details)}
    older = {"prompt_tokens": 90, "completion_tokens": 5, "cache_creation.input_tokens": 40}
    usage = {f"gen_ai.usage.{name}": number for name, number in older.items()}
    trace = built(span(1, 0, {OPERATION: "chat"} | usage, events=[event]))
    assert (trace.output, trace.usage) == ("Refunded.", Usage(90, 5, 95, cache_write_tokens=40))


def test_each_model_is_priced_apart():
    def price(usage):
        return replace(usage, cost={"m": 1, "n": 2}.get(usage.model))

    assert built(chat(2, [ASK], DONE), chat(3, [ASK], DONE, "n"), price=price).usage.cost == 3
    assert built(chat(2, [ASK], DONE), chat(3, [ASK], DONE, "x"), price=price).usage.cost is None


def test_only_the_failure_of_the_whole_is_an_error():
    failed = {"status": {"code": 2, "message": "boom"}}
    trace = built(RUN[0], RUN[1], RUN[2] | failed, RUN[3])
    assert (trace.error, trace.actions[0].error) == (None, "boom")
    assert built(RUN[0] | failed, *RUN[1:]).error == "boom"


def test_openinference():
    kind, call = "openinference.span.kind", "llm.output_messages.0.message.tool_calls.0.tool_call"
    model = {kind: "LLM", "llm.model_name": "m", "llm.token_count.prompt": 50}
    for index in sorted(range(12), key=str):
        message = f"llm.input_messages.{index}.message"
        model[f"{message}.role"] = "user"
        model[f"{message}.contents.0.message_content.text"] = str(index)
    model |= {
        "llm.output_messages.0.message.role": "assistant",
        f"{call}.function.name": "refund",
        f"{call}.function.arguments": '{"order": "A1"}',
        "llm.token_count.prompt_details.cache_read": 30,
    }
    tool = {kind: "TOOL", "tool.name": "refund", "tool.parameters": '{"type": "object"}'}
    trace = built(
        span(1, 0, {kind: "AGENT", "input.value": "Hi", "output.value": "__REDACTED__"}, 9),
        span(2, 1, model),
        span(3, 1, tool | {"input.value": "__REDACTED__", "output.value": '{"ok": true}'}),
    )
    assert (trace.input, trace.output) == ("Hi", None)
    assert [m["content"] for m in trace.messages[:12]] == list(map(str, range(12)))
    assert [(a.args, a.result) for a in trace.actions] == [({"order": "A1"}, {"ok": True})]
    assert (trace.usage.input_tokens, trace.usage.cached_tokens) == (50, 30)


def test_bad_spans_are_rejected_singly():
    faults = [{"traceId": "q6urqw=="}, {"spanId": "0" * 16}, {"startTimeUnixNano": "soon"}]
    rows, rejected = decode_spans(export([*(RUN[0] | f for f in faults), 7, RUN[1]]), JSON)
    assert (len(rows), rejected) == (1, 4)
    assert json.loads(encode_response(JSON, 4))["partialSuccess"]["rejectedSpans"] == "4"


@pytest.mark.parametrize("content_type", [JSON, PROTOBUF])
@pytest.mark.parametrize("body", [b"\xff\xff", b"[1]", b'{"resourceSpans": 3}', b'{"id": "t"}'])
def test_garbage_is_bad_input(body, content_type):
    with pytest.raises(BadInput):
        decode_spans(body, content_type)


def test_secrets_are_not_stored():
    key = "sk-ant-api03-" + "aB3x" * 12
    attributes = {OPERATION: "chat", "input.value": f"use {key}", "http.cookie": "crumb"}
    ((_, _, stored),), _ = decode_spans(export([span(1, 0, attributes)]), JSON)
    assert key.encode() not in stored
    assert b"crumb" not in stored


WORDS = st.sampled_from(["role", "parts", "type", "tool_call", "tool_call_response", "id", "name"])
ODD = st.recursive(
    WORDS | st.integers(-9, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
READ = ["gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.name", *OWN, *DENIED]


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(READ), ODD), min_size=3, max_size=3))
def test_odd_values_and_cycles_still_give_a_trace(parts):
    spans = [
        span(number, parent, {OPERATION: "chat" if number % 2 else "execute_tool", key: value})
        for number, (parent, key, value) in enumerate(parts, 1)
    ]
    assert built(*spans) == built(*reversed(spans)) is not None


def run_pydantic_ai(processor, *, content=True, output_type=str):
    from opentelemetry.sdk.trace import TracerProvider
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    provider = TracerProvider()
    provider.add_span_processor(processor)
    agent = Agent(TestModel(), output_type=output_type, instructions="Be brief.")
    agent.instrument = InstrumentationSettings(tracer_provider=provider, include_content=content)

    @agent.tool_plain
    def refund(order: str) -> dict:
        return {"refunded": order}

    with provider.get_tracer("shop").start_as_current_span("request", attributes=OWN) as root:
        result = agent.run_sync("Refund my order")
    provider.shutdown()
    return f"{root.get_span_context().trace_id:032x}", result


@pytest.mark.slow
@pytest.mark.parametrize(("content", "shape"), [(True, str), (True, dict[str, int]), (False, str)])
def test_pydantic_ai(content, shape):
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    kept = InMemorySpanExporter()
    trace_id, result = run_pydantic_ai(
        SimpleSpanProcessor(kept), content=content, output_type=shape
    )
    rows, rejected = decode_spans(
        encode_spans(kept.get_finished_spans()).SerializeToString(), PROTOBUF
    )
    assert ({row[0] for row in rows}, rejected) == ({trace_id}, 0)
    trace = build_trace(trace_id, [row[2] for row in rows])
    assert (trace.usage.input_tokens, trace.usage.model) == (result.usage.input_tokens, "test")
    (action,) = trace.actions
    seen = [trace.input, action.args, action.result]
    if content:
        assert seen == ["Refund my order", {"order": "a"}, {"refunded": "a"}]
        assert trace.output == (json.loads(result.output) if shape is str else result.output)
        roles = [message["role"] for message in trace.messages]
        assert roles == ["system", "user", "assistant", "tool", "assistant"]
    else:
        assert [*seen, trace.output, trace.messages] == [None] * 5


@contextmanager
def serving(project):
    with project.start("serve", "--port", "0") as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            yield next(filter(None, found))[0]
        finally:
            server.kill()


@pytest.mark.slow
def test_the_real_exporter_reaches_the_real_server(project, location, monkeypatch):
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    from goldgate.production.store.traces import ProductionStore
    from goldgate.suite.config import read_suite_and_store

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(project.root)
    project.write("goldgate.yaml", {"name": "goldgate"})
    with serving(project) as url:
        exporter = OTLPSpanExporter(f"{url}/v1/traces", compression=Compression.Gzip)
        trace_id, result = run_pydantic_ai(SimpleSpanProcessor(exporter))  # a request a span
        for part in (RUN[2:], RUN[:3]):
            request = urllib.request.Request(
                f"{url}/v1/traces", export(part), {"Content-Type": JSON}
            )
            with urllib.request.urlopen(request) as reply:
                assert json.load(reply) == {}
    _, store = read_suite_and_store(None, location)
    with closing(store.database):
        traces = {seen.trace.id: seen.trace for seen in ProductionStore(store, "goldgate").each()}
    assert traces.keys() == {trace_id, TRACE.lower()}
    assert traces[TRACE.lower()].actions == built(*RUN).actions
    trace = traces[trace_id]
    assert (trace.input, trace.tenant, len(trace.actions)) == ("Refund my order", "t", 1)
    assert trace.usage.output_tokens == result.usage.output_tokens
