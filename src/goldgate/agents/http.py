"""An agent behind an HTTP endpoint: one POST a trial."""

import asyncio
from time import perf_counter
from typing import Annotated, Any

import aiohttp
import msgspec

from goldgate.agents.base import Surroundings, timed_out
from goldgate.agents.http_request import Request, RequestTemplate, UnfitInput, compile_path
from goldgate.agents.served import ServedAgent, parse_reply, read_report, too_large, trace_of_reply
from goldgate.agents.span_receiver import SpanInbox, SpanReceiver
from goldgate.core.limits import RECORD_SIZE
from goldgate.core.shapes import Section, doc
from goldgate.core.text import preview
from goldgate.core.urls import is_loopback
from goldgate.core.values import with_numbers
from goldgate.records.errors import describe
from goldgate.records.tools import Scene
from goldgate.records.trace import Trace

_BATCH_SECONDS = 10  # exporters send a batch every 5 by default
_TRY_LATER = (429, 503, 529)


class HttpAgent(ServedAgent):
    class Options(Section):
        """An endpoint that each input is posted to."""

        http: Annotated[str, doc("The URL, with ${NAME} and {{input.key}} filled in.")]
        headers: Annotated[dict[str, str], doc("With ${NAME} and {{input.key}} filled in.")] = {}
        body: Annotated[Any, doc("What to post, with {{input}} or {{input.key}} filled in.")] = None
        answer: Annotated[str | None, doc("The JMESPath to the answer in the reply.")] = None
        otlp: Annotated[
            bool | Annotated[int, msgspec.Meta(ge=1, le=65535)] | None,
            doc(
                "Take its OpenTelemetry spans. A number is the port on 127.0.0.1 that it exports "
                "to. Default: true for an endpoint on this machine."
            ),
        ] = None

    def __init__(self, options: Options, surroundings: Surroundings) -> None:
        options.body = with_numbers(options.body, float)
        super().__init__(options, surroundings)
        self._answer = compile_path(options.answer, "answer") if options.answer else None
        self._limit = RECORD_SIZE.value
        self._session: aiohttp.ClientSession | None = None

    async def start(self) -> None:
        options = self.options
        self._template = RequestTemplate(options.http, options.headers, options.body)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),  # each trial keeps to its own
            cookie_jar=aiohttp.DummyCookieJar(),  # no trial sees another's state
            trust_env=not is_loopback(self._template.url),
        )
        self._otlp_port = 0 if isinstance(options.otlp, bool | None) else options.otlp
        if is_loopback(self._template.url) if options.otlp is None else options.otlp:
            self.receiver = SpanReceiver(self.strays.append, self._otlp_port)

    async def ask(
        self, given: Any, addresses: dict[str, str], scene: Scene | None, inbox: SpanInbox | None
    ) -> Trace:
        try:
            request = self._template.fill(given)
        except UnfitInput as unfit:
            return Trace(error=str(unfit), failure="exception")
        for name, value in addresses.items():
            request.headers[f"X-Goldgate-{name.title().replace('_', '-')}"] = value
        if inbox:
            request.headers["X-Goldgate-Otlp-Url"] = inbox.url
            if "traceparent" not in map(str.lower, request.headers):
                request.headers["traceparent"] = inbox.traceparent
        timeout, started = self.surroundings.timeout_in(scene), perf_counter()
        try:
            async with asyncio.timeout(timeout):
                trace = await self._post(request)
        except TimeoutError:
            return timed_out(timeout)
        except aiohttp.ClientConnectorError as error:
            return Trace(error=f"the endpoint was not reached: {error}", failure="unavailable")
        except (aiohttp.ClientError, ValueError) as error:
            trace = Trace(error=describe(error), failure="exception")
        trace.seconds = round(perf_counter() - started, 6)
        if inbox and trace.failure is None:
            await self._wait_for_spans(inbox)
        return trace

    async def _wait_for_spans(self, inbox: SpanInbox) -> None:
        """Give a server that is known to export spans the time to send its last batch."""
        assert self.receiver
        if self._otlp_port or self.receiver.has_received:
            await inbox.wait_for_spans(min(_BATCH_SECONDS, self.surroundings.timeout), quiet=0.05)
            inbox.lost |= bool(self._otlp_port) and inbox.is_empty

    async def _post(self, request: Request) -> Trace:
        assert self._session
        url, headers, body = request
        # A redirect could carry the headers to a host that the suite does not name.
        posting = self._session.post(url, data=body, headers=headers, allow_redirects=False)
        async with posting as reply:
            content = bytearray()
            async for chunk in reply.content.iter_any():
                content += chunk
                if len(content) > self._limit:
                    return too_large()
        try:
            text = content.decode(reply.charset or "utf-8", errors="replace")
        except LookupError:
            text = content.decode(errors="replace")
        parsed = parse_reply(text, is_json=_declares_json(reply.content_type))
        if reply.status >= 300:
            return Trace(
                error=f"HTTP {reply.status}: {preview(parsed, 300)}",
                failure="unavailable" if reply.status in _TRY_LATER else "exception",
            )
        if self._answer is None:
            return trace_of_reply(parsed)
        answer = self._answer.search(parsed)
        trace = read_report((parsed if isinstance(parsed, dict) else {}) | {"output": answer})
        trace.metadata = trace.hint = None  # the rest is the endpoint's own form
        if answer is None and trace.error is None:
            trace.error = (
                f"the reply has nothing at '{self.options.answer}': {preview(parsed, 300)}"
            )
            trace.failure = "exception"
        return trace

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        await super().close()


def _declares_json(media_type: str) -> bool | None:
    """Return None for a type that servers give to anything, such as Flask's text/html."""
    if media_type.endswith("json"):
        return True
    return False if media_type == "text/plain" else None
