"""Builds a trace from OpenTelemetry spans: the same one, in whatever order they came."""

from collections.abc import Callable, Hashable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from goldgate.core.secrets import MARK
from goldgate.core.times import format_utc
from goldgate.core.values import encode_sorted
from goldgate.records.errors import BadInput
from goldgate.records.messages import (
    Message,
)
from goldgate.records.trace import Trace, Usage
from goldgate.tracing.actions import ANSWER_TOOL, Exchange, actions_of
from goldgate.tracing.flatten import ModelStep, drop_history
from goldgate.tracing.messages import messages_of, whole_run
from goldgate.tracing.reported import normalize_trace
from goldgate.tracing.span import VERSION, Span, first, parsed
from goldgate.tracing.usage import usage_of

_decode = msgspec.json.Decoder(Span).decode
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def trace_of(
    trace_id: str, spans: list[bytes], *, price: Callable[[Usage], Usage] | None = None
) -> Trace | None:
    """None if no span shows the work of an agent, a model or a tool.

    `price` adds the cost to each model call, so that a trace with several models has one too.
    """
    everything = _distinct(spans)
    work = _work(everything)
    if not work:
        return None
    # Two instrumentations may each report one call, the second inside the first.
    wrappers = _wrappers(work)
    in_time = sorted(work, key=lambda span: span.start)
    models = [_exchange(s) for s in in_time if s.kind == "model" and s.id not in wrappers]
    agents = [_exchange(s) for s in in_time if s.kind == "agent" or s.id in wrappers]
    actions = actions_of(models, agents, _tools(in_time))

    helpers = _under_tools(work)
    main = [each for each in models if each.span.id not in helpers]
    outer = [each for each in agents if each.span.parent is None]
    start = everything[0].start
    end = max(span.end for span in everything)
    trace = Trace(
        id=trace_id,
        time=format_utc(_EPOCH + timedelta(microseconds=start // 1000)),
        seconds=(end - start) / 1e9 if end >= start else None,
        input=_first_seen([_input(each) for each in (*outer[:1], *main[:1])]),
        output=_first_seen([_output(each) for each in (*outer[-1:], *main[-1:])]),
        usage=usage_of(work, price),
        error=_error(everything, in_time),
    )
    _add_own_attributes(trace, everything)
    normalize_trace(trace)  # before the messages: their calls may be those of earlier turns
    trace.messages = _conversation(main) or _conversation(outer)
    replies_seen = bool(models) and all(each.reply or each.span.error for each in models)
    trace.actions = actions or ([] if replies_seen and any(e.reply for e in models) else None)
    return trace


def is_another_trace(stored: list[bytes], new: list[bytes]) -> bool:
    """Tells whether the new spans differ from stored ones of their ids, or bring a second root."""
    known = {span.id: span for span in map(_decode, stored)}
    has_root = any(span.parent is None for span in known.values())
    for span in map(_decode, new):
        if has_root and span.parent is None and span.id not in known:
            return True
        if _differ(known.setdefault(span.id, span), span):
            return True
    return False


def _differ(one: Span, other: Span) -> bool:
    if (one.parent, one.start, one.end) != (other.parent, other.start, other.end):
        return True
    keys = one.attributes.keys() | other.attributes.keys()
    pairs = [(one.attributes.get(key), other.attributes.get(key)) for key in keys]
    # What is masked depends on the spans that came along.
    return any(
        a != b and not MARK.search(f"{a} {b}") for a, b in [*pairs, (one.error, other.error)]
    )


def _distinct(stored: list[bytes]) -> list[Span]:
    """In order of time. Of two copies that differ, the fuller one counts."""
    spans = {s.id: s for s in map(_decode, sorted(stored, key=lambda raw: (len(raw), raw)))}
    if any(span.version > VERSION for span in spans.values()):
        raise BadInput("a newer goldgate stored this trace's spans", remedy="Upgrade goldgate.")
    return sorted(spans.values(), key=lambda s: (s.start, -s.end, s.kind != "agent", s.id))


def _work(spans: list[Span]) -> list[Span]:
    """The spans that have a kind, each after its parent, which is now the nearest such span."""
    present = {span.id for span in spans}
    children: dict[str | None, list[Span]] = {}
    agents: list[Span] = []
    for span in spans:
        parent = span.parent
        if parent and parent not in present:  # not here yet: the agent at work stands in for it
            around = (a for a in reversed(agents) if a.end >= span.end and a.parent != parent)
            parent = next((agent.id for agent in around), None)
        children.setdefault(parent, []).append(span)
        if span.kind == "agent":
            agents.append(span)
    work = []
    # The roots come off first. Whatever is left after them claimed to be its own ancestor.
    stack: list[tuple[Span, str | None]] = [
        (span, None) for span in reversed([*children.get(None, ()), *spans])
    ]
    while stack:
        span, above = stack.pop()
        if span.id in present:
            present.remove(span.id)
            if span.kind:
                work.append(replace(span, parent=above))
                above = span.id
            stack += [(child, above) for child in reversed(children.get(span.id, ()))]
    return work


def _wrappers(work: list[Span]) -> set[str]:
    models = {span.id for span in work if span.kind == "model"}
    return {span.parent for span in work if span.id in models and span.parent in models}


def _under_tools(work: list[Span]) -> set[str]:
    inside: set[str] = set()
    for span in work:
        if span.kind == "tool" or span.parent in inside:
            inside.add(span.id)
    return inside


def _tools(work: list[Span]) -> list[Span]:
    """A tool span directly inside one for the same tool is the same call, reported twice."""
    tools = {span.id: span for span in work if span.kind == "tool"}
    for span in reversed(list(tools.values())):
        outer = tools.get(span.parent or "")
        name = span.text("gen_ai.tool.name", "tool.name")
        if outer and name and name == outer.text("gen_ai.tool.name", "tool.name"):
            tools[outer.id] = replace(
                outer, attributes=tools[span.id].attributes | outer.attributes
            )
            del tools[span.id]
    return list(tools.values())


def _exchange(span: Span) -> Exchange:
    if run := whole_run(span):
        ended = run[-1]["role"] == "assistant"
        return Exchange(span, run[:-1], run[-1:]) if ended else Exchange(span, run, None)
    return Exchange(span, messages_of(span, "input"), messages_of(span, "output"))


def _first_seen(values: list[Any]) -> Any:
    return next((value for value in values if value is not None), None)


def _input(exchange: Exchange) -> Any:
    span, given, _ = exchange
    if span.kind == "agent" and (value := _value(span, "input")) is not None:
        return value
    if span.get("pydantic_ai.all_messages"):  # it ends with retries, which speak as the user
        skipped = span.get("pydantic_ai.new_message_index")
        asked = [m["content"] for m in given or () if m["role"] == "user"]
        return None if skipped or not asked else asked[0]
    asked = [message["content"] for message in given or () if message["role"] == "user"]
    return asked[-1] if asked else _value(span, "input")


def _output(exchange: Exchange) -> Any:
    span, _, reply = exchange
    if span.kind == "agent":
        stated = _first_seen([parsed(span.get("final_result")), _value(span, "output")])
        if stated is not None:
            return stated
    if not reply:
        return _value(span, "output")
    last = reply[-1 if span.kind == "agent" else 0]
    if calls := [call["function"] for call in last.get("tool_calls", ())]:
        answers = [call["arguments"] for call in calls if call["name"].startswith(ANSWER_TOOL)]
        return parsed(answers[0]) if answers else None  # text beside a call is not the answer yet
    content = last["content"] if last["role"] != "tool" else None
    return parsed(content) if span.get("gen_ai.output.type") == "json" else content


def _value(span: Span, side: str) -> Any:
    value = span.get(f"{side}.value")
    return value if span.get(f"{side}.mime_type") == "text/plain" else parsed(value)


def _conversation(exchanges: list[Exchange]) -> list[Message] | None:
    """Return each message once, or None if their contents were not captured."""
    steps = [
        ModelStep(given or [], (reply or [])[: None if span.kind == "agent" else 1])
        for span, given, reply in exchanges
    ]
    messages = [
        message for step in drop_history(steps, _identify) for message in step.sent + step.received
    ]
    captured = any(
        message["content"] is not None
        or any(call["function"]["arguments"] for call in message.get("tool_calls", ()))
        for message in messages
    )
    return messages if captured else None


def _identify(message: Message) -> Hashable:
    """Return what stays the same from span to span. Instrumentations may leave out the ids."""
    if calls := message.get("tool_calls"):
        return message["role"], tuple(call["function"]["name"] for call in calls)
    # A system prompt that holds the time, say, is still the same prompt.
    content = None if message["role"] == "system" else message["content"] or None
    return message["role"], content if isinstance(content, str) else encode_sorted(content)


def _error(everything: list[Span], work: list[Span]) -> str | None:
    """A failed tool, or a call that was tried again, is not the failure of the whole."""
    last = [span for span in work if span.parent is None and span.kind != "tool"][-1:]
    roots = [span for span in everything if span.parent is None and span.kind != "tool"]
    return next((span.error for span in (*last, *roots) if span.error), None)


def _add_own_attributes(trace: Trace, spans: list[Span]) -> None:
    def values(name: str) -> list[Any]:
        found = (first(span.attributes.get, f"goldgate.{name}") for span in spans)
        return [value for value in found if value not in (None, "")]

    def flags(name: str) -> list[bool]:
        return [str(value).strip().lower() in ("true", "1", "yes") for value in values(name)]

    trace.playbook = next(map(str, values("playbook")), None)
    trace.tenant = next(map(str, values("tenant")), None)
    trace.consent = set(flags("consent")) == {True}  # one refusal outweighs the rest
    trace.escalated = any(flags("escalated"))
    tags: list[Any] = []
    for value in map(parsed, values("tags")):
        tags += value if isinstance(value, list) else str(value).split(",")
    trace.tags = tuple(dict.fromkeys(filter(None, (str(tag).strip() for tag in tags))))
