"""Makes one answer of an endpoint's stream: OpenAI's, Anthropic's, Vercel's or its own."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from goldgate.agents.http_events import DONE, UNNAMED, Event
from goldgate.agents.http_request import compile_path
from goldgate.core.shapes import Section, doc
from goldgate.core.text import format_names, preview, shorten
from goldgate.core.values import mappings
from goldgate.proxy.replies import EventStream, make_stream
from goldgate.records.errors import BadInput
from goldgate.records.messages import Message
from goldgate.records.trace import Usage
from goldgate.tracing.dialects import Api, read_messages, read_reply
from goldgate.tracing.usage import read_reply_usage, read_usage

_KEEP_ALIVE = ("ping", "keepalive", "heartbeat")
_STOP_KEYS = ("finish_reason", "stop_reason", "finishReason", "done_reason")
_BAD_STOPS = {"length", "max_tokens", "model_context_window_exceeded", "error"}
_VERCEL_ASIDES = (
    *("start", "start-step", "text-start", "text-end", "message-metadata", "file"),
    *("tool-input-delta", "tool-approval-request"),
)
# Version 4 of Vercel's AI SDK gives each event a code. These are the names that they have now.
_VERCEL_CODES = {
    "0:": "text-delta",
    "3:": "error",
    "9:": "tool-input-available",
    "d:": "finish",
    "a:": "tool-output-available",
    "b:": "tool-input-start",
    "c:": "tool-input-delta",
    "e:": "finish-step",
    "f:": "start-step",
    "h:": "source-url",
    "k:": "file",
    **dict.fromkeys(("2:", "8:"), "data-"),
    **dict.fromkeys(("g:", "i:", "j:"), "reasoning-"),
}


class StreamSettings(Section):
    """How to read a stream of your own. Each is a JMESPath into an event, or an event's name."""

    text: Annotated[str, doc("The next piece of the answer.")]
    end: Annotated[
        str | None, doc("The last event. null: the server only closes the connection.")
    ] = DONE
    error: Annotated[str | None, doc("A failure, beside any event named error.")] = None
    actions: Annotated[str | None, doc("A tool call, with its name and arguments.")] = None
    usage: Annotated[str | None, doc("The tokens that the answer took.")] = None


class Stream:
    """What the events have said so far. Each subclass reads one kind of stream."""

    def __init__(self) -> None:
        self.pieces: list[str] = []  # of the answer
        self.first_token_seconds: float | None = None
        self.passages: list[Any] = []
        self.unread: dict[str, None] = {}  # the names of events, in order
        self.error: str | None = None
        self.finished = False  # the answer is whole
        self.ended = False  # and nothing will follow it
        self.usage: Usage | None = None

    def read(self, events: Iterable[Event]) -> None:
        for event in events:
            self.error = self.error or _find_error(event)
            if event.name == DONE:
                self.finished = self.ended = True
            elif event.name not in (*_KEEP_ALIVE, "error"):
                self._add(event)

    def messages(self) -> list[Message] | None:
        """Return what the agent said and did, if the stream is of a kind that shows its calls."""
        return None

    def _add(self, event: Event) -> None:
        raise NotImplementedError

    def _say(self, text: Any, event: Event) -> None:
        if text and isinstance(text, str):
            self.pieces.append(text)
            if self.first_token_seconds is None and text.strip():
                self.first_token_seconds = event.seconds

    def _skip(self, event: Event) -> None:
        self.unread[event.name] = None
        if not event.fields and event.raw.startswith('{"'):  # a piece of the answer may be lost
            self.error = self.error or f"an event is cut off, or is not JSON: {preview(event.raw)}"

    def _start_paragraph(self) -> None:
        if self.pieces and self.pieces[-1] != "\n\n":
            self.pieces.append("\n\n")


class OwnStream(Stream):
    """A stream whose events the suite names."""

    def __init__(self, settings: StreamSettings) -> None:
        super().__init__()
        self._text, self._end, self._error, self._actions, self._usage = (
            compile_path(path, "stream", key) if path and path != DONE else None
            for key in settings.__struct_fields__
            for path in [getattr(settings, key)]
        )
        self._calls: list[Any] = []
        self._needs_end = settings.end is not None

    def read(self, events: Iterable[Event]) -> None:
        super().read(events)
        self.finished |= not self._needs_end

    def messages(self) -> list[Message] | None:
        if self._actions is None:
            return None
        said = {"role": "assistant", "content": "".join(self.pieces), "tool_calls": self._calls}
        return read_messages([said])

    def _add(self, event: Event) -> None:
        paths = (self._text, self._end, self._error, self._actions, self._usage)
        found = [path and event.search(path) for path in paths]
        # A condition in a path gives false for other events.
        text, end, error, calls, usage = found = [None if f is False else f for f in found]
        for call in calls if isinstance(calls, list) else filter(None, [calls]):
            # An event's type is its name, and says nothing of the call.
            self._calls.append(call | {"type": "function"} if isinstance(call, dict) else call)
        if text is event.data and (isinstance(text, list) or text == {}):
            text = event.raw  # a piece such as [1] only looks like JSON
        if text is not None and not isinstance(text, str):
            self.error = self.error or f"`stream.text` found {preview(text)}, which is no text"
        self._say(text, event)
        if error is not None:
            self.error = self.error or f"the stream reports an error: {preview(error, 300)}"
        if end is not None:
            self.finished = self.ended = True
        if usage:
            self.usage = read_usage(usage, from_server=True)
        if all(each is None for each in found):
            self._skip(event)


class VendorStream(Stream):
    """A model's stream, passed on. An agent that calls tools passes on several in a row."""

    def __init__(self, api: Api) -> None:
        super().__init__()
        self._api = api
        self._replies: list[EventStream] = []

    def read(self, events: Iterable[Event]) -> None:
        super().read(events)
        replies = [each.reply() for each in self._replies]
        used = [read_reply_usage(reply, reply.get("model")) for reply in replies]
        if any(each.total_tokens is not None for each in used):
            self.usage = Usage.total(used, keep_parts=True)
        for each in self._replies:
            self.unread |= each.unknown_types

    def messages(self) -> list[Message]:
        return [said for each in self._replies for said in read_reply(self._api, each.reply())]

    def _add(self, event: Event) -> None:
        if _find_api(event) != self._api:
            self._skip(event)
            return
        fields = event.fields
        choice = next(iter(mappings(fields.get("choices"))), {})
        delta = choice.get("delta") or fields.get("delta")
        goes_on = isinstance(delta, dict) and choice and any(delta.values())
        opens = event.name in ("message_start", "response.created") or (self.finished and goes_on)
        if opens or not self._replies:
            self._replies.append(make_stream(self._api))
            self._start_paragraph()
            self.finished = False
        self._replies[-1].add(fields)
        if event.name in ("response.output_text.delta", "response.refusal.delta"):
            self._say(delta, event)
        elif isinstance(delta, dict) and not choice.get("index"):
            self._say(delta.get("content") or delta.get("refusal") or delta.get("text"), event)
        last = event.name in ("message_stop", "response.completed")
        self.finished |= last or bool(choice.get("finish_reason"))
        self.passages += _find_citations(event, delta)


class VercelStream(Stream):
    """The stream that the `useChat` hook of Vercel's AI SDK reads."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, dict[str, Any]] = {}
        self._results: dict[str, dict[str, Any]] = {}

    def read(self, events: Iterable[Event]) -> None:
        super().read(each._replace(name=_VERCEL_CODES.get(each.name, each.name)) for each in events)

    def messages(self) -> list[Message]:
        return read_messages(
            [
                {"role": "assistant", "content": list(self._calls.values())},
                {"role": "tool", "content": list(self._results.values())},
                {"role": "assistant", "content": "".join(self.pieces).strip()},
            ]
        )

    def _add(self, event: Event) -> None:
        name, fields = event.name, event.fields
        id = str(fields.get("toolCallId"))
        if name == "text-delta":
            self._say(fields.get("delta") if fields else event.data, event)
        elif name in ("tool-input-start", "tool-input-available", "tool-input-error"):
            call = {"type": "tool-call", "toolCallId": id, "toolName": fields.get("toolName")}
            self._calls[id] = call | {"input": fields.get("input", fields.get("args"))}
        elif name == "tool-output-available":
            output = fields.get("output", fields.get("result"))
            self._results[id] = {"type": "tool-result", "toolCallId": id, "output": output}
        elif name in ("source-url", "source-document"):
            self.passages.append({key: value for key, value in fields.items() if key != "type"})
        elif name == "finish-step":
            self._start_paragraph()
        elif name == "finish":
            self.finished = True
            self.usage = (
                read_usage(fields["usage"], from_server=True) if "usage" in fields else None
            )
        elif name == "abort":
            self.error = self.error or "the server aborted the stream"
        elif name not in _VERCEL_ASIDES and not name.startswith(
            ("reasoning-", "data-", "tool-output-")
        ):
            self._skip(event)
        if name in ("tool-input-error", "tool-output-error", "tool-output-denied"):
            error = fields.get("errorText") or "it was denied"
            self._results[id] = {"type": "tool-error", "toolCallId": id, "error": error}


def choose_stream(events: list[Event], settings: StreamSettings | None) -> Stream:
    """Return a reader for these events, or raise `BadInput` if they are of no kind that we know."""
    if settings:
        return OwnStream(settings)
    for event in events:
        if api := _find_api(event):
            return VendorStream(api)
        is_text = event.name == "text-delta" and "delta" in event.fields
        if is_text or event.name in ("start-step", "tool-input-start", *_VERCEL_CODES):
            return VercelStream()
    said = [event for event in events if event.name not in (DONE, *_KEEP_ALIVE)]
    if not said or any(map(_find_error, said)) or [e.fields for e in said] == [{"type": "start"}]:
        return VercelStream()  # it failed before it showed its kind
    shown = {event.name: event for event in reversed(said)}.values()
    samples = [f"{shorten(e.name, 40)} {shorten(e.raw, 60)}".strip() for e in reversed([*shown])]
    raise BadInput(
        "the endpoint replied with a stream that is not OpenAI's, Anthropic's or Vercel's. "
        f"Its events are: {format_names(samples, 8)}",
        remedy="Say which are which, as in `stream: {text: token.text, end: done}` and "
        "`passages: sources`. If the whole reply is the answer, write `stream: false`.",
        path=("agent",),
    )


def _find_api(event: Event) -> Api | None:
    if "choices" in event.fields or event.fields.get("object") == "chat.completion.chunk":
        return "chat"
    kind = event.fields.get("type")
    if kind in ("message_start", "message_delta", "message_stop"):
        return "messages"
    if str(kind).startswith("content_block_"):
        return "messages"
    return "responses" if str(kind).startswith("response.") else None


def _find_error(event: Event) -> str | None:
    """Return what went wrong, if the event says so in any of the usual ways."""
    fields = event.fields
    parts = mappings([fields, fields.get("delta"), fields.get("response")])
    if event.name in ("error", "response.failed") or (
        event.name == UNNAMED and fields.get("error")
    ):
        said = (part.get(key) for part in parts for key in ("error", "errorText", "message"))
        return f"the stream reports an error: {preview(next(filter(None, said), event.data), 300)}"
    if event.name == "response.incomplete":
        return f"the reply was cut off: {preview(parts[-1].get('incomplete_details'))}"
    for part in (*parts, *mappings(fields.get("choices"))):
        if stops := _BAD_STOPS.intersection(str(part.get(key)) for key in _STOP_KEYS):
            return f"the reply was cut off, for the reason '{stops.pop()}'"
    return None


def _find_citations(event: Event, delta: Any) -> Iterator[Any]:
    """Yield the passages that a vendor's own search or citations show."""
    item = event.fields.get("item") if event.name == "response.output_item.done" else None
    if isinstance(item, dict) and item.get("type") == "file_search_call":
        yield from mappings(item.get("results"))
    if isinstance(delta, dict):
        yield from mappings([delta.get("citation")])
