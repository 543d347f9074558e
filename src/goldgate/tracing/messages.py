"""Reads a span's messages, in either convention, as chat messages."""

from typing import Any, Literal

from goldgate.core.values import mappings
from goldgate.records.messages import (
    Message,
    ToolCall,
    make_message,
    make_tool_call,
    make_tool_result,
)
from goldgate.tracing.dialects import OPENTELEMETRY, classify
from goldgate.tracing.span import Span, first, parsed


def messages_of(span: Span, side: Literal["input", "output"]) -> list[Message] | None:
    """None where they were not captured, or were cut short on the way."""
    listed = parsed(span.get(f"gen_ai.{side}.messages"))
    if not isinstance(listed, list):
        flattened = _items(span.attributes, f"llm.{side}_messages.")
        return [_from_openinference(fields) for fields in flattened] or None
    messages = [each for message in mappings(listed) for each in _from_genai(message)]
    if side == "input" and (rules := span.get("gen_ai.system_instructions")):
        parts = mappings(parsed(rules)) or [{"type": "text", "content": rules}]
        if not any(message["role"] == "system" for message in messages):
            messages[:0] = _from_genai({"role": "system", "parts": parts})
    return messages or None


def whole_run(span: Span) -> list[Message] | None:
    """The conversation that Pydantic AI puts on an agent's span."""
    listed = mappings(parsed(span.get("pydantic_ai.all_messages")))
    return [each for message in listed for each in _from_genai(message)] or None


def _from_genai(message: Message) -> list[Message]:
    """Tool results become messages of their own, whichever role carried them."""
    results, calls, texts = [], [], []
    parts = mappings(message.get("parts"))
    for part in parts:
        kind = classify(part, OPENTELEMETRY)
        if kind == "call":
            calls.append(_call(part.get("id"), part.get("name"), first(part.get, "arguments")))
        elif kind == "result":
            result = first(part.get, "response", "result")
            results.append(make_tool_result(part.get("id") or None, result))
        elif kind == "text":
            texts.append(first(part.get, "content"))
    if results and not (calls or texts):
        return results
    content = _joined(texts) if parts else first(message.get, "content")
    return [*results, make_message(_role(message.get("role")), content, calls)]


def _from_openinference(fields: dict[str, Any]) -> Message:
    calls = [
        _call(
            first(call.get, "tool_call.id"),
            first(call.get, "tool_call.function.name"),
            first(call.get, "tool_call.function.arguments"),
        )
        for call in _items(fields, "message.tool_calls.")
    ]
    if name := fields.get("message.function_call_name"):
        calls.append(_call(None, name, first(fields.get, "message.function_call_arguments_json")))
    content = first(fields.get, "message.content")
    if content is None:
        parts = _items(fields, "message.contents.")
        shown = [part for part in parts if part.get("message_content.type", "text") == "text"]
        content = _joined([first(part.get, "message_content.text") for part in shown])
    if answered := first(fields.get, "message.tool_call_id"):
        return make_tool_result(answered, content)
    return make_message(_role(first(fields.get, "message.role")), content, calls)


def _role(role: Any) -> str:
    return "assistant" if role == "model" else str(role or "unknown")


def _call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    return make_tool_call(call_id or None, name or "unknown", arguments)


def _joined(texts: list[Any]) -> str | None:
    seen = [text for text in texts if isinstance(text, str)]
    return "\n".join(seen) if seen else None


def _items(flat: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """A flattened list, in the order of its indices as numbers: 10 comes after 9."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in flat.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
