"""Puts a streamed reply together into what the same call would have returned whole."""

import re
from typing import Any

import msgspec

from goldgate.core.values import mappings
from goldgate.tracing.dialects import Api

_EVENT_END = re.compile(rb"\r?\n\r?\n")


def json_object(data: bytes | str) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


class Stream:
    """Is fed server-sent events as they arrive, and says which bytes to pass on."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, data: bytes) -> bytes:
        searched = max(0, len(self._partial) - 3)
        self._partial += data
        ends = [found.end() for found in _EVENT_END.finditer(self._partial, searched)]
        events = [bytes(self._partial[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
        del self._partial[: ends[-1] if ends else 0]
        return b"".join(map(self._read, events))

    def end(self) -> bytes:
        return self._read(bytes(self._partial))

    def reply(self) -> dict[str, Any]:
        """It has `usage` only once the final count has come."""
        return {}

    def _read(self, raw: bytes) -> bytes:
        data = b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:"))
        try:
            return self._take(json_object(data) or {}, raw)
        except (AttributeError, LookupError, TypeError):  # its shape is for the agent to judge
            return raw

    def _take(self, event: dict[str, Any], raw: bytes) -> bytes:
        return raw


class ChatStream(Stream):
    def __init__(self, *, hide_usage: bool) -> None:
        super().__init__()
        self._hide_usage = hide_usage
        self._head: dict[str, Any] = {}
        self._texts: list[str] = []
        self._calls: dict[Any, dict[str, Any]] = {}
        self._finished = False
        self._held = b""

    def reply(self) -> dict[str, Any]:
        message = {"content": "".join(self._texts), "tool_calls": list(self._calls.values())}
        # Some servers send a running count in every chunk.
        unfinished = {} if self._finished else {"usage": None}
        return self._head | unfinished | {"choices": [{"message": message}]}

    def _take(self, event: dict[str, Any], raw: bytes) -> bytes:
        self._head |= {key: event[key] for key in ("model", "usage") if event.get(key)}
        choices = mappings(event.get("choices"))
        for choice in choices:
            if not choice.get("index"):
                self._add(choice.get("delta") or {})
        finishing = any(choice.get("finish_reason") for choice in choices)
        counting = bool(event.get("usage")) and not choices
        self._finished |= finishing or counting or b"[DONE]" in raw[:16]
        held, self._held = self._held, b""
        if finishing and not event.get("usage"):
            self._held = raw  # an agent may hang up at this chunk, and the count comes next
            return held
        return held if counting and self._hide_usage else held + raw

    def _add(self, delta: dict[str, Any]) -> None:
        if isinstance(text := delta.get("content") or delta.get("refusal"), str):
            self._texts.append(text)
        for part in mappings(delta.get("tool_calls")):
            new = {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
            function = self._calls.setdefault(part.get("index", part.get("id")), new)["function"]
            more = part.get("function") or {}
            function["name"] = more.get("name") or function["name"]
            function["arguments"] += more.get("arguments") or ""


class ResponsesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Any] = []
        self._final: dict[str, Any] = {}

    def reply(self) -> dict[str, Any]:
        return self._final | {"output": self._final.get("output") or self._items}

    def _take(self, event: dict[str, Any], raw: bytes) -> bytes:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._final |= event["response"].items()
        return raw


class MessagesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._model: Any = None
        self._usage: dict[str, Any] = {}
        self._counted = False
        self._blocks: dict[Any, dict[str, Any]] = {}

    def reply(self) -> dict[str, Any]:
        content = [b | {"input": b.get("json") or b.get("input")} for b in self._blocks.values()]
        usage = self._usage if self._counted else None
        return {"model": self._model, "usage": usage, "content": content}

    def _take(self, event: dict[str, Any], raw: bytes) -> bytes:
        kind = event.get("type")
        if kind == "message_start":
            self._model = event["message"].get("model")
            self._usage |= event["message"]["usage"].items()
        elif kind == "content_block_start":
            self._blocks[event["index"]] = {**event["content_block"]}
        elif kind == "content_block_delta":
            block = self._blocks[event["index"]]
            for piece, whole in (("text", "text"), ("partial_json", "json")):
                if piece in event["delta"]:
                    block[whole] = block.get(whole, "") + event["delta"][piece]
        elif kind == "message_delta":  # its counts are totals so far, not additions
            self._usage |= {key: n for key, n in event["usage"].items() if n is not None}
            self._counted = True
        return raw


def stream_for(api: Api | None, *, hide_usage: bool) -> Stream:
    if api == "chat":
        return ChatStream(hide_usage=hide_usage)
    return {"responses": ResponsesStream, "messages": MessagesStream, None: Stream}[api]()
