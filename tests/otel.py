"""OpenTelemetry spans as OTLP's JSON has them, and a short run of an agent."""

import json

from goldgate.tracing.otlp import decode_spans
from goldgate.tracing.span_trace import build_trace

TRACE = "AB" * 16
JSON, PROTOBUF = "application/json; charset=utf-8", "application/x-protobuf"
OPERATION = "gen_ai.operation.name"


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(wrapped, value))}}
    return {{str: "stringValue", int: "intValue", bool: "boolValue"}[type(value)]: value}


def pairs(attributes):
    return [{"key": key, "value": wrapped(value)} for key, value in attributes.items()]


def span(number, parent, attributes, end=None, **rest):
    return {
        "traceId": TRACE,
        "spanId": f"{number:016X}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str((1768616219 + number) * 10**9),
        "endTimeUnixNano": (1768616219 + (end or number + 1)) * 10**9,
        "attributes": pairs(attributes),
        "fromTheFuture": 1,
    } | rest


def export(spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def built(*spans, **options):
    rows, rejected = decode_spans(export(spans), JSON)
    assert not rejected
    return build_trace(rows[0][0], [row[2] for row in rows], **options)


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def tokens(read, written):
    return {"gen_ai.usage.input_tokens": read, "gen_ai.usage.output_tokens": written}


def chat(number, history, reply, model="m", **rest):
    content = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": [reply]}
    about = {OPERATION: "chat", "gen_ai.request.model": model}
    return span(number, 1, about | content | tokens(100, 10), **rest)


ASK, DONE = said("user", "Refund A1"), said("assistant", "Refunded.")
CALL = {
    "role": "assistant",
    "parts": [{"type": "tool_call", "id": "c1", "name": "refund", "arguments": {"order": "A1"}}],
}
RESULT = {"role": "user", "parts": [{"type": "tool_call_response", "id": "c1", "response": "ok"}]}
OWN = {"goldgate.tenant": "t", "goldgate.consent": True, "goldgate.tags": ["a", "b"]}
TOOL = {OPERATION: "execute_tool", "gen_ai.tool.name": "refund"}
DENIED = {"goldgate.approval.decision": "denied", "goldgate.approval.reason": "wrong_amount"}
RUN = [
    span(1, 0, {OPERATION: "invoke_agent", "goldgate.playbook": "p"} | tokens(200, 20) | OWN, 9),
    chat(2, [ASK], CALL),
    span(3, 1, TOOL | DENIED),
    chat(4, [ASK, CALL, RESULT], DONE),
]
