"""Chat Completions, as OpenAI and compatible servers speak it."""

import os
from collections.abc import Set
from typing import Any

from goldgate.core.values import as_text
from goldgate.llm import wire
from goldgate.llm.wire import Json
from goldgate.records.messages import (
    make_message,
    make_tool_call,
)
from goldgate.records.models import ModelSettings, Prompt, Reply
from goldgate.tracing.reported import read_usage

PATH = "/chat/completions"
OPTIONAL = {
    "schema": r"response[_ ]format|json[_ ]schema|structured output",
    "max_completion_tokens": r"max_completion_tokens",
}


def request(name: str, settings: ModelSettings, prompt: Prompt, without: Set[str]) -> Json:
    in_words = prompt.schema is not None and "schema" in without
    messages = wire.schema_in_words(prompt) if in_words else prompt.messages
    body: Json = {"model": name, "messages": [_message(message) for message in messages]}
    if settings.temperature is not None:
        body["temperature"] = settings.temperature
    if settings.max_tokens is not None:
        old = "max_completion_tokens" in without
        body["max_tokens" if old else "max_completion_tokens"] = settings.max_tokens
    if prompt.tools:
        body["tools"] = [{"type": "function", "function": _tool(tool)} for tool in prompt.tools]
    if prompt.schema is not None and not in_words:
        form = {"name": "reply", "schema": prompt.schema, "strict": _is_strict(prompt.schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": form}
    return body


def reply(body: Any, prompt: Prompt) -> Reply:
    choice = body["choices"][0]
    said, finish = choice["message"], choice.get("finish_reason")
    text = wire.text_of(said.get("content") or said.get("refusal"))
    calls = [_call_made(call, prompt) for call in said.get("tool_calls") or ()]
    message = make_message("assistant", text or (None if calls else ""), calls)
    if calls and said.get("reasoning_content"):  # some servers want it back with the results
        message["reasoning_content"] = said["reasoning_content"]
    usage = read_usage(body.get("usage"), from_server=True)
    found = Reply(text, "tools" if calls else "end", message, usage)
    if said.get("refusal") or finish == "content_filter":
        found.stop = "refusal"
    elif finish == "length":
        found.stop = "length"
    return found


def _call_made(call: Json, prompt: Prompt) -> Json:
    name = wire.real_name(str(call["function"]["name"]), prompt)
    call_id = call.get("id") or f"call_{os.urandom(6).hex()}"
    return call | make_tool_call(call_id, name, call["function"].get("arguments") or {})


def _message(message: Json) -> Json:
    sent = {key: value for key, value in message.items() if key not in (wire.BLOCKS, "is_error")}
    if sent.get("role") == "tool":
        sent["content"] = wire.text_of(sent.get("content"))
        sent.pop("name", None)
    if sent.get("tool_calls"):
        sent["tool_calls"] = [_call_sent(call) for call in sent["tool_calls"]]
    return sent


def _call_sent(call: Json) -> Json:
    name, arguments = call["function"]["name"], call["function"].get("arguments", "{}")
    function = {"name": wire.allowed_name(name), "arguments": as_text(arguments)}
    return call | {"type": "function", "function": function}


def _tool(tool: Json) -> Json:
    return {
        "name": wire.allowed_name(tool["name"]),
        "description": tool.get("description") or "",
        "parameters": wire.parameters_of(tool),
    }


def _is_strict(schema: Any) -> bool:
    """Only a schema whose objects are closed, with every property required, is enforced."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if not schema or (
        schema.get("type") == "object"
        and (
            schema.get("additionalProperties") is not False
            or set(schema.get("required", ())) != set(schema.get("properties", ()))
        )
    ):
        return False
    return all(map(_is_strict, schema.values()))
