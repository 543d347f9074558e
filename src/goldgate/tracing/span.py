"""A stored OpenTelemetry span, and its messages and usage in GenAI's or OpenInference's terms."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from goldgate.core.limits import NESTING
from goldgate.core.values import mappings
from goldgate.files.json_text import is_too_deep
from goldgate.records.messages import (
    Message,
    ToolCall,
    make_message,
    make_tool_call,
    make_tool_result,
)
from goldgate.records.trace import Usage
from goldgate.tracing.dialects import OPENTELEMETRY, classify
from goldgate.tracing.usage import read_usage

Kind = Literal["agent", "model", "tool"]

VERSION = 1
_REDACTED = "__REDACTED__"
_OPERATIONS: dict[str, Kind] = {
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "execute_tool": "tool",
}
_OPENINFERENCE_KINDS: dict[str, Kind] = {
    "LLM": "model",
    "AGENT": "agent",
    "CHAIN": "agent",
    "TOOL": "tool",
}
# For spans that name no operation.
_KINDS_BY_ATTRIBUTE: dict[str, Kind] = {
    "gen_ai.tool.name": "tool",
    "gen_ai.agent.name": "agent",
    "gen_ai.request.model": "model",
    "gen_ai.input.messages": "model",
    "gen_ai.output.messages": "model",
}

# From the least trusted to the most.
_USAGE_PREFIXES = (
    "ai.usage.",
    "llm.usage.",
    "llm.token_count.",
    "gen_ai.aggregated_usage.",
    "gen_ai.usage.",
)


class OtelSpan(msgspec.Struct, omit_defaults=True, kw_only=True):
    """A span as it is stored, whichever encoding it came in."""

    version: int
    id: str
    parent: str | None = None
    name: str = ""
    start: int  # nanoseconds since 1970
    end: int = 0
    error: str | None = None
    attributes: dict[str, Any] = {}

    @property
    def kind(self) -> Kind | None:
        if named := self.text("openinference.span.kind"):
            return _OPENINFERENCE_KINDS.get(named.upper())
        if named := self.text("gen_ai.operation.name"):
            return _OPERATIONS.get(named)
        return next(
            (kind for key, kind in _KINDS_BY_ATTRIBUTE.items() if key in self.attributes), None
        )

    @property
    def seconds(self) -> float | None:
        return (self.end - self.start) / 1e9 if self.end >= self.start else None

    def get(self, *keys: str) -> Any:
        """Return the first of these attributes that was captured, else None."""
        return _first_captured(self.attributes.get, *keys)

    def text(self, *keys: str) -> str | None:
        """Return that attribute as text, if it is text or a whole number."""
        value = self.get(*keys)
        return str(value) if type(value) in (str, int) and value != "" else None


def parse_attribute(value: Any) -> Any:
    """Return the list or mapping that an attribute holds as JSON. Other text stays as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        structure = msgspec.json.decode(value)
    except (msgspec.DecodeError, RecursionError):
        return value
    return value if is_too_deep(value, structure, NESTING.value // 2) else structure


def read_messages(span: OtelSpan, side: Literal["input", "output"]) -> list[Message] | None:
    """Return the span's chat messages, or None if they were not captured or were cut short."""
    listed = parse_attribute(span.get(f"gen_ai.{side}.messages"))
    if not isinstance(listed, list):
        flattened = _unflatten(span.attributes, f"llm.{side}_messages.")
        return [_read_openinference(fields) for fields in flattened] or None
    messages = [each for message in mappings(listed) for each in _read_genai(message)]
    if side == "input" and (rules := span.get("gen_ai.system_instructions")):
        parts = mappings(parse_attribute(rules)) or [{"type": "text", "content": rules}]
        if not any(message["role"] == "system" for message in messages):
            messages[:0] = _read_genai({"role": "system", "parts": parts})
    return messages or None


def read_whole_run(span: OtelSpan) -> list[Message] | None:
    """Return the conversation that Pydantic AI puts on an agent's span."""
    listed = mappings(parse_attribute(span.get("pydantic_ai.all_messages")))
    return [each for message in listed for each in _read_genai(message)] or None


def _first_captured(get: Callable[[str], Any], *keys: str) -> Any:
    return next((v for v in map(get, keys) if v is not None and v != _REDACTED), None)


def _read_genai(message: Message) -> list[Message]:
    """Return a GenAI message as chat messages, with each tool result as one of its own."""
    results, calls, texts = [], [], []
    parts = mappings(message.get("parts"))
    for part in parts:
        kind = classify(part, OPENTELEMETRY)
        if kind == "call":
            calls.append(
                _make_call(part.get("id"), part.get("name"), _first_captured(part.get, "arguments"))
            )
        elif kind == "result":
            result = _first_captured(part.get, "response", "result")
            results.append(make_tool_result(part.get("id") or None, result))
        elif kind == "text":
            texts.append(_first_captured(part.get, "content"))
    if results and not (calls or texts):
        return results
    content = _join_texts(texts) if parts else _first_captured(message.get, "content")
    return [*results, make_message(_read_role(message.get("role")), content, calls)]


def _read_openinference(fields: dict[str, Any]) -> Message:
    calls = [
        _make_call(
            _first_captured(call.get, "tool_call.id"),
            _first_captured(call.get, "tool_call.function.name"),
            _first_captured(call.get, "tool_call.function.arguments"),
        )
        for call in _unflatten(fields, "message.tool_calls.")
    ]
    if name := fields.get("message.function_call_name"):
        calls.append(
            _make_call(
                None, name, _first_captured(fields.get, "message.function_call_arguments_json")
            )
        )
    content = _first_captured(fields.get, "message.content")
    if content is None:
        parts = _unflatten(fields, "message.contents.")
        shown = [part for part in parts if part.get("message_content.type", "text") == "text"]
        content = _join_texts([_first_captured(part.get, "message_content.text") for part in shown])
    if answered := _first_captured(fields.get, "message.tool_call_id"):
        return make_tool_result(answered, content)
    return make_message(_read_role(_first_captured(fields.get, "message.role")), content, calls)


def _read_role(role: Any) -> str:
    return "assistant" if role == "model" else str(role or "unknown")


def _make_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    return make_tool_call(call_id or None, name or "unknown", arguments)


def _join_texts(texts: list[Any]) -> str | None:
    seen = [text for text in texts if isinstance(text, str)]
    return "\n".join(seen) if seen else None


def _unflatten(flat: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Return a flattened list, in the order of its indices as numbers: 10 comes after 9."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in flat.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]


def read_span_usage(span: OtelSpan) -> Usage | None:
    counts = {
        # A span's input includes cached tokens, even where they have Anthropic's name.
        key.removeprefix(prefix).replace("_input_tokens", ".input_tokens"): int(amount)
        for prefix in _USAGE_PREFIXES
        for key in span.attributes
        if key.startswith(prefix) and (amount := _read_amount(span, key)) is not None
    }
    cost = _read_amount(span, "llm.cost.total", "operation.cost", "gen_ai.usage.cost")
    if not counts and cost is None:
        return None
    about = {
        "model": span.text("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
        "tier": span.text("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
    }
    return replace(read_usage(counts | about, from_server=True), cost=cost)


def _read_amount(span: OtelSpan, *keys: str) -> float | None:
    try:
        amount = float(str(span.get(*keys)))
    except ValueError:
        return None
    return amount if 0 <= amount < 1e12 else None
