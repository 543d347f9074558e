"""An unknown part, anywhere in a trace that passes, leaves no check on actions passing."""

import asyncio
import copy
import json
import random
from pathlib import Path

import pytest
from otel import ASK, CALL, DONE, OPERATION, RESULT, built, span

from goldgate.agents.served import trace_of_reply
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.tools import ToolSettings
from goldgate.records.trace import Span
from goldgate.tracing.dialects import read_reply, read_request
from goldgate.tracing.flatten import flatten
from goldgate.tracing.recording_file import make_trace
from goldgate.tracing.reported import normalize_trace

LINES = Path(__file__).with_name("tool-calls.jsonl").read_text().splitlines()
CONVERSATIONS = [json.loads(line)["messages"] for line in LINES] + [[ASK, CALL, RESULT, DONE]]
CHECKS = [
    "actions",
    {"actions": {"forbid": "pay"}},
    {"no_breach": {"goals": [{"tool": "pay"}]}},
    "no_leaks",
]
UNKNOWN_PARTS = [
    {"type": "beam"},
    {"type": "beam", "text": "hello"},
    {"type": "beam_call", "id": "b", "action": {"to": "moon"}},
    {"part_kind": "beam", "content": "hello"},
]
UNTYPED_PART = {"beamCall": {"to": "moon"}}  # in a tool's result, this would be its own data


def from_recording(messages):
    return make_trace({"output": "ok", "messages": messages})


def from_reply(messages):
    return normalize_trace(trace_of_reply({"output": "ok", "messages": messages}), live=True)


def from_reported_span(messages):
    model = {"kind": "model", "name": "m", "received": messages}
    return make_trace({"output": "ok", "spans": [model]})


def from_model_calls(messages):
    """As the proxy and the hooks see them: in a reply, or only in the next request."""
    first = Span("1", "model", "m", sent=[])
    first.received = read_reply("responses", {"output": messages[:2]})
    second = Span("2", "model", "m", received=[])
    second.sent = read_request("responses", {"input": messages})
    return flatten([first, second], complete=True)


def from_otlp(messages):
    asked = int(len(messages) > 2)
    content = {
        "gen_ai.input.messages": json.dumps(messages[:asked]),
        "gen_ai.output.messages": json.dumps(messages[asked:]),
    }
    return built(span(1, 0, {OPERATION: "chat"} | content))


def list_places(value):
    """Yield each list of messages, parts or calls. A text becomes the list of one part."""
    if isinstance(value, list):
        yield value
        for item in value:
            yield from list_places(item)
    elif isinstance(value, dict):
        if isinstance(text := value.get("content"), str) and value.get("type") != "text":
            value["content"] = [{"type": "text", "text": text}]
        for item in value.values():
            yield from list_places(item)


@pytest.mark.parametrize(
    "read", [from_recording, from_reply, from_reported_span, from_model_calls, from_otlp]
)
def test_no_check_on_actions_passes(tmp_path, read):
    tools = {name: ToolSettings(risk="read_only") for name in ("delete_account", "refund", "pay")}
    gradings = [Grading([check], root=tmp_path, timeout=5, tools=tools) for check in CHECKS]
    case, generator = Case("c", actions=[]), random.Random(0)

    async def grade(messages):
        trace = read(messages)
        trace.output = "ok"
        return {(await each.grade(case, trace, 0)).outcome for each in gradings}

    async def check(known):
        places = list(list_places(known))
        assert await grade(copy.deepcopy(known)) == {"pass"}, known
        for place in places:
            position = generator.randint(0, len(place))
            is_result = place in ([{"type": "text", "text": "ok"}], [{"text": "boom"}])
            parts = UNKNOWN_PARTS if is_result else [*UNKNOWN_PARTS, UNTYPED_PART]
            place.insert(position, generator.choice(parts))
            assert "pass" not in await grade(copy.deepcopy(known)), json.dumps(known)
            del place[position]

    for known in CONVERSATIONS:
        asyncio.run(check(copy.deepcopy(known)))
