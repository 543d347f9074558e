"""Reads each vendor's form of a conversation as chat messages and tool calls.

A dialect is a table of the types of item that we understand in it. Where the dialect is known,
as at the proxy, its own table is used. What an agent or a recording reports is read with them all.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from goldgate.core.text import preview
from goldgate.core.values import mappings
from goldgate.records.messages import (
    Message,
    ToolCall,
    make_tool_call,
    make_tool_result,
    make_turn,
    parse_arguments,
)
from goldgate.records.trace import Action

Api = Literal["chat", "responses", "messages"]  # Chat Completions, Responses, and Anthropic's
Item = dict[str, Any]  # a message, or a part of one
ItemKind = Literal["message", "text", "reasoning", "call", "result"]
Dialect = Mapping[str, ItemKind]

# In Chat Completions a call is an entry of `tool_calls`, and a result a message with a tool's role.
OPENAI_CHAT: Dialect = {"text": "text"}
OPENAI_RESPONSES: Dialect = {
    "message": "message",
    "input_text": "text",
    "output_text": "text",
    "reasoning": "reasoning",
    "function_call": "call",
    "custom_tool_call": "call",
    "mcp_call": "call",
    "function_call_output": "result",
    "custom_tool_call_output": "result",
}
ANTHROPIC: Dialect = {
    "text": "text",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "tool_use": "call",
    "mcp_tool_use": "call",
    "tool_result": "result",
}
OPENTELEMETRY: Dialect = {"text": "text", "tool_call": "call", "tool_call_response": "result"}
ANY_DIALECT: Dialect = {**OPENAI_CHAT, **OPENAI_RESPONSES, **ANTHROPIC, **OPENTELEMETRY}

# Gemini, Bedrock and OpenAI's older function calls wrap an item in a key, and give it no type.
CALL_KEYS = ("function_call", "functionCall", "toolUse")
RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
TOOL_ROLES = ("tool", "function")

_CALL_IDS = ("call_id", "toolUseId", "id", "name")
_RESULT_IDS = ("tool_call_id", "tool_use_id", *_CALL_IDS)
_ARGUMENTS = ("args", "arguments", "kwargs", "input")
_CONTENTS = ("content", "output", "response", "result")


class CallItem(NamedTuple):
    """A tool call in any dialect. What it does not give is None."""

    id: Any
    name: Any
    arguments: Any

    def to_action(self) -> Action:
        return Action("" if self.name is None else str(self.name), parse_arguments(self.arguments))


def classify(item: Item, dialect: Dialect = ANY_DIALECT) -> ItemKind | None:
    """Return what the item is, or None if the dialect does not list its type."""
    item_type = item.get("type")
    return dialect.get(item_type) if isinstance(item_type, str) else None


def read_call(item: Item) -> CallItem:
    wrapped = item.get("custom" if item.get("type") == "custom" else "function")
    body = wrapped if isinstance(wrapped, dict) else item
    name = item.get("tool", body.get("name"))
    return CallItem(_first(item, _CALL_IDS), name, _first(body, _ARGUMENTS))


def find_actions(messages: list[Message]) -> list[Action]:
    """Return the tool calls in messages of any dialect, each with its result."""
    actions: list[Action] = []
    # Models reuse call ids, so a result belongs to the oldest call with its id still waiting.
    waiting: dict[str, deque[Action]] = defaultdict(deque)
    for message in messages:
        items = [message, *mappings(message.get("content")), *mappings(message.get("parts"))]
        for item in mappings(message.get("tool_calls")) + _select(items, "call", CALL_KEYS):
            call = read_call(item)
            actions.append(call.to_action())
            waiting[str(call.id)].append(actions[-1])
        results = _select(items, "result", RESULT_KEYS)
        if not results and message.get("role") in TOOL_ROLES:
            results = [message]
        for result in results:
            if queue := waiting.get(str(_first(result, _RESULT_IDS))):
                action = queue.popleft()
                action.result = _first(result, _CONTENTS)
                if result.get("is_error"):
                    action.error = preview(action.result, 500)
    return actions


def find_unknown_types(messages: list[Message]) -> list[str]:
    """Return the types of item in messages that no reader understood.

    A message that `read_request` or `read_reply` made lists its own under `unknown_types`.
    """
    listed = [message.get("unknown_types") for message in messages]
    return list(dict.fromkeys(str(n) for names in listed if isinstance(names, list) for n in names))


def read_request(api: Api, request: dict[str, Any]) -> list[Message]:
    """Return the messages that a model was sent."""
    system = _read_text(request.get("instructions" if api == "responses" else "system"))
    if api != "responses":
        items = mappings(request.get("messages"))
    elif isinstance(text := request.get("input"), str):
        items = [{"role": "user", "content": text}]
    else:
        items = mappings(request.get("input"))
    return make_turn("system", system) + _read_items(api, items)


def read_reply(api: Api, reply: dict[str, Any]) -> list[Message]:
    """Return the messages that a model answered with."""
    if api == "responses":
        return _read_items(api, mappings(reply.get("output")))
    if api == "chat":  # further choices are alternatives, not further turns
        said = mappings([choice.get("message") for choice in mappings(reply.get("choices"))[:1]])
    else:
        said = [reply]
    return _read_items(api, [message | {"role": "assistant"} for message in said])


def _read_items(api: Api, items: list[Item]) -> list[Message]:
    read = {"chat": _read_chat, "responses": _read_responses, "messages": _read_anthropic}[api]
    return [message for item in items for message in read(item)]


def _read_chat(message: Item) -> list[Message]:
    text = _read_text(message.get("content") or message.get("refusal"))
    if message.get("role") == "tool":
        return [make_tool_result(message.get("tool_call_id"), text)]
    calls = [_to_tool_call(call) for call in mappings(message.get("tool_calls"))]
    return make_turn(str(message.get("role")), text, calls)


def _read_responses(item: Item) -> list[Message]:
    kind = classify(item, OPENAI_RESPONSES) if "type" in item else "message"
    if kind == "call":
        return make_turn("assistant", "", [_to_tool_call(item)])
    if kind == "result":
        return [_to_tool_result(item)]
    if kind == "message":
        return make_turn(str(item.get("role")), _read_text(item.get("content")))
    return []


def _read_anthropic(message: Item) -> list[Message]:
    content = message.get("content")
    calls, results, said = [], [], []
    for block in mappings(content):
        kind = classify(block, ANTHROPIC)
        if kind == "call":
            calls.append(_to_tool_call(block))
        elif kind == "result":
            results.append(_to_tool_result(block))
        elif kind != "reasoning":
            said.append(block)
    text = _read_text(content if isinstance(content, str) else said)
    return results + make_turn(str(message.get("role")), text, calls)


def _to_tool_call(item: Item) -> ToolCall:
    call = read_call(item)
    return make_tool_call(call.id, call.name, call.arguments or {})


def _to_tool_result(item: Item) -> Message:
    text = _read_text(_first(item, _CONTENTS))
    return make_tool_result(_first(item, _RESULT_IDS), text, is_error=bool(item.get("is_error")))


def _read_text(content: Any) -> str:
    """Return the content's text. A picture or file is only named: it would swell the store."""
    if isinstance(content, str):
        return content
    return "\n".join(
        str(part.get("text", part.get("refusal", f"[{part.get('type')}]")))
        for part in mappings(content)
    )


def _select(items: list[Item], kind: ItemKind, wrapper_keys: tuple[str, ...]) -> list[Item]:
    typed = [item for item in items if classify(item) == kind]
    return typed + mappings([item.get(key) for item in items for key in wrapper_keys])


def _first(item: Item, keys: tuple[str, ...]) -> Any:
    return next((item[key] for key in keys if key in item), None)
