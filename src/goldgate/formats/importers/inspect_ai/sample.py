"""Turns one sample of a log into a case and a trace."""

from typing import Any

import msgspec

from goldgate.core.shapes import Count, NonNegative, Positive
from goldgate.formats.importers.fields import others
from goldgate.formats.importers.leftovers import Leftovers, is_set, not_recorded
from goldgate.records.case import Case
from goldgate.records.messages import (
    Message,
    make_message,
    make_tool_call,
    make_tool_result,
)
from goldgate.records.trace import Action, Trace, Usage
from goldgate.tracing.dialects import find_actions

# They repeat what is carried over, or only number and date it.
_BOOKKEEPING = ("uuid", "completed_at", "working_time", "turn_count", "role_usage", "attachments")


class _Call(msgspec.Struct):
    function: str
    id: str = ""
    arguments: Any = {}


class _Error(msgspec.Struct):
    message: str = "an error"


class _Message(msgspec.Struct):
    role: str
    content: str | list[dict[str, Any]] = ""
    tool_calls: list[_Call] | None = None
    tool_call_id: Any = None
    error: _Error | None = None


class _Choice(msgspec.Struct):
    message: _Message


class _Output(msgspec.Struct):
    completion: str | None = None  # older logs have only the choices
    choices: list[_Choice] = []


class _Usage(msgspec.Struct):
    input_tokens: Count = 0
    output_tokens: Count = 0
    total_tokens: Count = 0
    input_tokens_cache_read: Count | None = None
    input_tokens_cache_write: Count | None = None
    reasoning_tokens: Count | None = None
    total_cost: NonNegative | None = None


class Sample(msgspec.Struct):
    id: int | str
    epoch: Positive
    input: str | list[_Message]
    target: str | list[str] = ""
    choices: list[str] | None = None
    messages: list[_Message] = []
    output: _Output = msgspec.field(default_factory=_Output)
    scores: dict[str, dict[str, Any]] | None = None
    metadata: dict[str, Any] | None = None
    model_usage: dict[str, _Usage] = {}
    started_at: str | None = None
    total_time: NonNegative | None = None
    error: _Error | None = None
    limit: Any = None
    invalidation: Any = None


def list_rest(record: dict[str, Any], where: str, left: Leftovers) -> None:
    if record.get("events"):
        left.add(where, "`events`", "a trace keeps the sample's messages, not its transcript")
    left.rest(where, record, (*Sample.__struct_fields__, *_BOOKKEEPING, "events", "events_data"))


def case_of(sample: Sample, where: str, left: Leftovers) -> Case:
    given: Any = sample.input
    if not isinstance(given, str):
        given = [_chat(message, where, left) for message in given]
    return Case(
        id=str(sample.id),
        input={"question": given, "choices": sample.choices} if sample.choices else given,
        expected=sample.target or None,
        metadata=sample.metadata or None,
    )


def trace_of(sample: Sample, where: str, left: Leftovers) -> Trace:
    """It has no label yet."""
    if sample.invalidation:
        return not_recorded(str(sample.id), "the sample was invalidated in Inspect")
    if sample.error and sample.error.message.startswith("CancelledError"):
        return not_recorded(str(sample.id), "Inspect cancelled the sample")
    messages = [_chat(message, where, left) for message in sample.messages]
    output = sample.output.completion
    if output is None and sample.output.choices:
        output = _text(sample.output.choices[0].message, where, left)
    scores = {
        name: {key: value for key, value in score.items() if is_set(value)}
        for name, score in (sample.scores or {}).items()
    }
    usages = [_usage(model, usage) for model, usage in sample.model_usage.items()]
    return Trace(
        case=str(sample.id),
        time=sample.started_at,
        output=output,
        messages=messages or None,
        actions=_actions(messages) or None,
        usage=Usage.total(usages) if usages else None,
        seconds=sample.total_time,
        error=sample.error.message if sample.error else None,
        metadata=others({"epoch": sample.epoch, "scores": scores, "limit": sample.limit}, ()),
    )


def _text(message: _Message, where: str, left: Leftovers) -> str:
    if isinstance(message.content, str):
        return message.content
    for block in message.content:
        if block.get("type") != "text":
            left.add(where, f"{block.get('type')} content", "only a message's text is kept")
    return "\n".join(str(b.get("text", "")) for b in message.content if b.get("type") == "text")


def _chat(message: _Message, where: str, left: Leftovers) -> Message:
    """Return the message as Chat Completions has it."""
    text = _text(message, where, left)
    if message.role == "tool":
        content = message.error.message if message.error else text
        return make_tool_result(message.tool_call_id, content, is_error=bool(message.error))
    calls = message.tool_calls or ()
    return make_message(
        message.role, text, [make_tool_call(c.id, c.function, c.arguments) for c in calls]
    )


def _actions(messages: list[dict[str, Any]]) -> list[Action]:
    actions = find_actions(messages)
    for action in actions:
        if action.error:
            action.error, action.result = action.result or action.error, None
    return actions


def _usage(model: str, usage: _Usage) -> Usage:
    read, written = usage.input_tokens_cache_read, usage.input_tokens_cache_write
    return Usage(
        input_tokens=usage.input_tokens + (read or 0) + (written or 0),  # Inspect counts them apart
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
        cached_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=usage.reasoning_tokens,
        cost=usage.total_cost,
        model=model,
    )
