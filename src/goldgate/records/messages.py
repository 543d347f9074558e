"""Builds messages in OpenAI's chat format, which traces and prompts use whatever the vendor."""

from collections.abc import Sequence
from typing import Any

import msgspec

from goldgate.core.values import as_text

Message = dict[str, Any]
ToolCall = dict[str, Any]


def make_message(role: str, content: Any, calls: Sequence[ToolCall] = ()) -> Message:
    message: Message = {"role": role, "content": content}
    if calls:
        message["tool_calls"] = list(calls)
    return message


def make_turn(role: str, text: str, calls: Sequence[ToolCall] = ()) -> list[Message]:
    """Return the speaker's one message, or no message if it neither said nor called anything."""
    return [make_message(role, text or None, calls)] if text or calls else []


def make_tool_call(call_id: object, name: object, arguments: Any) -> ToolCall:
    """Return a call with its arguments as JSON text. None stands for what was not captured."""
    function = {"name": str(name), "arguments": None if arguments is None else as_text(arguments)}
    return {
        "id": None if call_id is None else str(call_id),
        "type": "function",
        "function": function,
    }


def make_tool_result(call_id: object, content: Any, *, is_error: bool = False) -> Message:
    message: Message = {"role": "tool"}
    if call_id is not None:
        message["tool_call_id"] = str(call_id)
    message["content"] = content
    if is_error:
        message["is_error"] = True
    return message


def parse_arguments(arguments: Any) -> Any:
    """Return a call's arguments as data. Text that is not JSON stays as it is."""
    if arguments is None or arguments == "":
        return {}
    if not isinstance(arguments, str):
        return arguments
    try:
        return msgspec.json.decode(arguments)
    except (msgspec.DecodeError, RecursionError):
        return arguments
