"""Takes the OpenTelemetry spans that an agent exports, at a loopback address for each trial.

Most agents export none. So only the socket is opened at first, and the server is loaded when
something connects to it.
"""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.core.concurrency import in_thread
from goldgate.core.limits import RECORD_SIZE
from goldgate.core.values import encode
from goldgate.records.errors import BadInput
from goldgate.records.models import Price
from goldgate.records.trace import Trace

if TYPE_CHECKING:
    from aiohttp import web

    from goldgate.tracing.span import OtelSpan

# Listed among a trace's unknown types, since what was lost may have been an action.
LOST_SPANS = "lost_spans"

_LATE = "the agent exported spans after their trial had ended; flush them before it answers"
_CONTENT_TYPES = ("application/x-protobuf", "application/json")
# Each of these could send spans or a collector's key elsewhere, or cut spans short.
_REPLACED = (
    *("OTEL_EXPORTER_", "OTEL_BSP_", "OTEL_TRACES_", "OTEL_SPAN_", "OTEL_ATTRIBUTE_"),
    *("TRACEPARENT", "TRACESTATE"),
)
_EXPORT_SETTINGS = {
    "OTEL_TRACES_EXPORTER": "otlp",
    "OTEL_TRACES_SAMPLER": "always_on",
    "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
    "OTEL_BSP_SCHEDULE_DELAY": "50",  # milliseconds
    "OTEL_BSP_MAX_QUEUE_SIZE": "16384",
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "16384",  # some write each message as several attributes
}
# Our ids begin with this, so that a late span is known for ours with no list of ended trials.
_TRACE_ID_PREFIX = os.urandom(6).hex()


class SpanInbox:
    """The spans of one call of the agent, and the address and trace id that lead them here."""

    def __init__(self, origin: str) -> None:
        # Shaped like an API key, so that any process redacts it without having been told of it.
        self.token = f"sk-goldgate-0{os.urandom(16).hex()}"
        self.trace_id = _TRACE_ID_PREFIX + os.urandom(10).hex()
        self._span_id = os.urandom(8).hex()
        self._base = f"{origin}/{self.token}"
        self.url = f"{self._base}/v1/traces"
        self.traceparent = f"00-{self.trace_id}-{self._span_id}-01"
        self.lost = False  # an export was refused, in whole or in part
        self.emptied = 0  # when, in nanoseconds: a worker's inbox serves one trial after another
        self._spans: dict[tuple[str, str], OtelSpan] = {}  # by trace id and own id
        self._size = 0
        self._arrived = asyncio.Event()

    @property
    def is_empty(self) -> bool:
        return not (self._spans or self.lost)

    def redirect(self, inherited: dict[str, str]) -> dict[str, str]:
        """Return the variables, with OpenTelemetry's exporters sent here and nowhere else."""
        kept = {name: value for name, value in inherited.items() if not name.startswith(_REPLACED)}
        return kept | {
            **_EXPORT_SETTINGS,
            "OTEL_EXPORTER_OTLP_ENDPOINT": self._base,
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": self.url,
            "TRACEPARENT": self.traceparent,
        }

    def add(self, trace_id: str, span: "OtelSpan", size: int) -> None:
        self._size += size
        if self._size > RECORD_SIZE.value:
            self.lost = True
        else:
            self._spans[trace_id, span.id] = span
        self._arrived.set()

    async def wait_for_spans(self, seconds: float, *, quiet: float) -> None:
        """Wait until the spans form whole trees, and none has come for `quiet` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.lost:
                    self._arrived.clear()
                    is_whole = bool(self._spans) and not self._lacks_a_parent()
                    await asyncio.wait_for(self._arrived.wait(), quiet if is_whole else None)

    def empty_into(self, trace: Trace, prices: dict[str, Price]) -> None:
        """Add what the spans show to the trace, and forget them."""
        self.emptied = time.time_ns()
        if self.is_empty:
            return
        from goldgate.llm.prices import add_cost
        from goldgate.tracing.merge import merge_trace
        from goldgate.tracing.span_trace import build_trace

        # A parent ends after its children, so an exporter that stops early loses it first.
        lost = self.lost or self._lacks_a_parent()
        price = partial(add_cost, overrides=prices)
        seen = build_trace(self.trace_id, self._list_as_one_trace(), price=price) or Trace()
        if lost and (self.lost or seen.spans):
            seen.usage = None
            seen.add_unknown_types([LOST_SPANS])
        merge_trace(trace, seen)
        self.clear()

    def clear(self) -> None:
        self._spans, self._size, self.lost = {}, 0, False

    def _list_as_one_trace(self) -> list[bytes]:
        """Return the spans as they are stored. Those of several traces may have had one id."""
        traces = dict.fromkeys(id for id, _ in self._spans)
        prefixes = {id: f"{number}-" if number else "" for number, id in enumerate(traces)}
        stored = []
        for (id, _), span in self._spans.items():
            is_root = span.parent in (None, self._span_id)
            parent = None if is_root else f"{prefixes[id]}{span.parent}"
            stored.append(encode(replace(span, id=prefixes[id] + span.id, parent=parent)))
        return stored

    def _lacks_a_parent(self) -> bool:
        return any(
            span.parent not in (None, self._span_id) and (id, span.parent) not in self._spans
            for (id, _), span in self._spans.items()
        )


class SpanReceiver:
    """One run's OTLP/HTTP server. Make it on the run's event loop.

    With a `port`, it also takes spans at /v1/traces, and tells their trial by their trace id.
    """

    def __init__(self, on_stray: Callable[[str], None], port: int = 0) -> None:
        self.has_received = False
        self._on_stray, self._told_late = on_stray, False
        self._inboxes: dict[str, SpanInbox] = {}  # by token, and by trace id
        try:
            self._listener = socket.create_server(("127.0.0.1", port), backlog=4096)
        except OSError as error:
            cause = f"cannot listen for spans on port {port}: {os.strerror(error.errno or 0)}"
            raise BadInput(cause, remedy="Free it, or name another.", path=("otlp",)) from None
        self._origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._serving: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._listener, self._start)

    def open_inbox(self) -> SpanInbox:
        inbox = SpanInbox(self._origin)
        self._inboxes[inbox.token] = self._inboxes[inbox.trace_id] = inbox
        return inbox

    def close_inbox(self, inbox: SpanInbox) -> None:
        del self._inboxes[inbox.token], self._inboxes[inbox.trace_id]

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.gather(self._serving, return_exceptions=True)
        elif self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener)
        self._listener.close()

    def _start(self) -> None:
        self._loop.remove_reader(self._listener)
        self._serving = self._loop.create_task(self._serve())

    async def _serve(self) -> None:
        await in_thread(import_module, "aiohttp.web")  # other trials' clocks are running
        from aiohttp import web

        app = web.Application(client_max_size=RECORD_SIZE.value)
        for prefix in ("", "/{token}"):
            app.router.add_post(prefix + "/v1/traces", self._take)
            app.router.add_post(prefix + "/v1/{signal:logs|metrics}", _discard)
        quiet = logging.Logger(__name__, logging.CRITICAL)  # a gRPC exporter would fill the screen
        runner = web.AppRunner(app, access_log=None, logger=quiet, shutdown_timeout=0.05)
        try:
            await runner.setup()
            await web.SockSite(runner, self._listener, backlog=4096).start()
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    async def _take(self, request: "web.Request") -> "web.Response":
        from aiohttp import web

        from goldgate.tracing.otlp import decode_spans, encode_response

        token, kind = request.match_info.get("token"), request.content_type
        addressee = self._inboxes.get(token or "")
        # An export that cannot be read, and has no trial's address, may have been any trial's.
        suspects = [addressee] if addressee else [] if token else list(self._inboxes.values())
        whole = False
        try:
            if kind not in _CONTENT_TYPES:
                raise web.HTTPUnsupportedMediaType(text=f"Send {' or '.join(_CONTENT_TYPES)}.")
            rows, rejected = decode_spans(await request.read(), kind)
            for trace_id, _, stored in rows:
                self._deliver(trace_id, stored, token)
            whole = not rejected
        except (BadInput, web.RequestPayloadError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        finally:
            for inbox in suspects:
                inbox.lost |= not whole
        return web.Response(body=encode_response(kind, rejected), content_type=kind)

    def _deliver(self, trace_id: str, stored: bytes, token: str | None) -> None:
        """Give a span to the trial that its trace id names, or else the address that it came to."""
        from goldgate.tracing.span import decode_stored

        span = decode_stored(stored)
        key = trace_id if trace_id.startswith(_TRACE_ID_PREFIX) else token
        if key is None:  # the server's other work
            return
        self.has_received = True
        if (inbox := self._inboxes.get(key)) and span.start > inbox.emptied:
            inbox.add(trace_id, span, len(stored))
        elif span.kind in ("model", "tool") and not self._told_late:
            self._told_late = True
            self._on_stray(_LATE)


async def _discard(request: "web.Request") -> "web.Response":
    from aiohttp import web

    is_json = request.content_type == "application/json"
    return web.Response(body=b"{}" if is_json else b"", content_type=request.content_type)
