"""Builds a trace from OpenTelemetry spans: the same one, in whatever order they came."""

from collections.abc import Callable, Hashable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from goldgate.core.secrets import MARK
from goldgate.core.times import format_utc
from goldgate.core.values import encode_sorted
from goldgate.records.errors import BadInput
from goldgate.records.messages import (
    Message,
)
from goldgate.records.trace import Action, Approval, Trace, Usage
from goldgate.tracing.flatten import ModelStep, PairingRule, drop_history, pair_calls
from goldgate.tracing.reported import normalize_trace
from goldgate.tracing.span import (
    VERSION,
    OtelSpan,
    parse_attribute,
    read_messages,
    read_whole_run,
    sum_span_usage,
)

_decode = msgspec.json.Decoder(OtelSpan).decode
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Pydantic AI has the model give a structured answer by calling a tool of this name.
_ANSWER_TOOL = "final_result"


class _SpanMessages(NamedTuple):
    """What a model or an agent was given and gave back."""

    span: OtelSpan
    given: list[Message] | None
    reply: list[Message] | None


class _SeenCall(msgspec.Struct, eq=False):
    """A tool call as one reply, history or tool span shows it."""

    id: str | None
    action: Action
    time: int
    earlier: bool = False  # made in an earlier turn of the conversation, which had its own trace
    ran: bool = False


def build_trace(
    trace_id: str, spans: list[bytes], *, price: Callable[[Usage], Usage] | None = None
) -> Trace | None:
    """Return the trace of stored spans, or None if none shows an agent, a model or a tool.

    `price` adds the cost to each model call, so that a trace with several models has one too.
    """
    everything = _deduplicate(spans)
    work = _build_tree(everything)
    if not work:
        return None
    # Two instrumentations may each report one call, the second inside the first.
    wrappers = _find_wrappers(work)
    in_time = sorted(work, key=lambda span: span.start)
    models = [_read_span(s) for s in in_time if s.kind == "model" and s.id not in wrappers]
    agents = [_read_span(s) for s in in_time if s.kind == "agent" or s.id in wrappers]
    actions = _find_span_actions(models, agents, _find_tool_spans(in_time))

    helpers = _find_under_tools(work)
    main = [each for each in models if each.span.id not in helpers]
    outer = [each for each in agents if each.span.parent is None]
    start = everything[0].start
    end = max(span.end for span in everything)
    trace = Trace(
        id=trace_id,
        time=format_utc(_EPOCH + timedelta(microseconds=start // 1000)),
        seconds=(end - start) / 1e9 if end >= start else None,
        input=_first_seen([_read_input(each) for each in (*outer[:1], *main[:1])]),
        output=_first_seen([_read_output(each) for each in (*outer[-1:], *main[-1:])]),
        usage=sum_span_usage(work, price),
        error=_find_error(everything, in_time),
    )
    _add_own_attributes(trace, everything)
    normalize_trace(trace)  # before the messages: their calls may be those of earlier turns
    trace.messages = _join_conversation(main) or _join_conversation(outer)
    replies_seen = bool(models) and all(each.reply or each.span.error for each in models)
    trace.actions = actions or ([] if replies_seen and any(e.reply for e in models) else None)
    return trace


def is_another_trace(stored: list[bytes], new: list[bytes]) -> bool:
    """Return whether the new spans differ from stored ones of their ids, or bring a second root."""
    known = {span.id: span for span in map(_decode, stored)}
    has_root = any(span.parent is None for span in known.values())
    for span in map(_decode, new):
        if has_root and span.parent is None and span.id not in known:
            return True
        if _differ(known.setdefault(span.id, span), span):
            return True
    return False


def _differ(one: OtelSpan, other: OtelSpan) -> bool:
    if (one.parent, one.start, one.end) != (other.parent, other.start, other.end):
        return True
    keys = one.attributes.keys() | other.attributes.keys()
    pairs = [(one.attributes.get(key), other.attributes.get(key)) for key in keys]
    # What is masked depends on the spans that came along.
    return any(
        a != b and not MARK.search(f"{a} {b}") for a, b in [*pairs, (one.error, other.error)]
    )


def _deduplicate(stored: list[bytes]) -> list[OtelSpan]:
    """Return the spans in order of time. Of two copies that differ, the fuller one counts."""
    spans = {s.id: s for s in map(_decode, sorted(stored, key=lambda raw: (len(raw), raw)))}
    if any(span.version > VERSION for span in spans.values()):
        raise BadInput("a newer goldgate stored this trace's spans", remedy="Upgrade goldgate.")
    return sorted(spans.values(), key=lambda s: (s.start, -s.end, s.kind != "agent", s.id))


def _build_tree(spans: list[OtelSpan]) -> list[OtelSpan]:
    """Return the spans that have a kind, each after its parent, now the nearest such span."""
    present = {span.id for span in spans}
    children: dict[str | None, list[OtelSpan]] = {}
    agents: list[OtelSpan] = []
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
    stack: list[tuple[OtelSpan, str | None]] = [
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


def _find_wrappers(work: list[OtelSpan]) -> set[str]:
    """Return the ids of model spans that hold another model span."""
    models = {span.id for span in work if span.kind == "model"}
    return {span.parent for span in work if span.id in models and span.parent in models}


def _find_under_tools(work: list[OtelSpan]) -> set[str]:
    inside: set[str] = set()
    for span in work:
        if span.kind == "tool" or span.parent in inside:
            inside.add(span.id)
    return inside


def _find_tool_spans(work: list[OtelSpan]) -> list[OtelSpan]:
    """Return one span for each call. One directly inside another for its tool is the same call."""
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


def _read_span(span: OtelSpan) -> _SpanMessages:
    if run := read_whole_run(span):
        ended = run[-1]["role"] == "assistant"
        return _SpanMessages(span, run[:-1], run[-1:]) if ended else _SpanMessages(span, run, None)
    return _SpanMessages(span, read_messages(span, "input"), read_messages(span, "output"))


def _first_seen(values: list[Any]) -> Any:
    return next((value for value in values if value is not None), None)


def _read_input(step: _SpanMessages) -> Any:
    span, given, _ = step
    if span.kind == "agent" and (value := _read_value(span, "input")) is not None:
        return value
    if span.get("pydantic_ai.all_messages"):  # it ends with retries, which speak as the user
        skipped = span.get("pydantic_ai.new_message_index")
        asked = [m["content"] for m in given or () if m["role"] == "user"]
        return None if skipped or not asked else asked[0]
    asked = [message["content"] for message in given or () if message["role"] == "user"]
    return asked[-1] if asked else _read_value(span, "input")


def _read_output(step: _SpanMessages) -> Any:
    span, _, reply = step
    if span.kind == "agent":
        stated = _first_seen(
            [parse_attribute(span.get("final_result")), _read_value(span, "output")]
        )
        if stated is not None:
            return stated
    if not reply:
        return _read_value(span, "output")
    last = reply[-1 if span.kind == "agent" else 0]
    if calls := [call["function"] for call in last.get("tool_calls", ())]:
        answers = [call["arguments"] for call in calls if call["name"].startswith(_ANSWER_TOOL)]
        return (
            parse_attribute(answers[0]) if answers else None
        )  # text beside a call is not the answer yet
    content = last["content"] if last["role"] != "tool" else None
    return parse_attribute(content) if span.get("gen_ai.output.type") == "json" else content


def _read_value(span: OtelSpan, side: str) -> Any:
    value = span.get(f"{side}.value")
    return value if span.get(f"{side}.mime_type") == "text/plain" else parse_attribute(value)


def _join_conversation(calls: list[_SpanMessages]) -> list[Message] | None:
    """Return each message once, or None if their contents were not captured."""
    steps = [
        ModelStep(given or [], (reply or [])[: None if span.kind == "agent" else 1])
        for span, given, reply in calls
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


def _find_error(everything: list[OtelSpan], work: list[OtelSpan]) -> str | None:
    """Return the error of the whole, which a failed tool or a retried call is not."""
    last = [span for span in work if span.parent is None and span.kind != "tool"][-1:]
    roots = [span for span in everything if span.parent is None and span.kind != "tool"]
    return next((span.error for span in (*last, *roots) if span.error), None)


def _add_own_attributes(trace: Trace, spans: list[OtelSpan]) -> None:
    """Set the fields that the agent's `goldgate.` attributes give."""

    def values(name: str) -> list[Any]:
        found = (span.get(f"goldgate.{name}") for span in spans)
        return [value for value in found if value not in (None, "")]

    def flags(name: str) -> list[bool]:
        return [str(value).strip().lower() in ("true", "1", "yes") for value in values(name)]

    trace.playbook = next(map(str, values("playbook")), None)
    trace.tenant = next(map(str, values("tenant")), None)
    trace.consent = set(flags("consent")) == {True}  # one refusal outweighs the rest
    trace.escalated = any(flags("escalated"))
    tags: list[Any] = []
    for value in map(parse_attribute, values("tags")):
        tags += value if isinstance(value, list) else str(value).split(",")
    trace.tags = tuple(dict.fromkeys(filter(None, (str(tag).strip() for tag in tags))))


def _find_span_actions(
    models: list[_SpanMessages], agents: list[_SpanMessages], tools: list[OtelSpan]
) -> list[Action]:
    """Return each tool call once, though replies, later histories and a tool span all show it."""
    calls: list[_SeenCall] = []
    for span, given, reply in models:
        _merge(calls, _find_in_history(given or [], span.start))
        calls += _find_in_messages((reply or [])[:1], span.start)  # the rest are choices not taken
    for span, given, reply in agents:
        _merge(calls, _find_in_history([*(given or []), *(reply or [])], max(span.start, span.end)))

    ran = [
        _SeenCall(_read_call_id(span), _read_action(span), span.start, ran=True) for span in tools
    ]
    known = _pair([call for call in calls if not call.earlier], ran, loosely=True)
    for call in ran:
        if asked := known.get(call):
            _fill(call.action, asked.action)
            asked.action, asked.ran = call.action, True
        else:
            calls.append(call)
    return [
        call.action
        for call in sorted(calls, key=lambda call: call.time)
        if call.ran or not (call.earlier or call.action.tool.startswith(_ANSWER_TOOL))
    ]


def _find_in_history(messages: list[Message], time: int) -> list[_SeenCall]:
    turn = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=0)
    before = _find_in_messages(messages[:turn], time)
    for call in before:
        call.earlier = True
    return before + _find_in_messages(messages[turn:], time)


def _find_in_messages(messages: list[Message], time: int) -> list[_SeenCall]:
    calls = []
    waiting: dict[str | None, list[_SeenCall]] = {}
    for message in messages:
        for call in message.get("tool_calls", ()):
            action = Action(
                call["function"]["name"], _read_arguments(call["function"]["arguments"])
            )
            calls.append(_SeenCall(call["id"], action, time))
            waiting.setdefault(call["id"], []).append(calls[-1])
        answered = str(message.get("tool_call_id", "")) or None
        if message["role"] == "tool" and (queue := waiting.get(answered)):
            queue.pop(0).action.result = parse_attribute(message["content"])
    return calls


def _merge(calls: list[_SeenCall], history: list[_SeenCall]) -> None:
    known = _pair(calls, history, loosely=False)
    for call in history:
        if call in known:
            _fill(known[call].action, call.action)
        else:
            calls.append(call)


def _pair(
    known: list[_SeenCall], seen: list[_SeenCall], *, loosely: bool
) -> dict[_SeenCall, _SeenCall]:
    """Map each call `seen` to the known one that it repeats.

    Ids alone will not do: they are optional, and models reuse them.
    """

    def rule(key: Callable[[_SeenCall], Hashable]) -> PairingRule[_SeenCall]:
        return PairingRule(
            key=lambda call: (call.action.tool, key(call)),
            matches=lambda one, other: one.id == other.id or None in (one.id, other.id),
        )

    rules = [
        rule(lambda call: (call.id, encode_sorted(call.action.args))),
        rule(lambda call: call.id or (None if call.action.args is None else call)),
        rule(lambda call: encode_sorted(call.action.args)),
    ]
    if loosely:  # a tool's span may spell its arguments otherwise, or not at all
        rules.append(rule(lambda call: None))
    return {seen[new]: known[old] for new, old in pair_calls(seen, known, rules).items()}


def _fill(action: Action, other: Action) -> None:
    if other.args is not None and not isinstance(action.args, dict):
        action.args = other.args
    if action.result is None:
        action.result = other.result


def _read_call_id(span: OtelSpan) -> str | None:
    return span.text("gen_ai.tool.call.id", "tool_call.id", "tool.id")


def _read_action(span: OtelSpan) -> Action:
    name = span.text("gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
    return Action(
        tool=name or "unknown",
        args=_read_arguments(
            span.get("gen_ai.tool.call.arguments", "tool_arguments", "input.value")
        ),
        result=parse_attribute(
            span.get("gen_ai.tool.call.result", "tool_response", "output.value")
        ),
        error=span.error,
        seconds=span.seconds,
        approval=_read_approval(span),
    )


def _read_arguments(value: Any) -> Any:
    return {} if value == "" else parse_attribute(value)


def _read_approval(span: OtelSpan) -> Approval | None:
    changed = parse_attribute(span.get("goldgate.approval.args"))
    fields = {
        "decision": (span.text("goldgate.approval.decision") or "").strip().lower(),
        "reason": span.text("goldgate.approval.reason"),
        "args": changed if isinstance(changed, dict) else None,
    }
    try:
        return msgspec.convert(fields, Approval) if fields["decision"] else None
    except msgspec.ValidationError:
        return None
