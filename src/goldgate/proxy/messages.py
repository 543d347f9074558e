"""Three wire formats' conversations, as messages in OpenAI's chat format."""

from typing import Any, Literal

from goldgate.core.values import encode, mappings

Api = Literal["chat", "responses", "messages"]
Message = dict[str, Any]


def messages_sent(api: Api, request: dict[str, Any]) -> list[Message]:
    system = _text(request.get("instructions" if api == "responses" else "system"))
    opening = [{"role": "system", "content": system}] if system else []
    if api == "responses":
        given = request.get("input")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else mappings(given)
        return opening + [message for item in items for message in _from_item(item)]
    read = _from_chat if api == "chat" else _from_blocks
    return opening + [m for each in mappings(request.get("messages")) for m in read(each)]


def messages_received(api: Api, reply: dict[str, Any]) -> list[Message]:
    if api == "responses":
        return [m for item in mappings(reply.get("output")) for m in _from_item(item)]
    if api == "messages":
        return _from_blocks(reply | {"role": "assistant"})
    # Further choices are alternatives, not further turns.
    first = mappings([choice.get("message") for choice in mappings(reply.get("choices"))[:1]])
    return [m for message in first for m in _from_chat(message | {"role": "assistant"})]


def _from_chat(message: Message) -> list[Message]:
    text = _text(message.get("content") or message.get("refusal"))
    if message.get("role") == "tool":
        return [_result(message.get("tool_call_id"), text)]
    calls = [
        _call(call.get("id"), body.get("name"), body.get("arguments", body.get("input")))
        for call in mappings(message.get("tool_calls"))
        for body in mappings([call.get("function") or call.get("custom")])
    ]
    return _turn(message.get("role"), text, calls)


def _from_item(item: dict[str, Any]) -> list[Message]:
    kind = item.get("type", "message")
    if kind in ("function_call", "custom_tool_call", "mcp_call"):
        identifier = item.get("call_id", item.get("id"))
        call = _call(identifier, item.get("name"), item.get("arguments", item.get("input")))
        return _turn("assistant", "", [call])
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [_result(item.get("call_id"), _text(item.get("output")))]
    return _turn(item.get("role"), _text(item.get("content")), []) if kind == "message" else []


def _from_blocks(message: Message) -> list[Message]:
    content = message.get("content")
    calls, results, rest = [], [], []
    for block in mappings(content):
        if block.get("type") in ("tool_use", "mcp_tool_use"):
            calls.append(_call(block.get("id"), block.get("name"), block.get("input")))
        elif block.get("type") == "tool_result":
            result = _result(block.get("tool_use_id"), _text(block.get("content")))
            results.append(result | {"is_error": True} if block.get("is_error") else result)
        elif block.get("type") not in ("thinking", "redacted_thinking"):
            rest.append(block)
    text = _text(content if isinstance(content, str) else rest)
    return results + _turn(message.get("role"), text, calls)


def _turn(role: Any, text: str, calls: list[dict[str, Any]]) -> list[Message]:
    if calls:
        return [{"role": str(role), "content": text or None, "tool_calls": calls}]
    return [{"role": str(role), "content": text}] if text else []


def _call(identifier: Any, name: Any, arguments: Any) -> dict[str, Any]:
    text = arguments if isinstance(arguments, str) else encode(arguments or {}).decode()
    function = {"name": str(name), "arguments": text}
    return {"id": str(identifier), "type": "function", "function": function}


def _result(identifier: Any, text: str) -> Message:
    return {"role": "tool", "tool_call_id": str(identifier), "content": text}


def _text(content: Any) -> str:
    """A picture or a file is only named, since it would swell the store."""
    if isinstance(content, str):
        return content
    return "\n".join(
        str(part.get("text", part.get("refusal", f"[{part.get('type')}]")))
        for part in mappings(content)
    )
