"""Anthropic's Messages protocol, to and from the chat format that traces use."""

import re
from collections.abc import Set
from typing import Any

import msgspec

from goldgate.core.values import as_text
from goldgate.llm import wire
from goldgate.llm.wire import Json
from goldgate.records.messages import (
    make_message,
    make_tool_call,
)
from goldgate.records.models import ModelSettings, Prompt, Reply
from goldgate.tracing.reported import read_usage

PATH = "/v1/messages"
OPTIONAL = {"schema": r"output[_ ](config|format)|json[_ ]schema|structured output"}
_MAX_TOKENS = 4096  # the protocol needs a limit
_SYSTEM = ("system", "developer")


def request(name: str, settings: ModelSettings, prompt: Prompt, without: Set[str]) -> Json:
    schema = None if prompt.schema is None or "schema" in without else _enforceable(prompt.schema)
    in_words = prompt.schema is not None and schema is None
    messages = wire.schema_in_words(prompt) if in_words else prompt.messages
    body: Json = {
        "model": name,
        "max_tokens": settings.max_tokens or _MAX_TOKENS,
        "messages": _turns([m for m in messages if m.get("role") not in _SYSTEM]),
    }
    if system := [wire.text_of(m.get("content")) for m in messages if m.get("role") in _SYSTEM]:
        body["system"] = "\n\n".join(system)
    if settings.temperature is not None:
        body["temperature"] = settings.temperature
    if prompt.tools:
        body["tools"] = [_tool(tool) for tool in prompt.tools]
    if schema is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    return body


def reply(body: Any, prompt: Prompt) -> Reply:
    blocks, stop = body["content"], body.get("stop_reason")
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [_call_made(block, prompt) for block in blocks if block["type"] == "tool_use"]
    message = make_message("assistant", text or (None if calls else ""), calls)
    if any(block["type"] not in ("text", "tool_use") for block in blocks):
        message[wire.BLOCKS] = blocks
    usage = read_usage(body.get("usage"), from_server=True)
    found = Reply(text, "tools" if calls else "end", message, usage)
    if stop == "refusal":
        found.stop = "refusal"
    elif stop in ("max_tokens", "model_context_window_exceeded", "pause_turn"):
        found.stop = "length"
    return found


def _enforceable(schema: Json) -> Json | None:
    """The SDK moves what the server cannot enforce, such as a minimum, into descriptions."""
    try:
        from anthropic import transform_schema  # which SDKs from before structured output lack

        return transform_schema(schema)
    except (ImportError, AssertionError, *wire.MALFORMED):
        return None


def _call_made(block: Json, prompt: Prompt) -> Json:
    name = wire.real_name(block["name"], prompt)
    return make_tool_call(block["id"], name, as_text(block["input"]))


def _tool(tool: Json) -> Json:
    return {
        "name": wire.allowed_name(tool["name"]),
        "description": tool.get("description") or "",
        "input_schema": wire.parameters_of(tool),
    }


def _turns(messages: list[Json]) -> list[Json]:
    """One turn a speaker, since all of a turn's tool results must open the very next one."""
    turns: list[Json] = []
    for message in messages:
        role = "assistant" if message.get("role") == "assistant" else "user"
        blocks = _blocks(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    for turn in turns:
        first, *others = turn["content"]
        if not others and first.keys() == {"type", "text"}:
            turn["content"] = first["text"]
    return turns


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    if wire.BLOCKS in message:
        return list(message[wire.BLOCKS])
    if message.get("role") == "tool":
        call = wire.allowed_name(str(message.get("tool_call_id")))
        result = {"type": "tool_result", "tool_use_id": call, "content": wire.text_of(content)}
        return [result | {"is_error": True} if message.get("is_error") else result]
    if isinstance(content, list):
        blocks = [_part(part) for part in content]
    else:  # empty text is refused
        text = wire.text_of(content)
        blocks = [{"type": "text", "text": text}] if text.strip() else []
    return blocks + [_call_sent(call) for call in message.get("tool_calls") or ()]


def _part(part: Any) -> Json:
    if not isinstance(part, dict) or "type" not in part:
        return {"type": "text", "text": as_text(part)}
    if part["type"] != "image_url":
        return part
    url = part["image_url"]["url"]
    if inline := re.fullmatch(r"data:([^;,]+);base64,(.*)", url, re.DOTALL):
        source = {"type": "base64", "media_type": inline[1], "data": inline[2]}
        return {"type": "image", "source": source}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _call_sent(call: Json) -> Json:
    function = call["function"]
    try:
        arguments = msgspec.json.decode(as_text(function.get("arguments")), type=dict)
    except msgspec.DecodeError:
        arguments = {}
    identity, name = wire.allowed_name(str(call.get("id"))), wire.allowed_name(function["name"])
    return {"type": "tool_use", "id": identity, "name": name, "input": arguments}
