"""Finds each tool call once, though outputs, later histories and a tool span all show it."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import msgspec

from goldgate.core.values import encode_sorted
from goldgate.records.messages import Message
from goldgate.records.trace import Action, Approval
from goldgate.tracing.flatten import PairingRule, pair_calls
from goldgate.tracing.span import Span, parsed

# Pydantic AI has the model give a structured answer by calling a tool of this name.
ANSWER_TOOL = "final_result"


class Exchange(NamedTuple):
    """What a model or an agent was given and gave back."""

    span: Span
    given: list[Message] | None
    reply: list[Message] | None


class _Call(msgspec.Struct, eq=False):
    id: str | None
    action: Action
    time: int
    earlier: bool = False  # made in an earlier turn of the conversation, which had its own trace
    ran: bool = False


def actions_of(models: list[Exchange], agents: list[Exchange], tools: list[Span]) -> list[Action]:
    calls: list[_Call] = []
    for span, given, reply in models:
        _merge(calls, _in_history(given or [], span.start))
        calls += _in_messages((reply or [])[:1], span.start)  # the rest are choices not taken
    for span, given, reply in agents:
        _merge(calls, _in_history([*(given or []), *(reply or [])], max(span.start, span.end)))

    ran = [_Call(_call_id(span), _action(span), span.start, ran=True) for span in tools]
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
        if call.ran or not (call.earlier or call.action.tool.startswith(ANSWER_TOOL))
    ]


def _in_history(messages: list[Message], time: int) -> list[_Call]:
    turn = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=0)
    before = _in_messages(messages[:turn], time)
    for call in before:
        call.earlier = True
    return before + _in_messages(messages[turn:], time)


def _in_messages(messages: list[Message], time: int) -> list[_Call]:
    calls = []
    waiting: dict[str | None, list[_Call]] = {}
    for message in messages:
        for call in message.get("tool_calls", ()):
            action = Action(call["function"]["name"], _arguments(call["function"]["arguments"]))
            calls.append(_Call(call["id"], action, time))
            waiting.setdefault(call["id"], []).append(calls[-1])
        answered = str(message.get("tool_call_id", "")) or None
        if message["role"] == "tool" and (queue := waiting.get(answered)):
            queue.pop(0).action.result = parsed(message["content"])
    return calls


def _merge(calls: list[_Call], history: list[_Call]) -> None:
    known = _pair(calls, history, loosely=False)
    for call in history:
        if call in known:
            _fill(known[call].action, call.action)
        else:
            calls.append(call)


def _pair(known: list[_Call], seen: list[_Call], *, loosely: bool) -> dict[_Call, _Call]:
    """Map each call `seen` to the known one that it repeats.

    Ids alone will not do: they are optional, and models reuse them.
    """

    def rule(key: Callable[[_Call], Hashable]) -> PairingRule[_Call]:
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


def _call_id(span: Span) -> str | None:
    return span.text("gen_ai.tool.call.id", "tool_call.id", "tool.id")


def _action(span: Span) -> Action:
    name = span.text("gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
    return Action(
        tool=name or "unknown",
        args=_arguments(span.get("gen_ai.tool.call.arguments", "tool_arguments", "input.value")),
        result=parsed(span.get("gen_ai.tool.call.result", "tool_response", "output.value")),
        error=span.error,
        seconds=span.seconds,
        approval=_approval(span),
    )


def _arguments(value: Any) -> Any:
    return {} if value == "" else parsed(value)


def _approval(span: Span) -> Approval | None:
    changed = parsed(span.get("goldgate.approval.args"))
    fields = {
        "decision": (span.text("goldgate.approval.decision") or "").strip().lower(),
        "reason": span.text("goldgate.approval.reason"),
        "args": changed if isinstance(changed, dict) else None,
    }
    try:
        return msgspec.convert(fields, Approval) if fields["decision"] else None
    except msgspec.ValidationError:
        return None
