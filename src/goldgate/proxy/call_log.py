"""The model calls of one trial, with each streamed reply put together as if it had come whole."""

import re
from time import time
from typing import Any

import msgspec

from goldgate.core.text import shorten
from goldgate.core.values import mappings
from goldgate.llm.prices import add_cost
from goldgate.records.models import Price
from goldgate.records.trace import Span, Usage
from goldgate.tracing.dialects import Api, read_reply, read_request
from goldgate.tracing.usage import read_reply_usage

_EVENT_END = re.compile(rb"\r?\n\r?\n")


class ModelCall:
    """One request and its reply. It holds no header, and so no key."""

    def __init__(
        self, vendor: str, upstream: str, api: Api | None, request: dict[str, Any]
    ) -> None:
        self.vendor, self._upstream, self.api, self.request = vendor, upstream, api, request
        self.received: EventStream | dict[str, Any] = {}
        self.refused = False  # it never arrived, or was turned down: nothing is charged
        self.error: str | None = None
        self.start = time()
        self.end: float | None = None

    @property
    def reply(self) -> dict[str, Any]:
        return self.received.reply() if isinstance(self.received, EventStream) else self.received

    def usage(self, prices: dict[str, Price]) -> Usage | None:
        """Return the priced usage, or None if the server did not count it."""
        reply = self.reply
        # The suite prices the name that the agent uses; the vendor, the model that answered.
        asked, served = self.request.get("model"), reply.get("model")
        own_price = {f"{asked}", f"{self.vendor}/{asked}"} & prices.keys()
        name = asked if own_price else served or asked
        usage = read_reply_usage(reply, f"{self.vendor}/{name}" if name else None)
        if self.api is None and usage.output_tokens is None:  # an embedding has no output
            usage.output_tokens = 0
        if not usage.input_tokens or usage.output_tokens is None:  # servers that don't count say 0
            return None
        return add_cost(usage, prices, url=self._upstream)

    def to_span(self, id: str, prices: dict[str, Price]) -> Span:
        name = self.request.get("model") or self.reply.get("model") or self.vendor
        span = Span(id, "model", shorten(str(name), 200), start=self.start, end=self.end)
        if self.error or self.refused:
            span.status, span.error = "error", self.error
        if self.refused:
            return span
        span.usage = self.usage(prices) or Usage()  # it may be charged for, though it failed
        if self.api:
            span.sent = read_request(self.api, self.request)
            span.received = read_reply(self.api, self.reply)
        return span


class ModelCallLog:
    """The model calls of one trial, and the reasons why some may be missing."""

    def __init__(self) -> None:
        self.calls: list[ModelCall] = []
        self.gaps: list[str] = []

    def spans(self, prices: dict[str, Price]) -> list[Span]:
        return [call.to_span(f"model-{n}", prices) for n, call in enumerate(self.calls, start=1)]


def decode_object(data: bytes | str) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


class EventStream:
    """Reads server-sent events as they arrive, and says which bytes to pass on."""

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
        """Return the reply so far. It has `usage` only once the final count has come."""
        return {}

    def _read(self, raw: bytes) -> bytes:
        data = b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:"))
        try:
            return self._take(decode_object(data) or {}, raw)
        except (AttributeError, LookupError, TypeError):  # its shape is for the agent to judge
            return raw

    def _take(self, event: dict[str, Any], raw: bytes) -> bytes:
        return raw


class ChatStream(EventStream):
    """A Chat Completions stream. `hide_usage` drops a count that only we asked for."""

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
        self._head |= {
            key: event[key] for key in ("model", "usage", "service_tier") if event.get(key)
        }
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


class ResponsesStream(EventStream):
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


class MessagesStream(EventStream):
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


def make_stream(api: Api | None, *, hide_usage: bool) -> EventStream:
    if api == "chat":
        return ChatStream(hide_usage=hide_usage)
    return {"responses": ResponsesStream, "messages": MessagesStream, None: EventStream}[api]()
