"""An agent behind an HTTP endpoint: one POST a trial."""

import re
from time import perf_counter
from typing import Annotated, Any
from urllib.parse import urlsplit

import aiohttp
import jmespath

from goldgate.agents.base import Agent, Call, Surroundings, timed_out
from goldgate.agents.replies import ESCALATIONS, parse_reply, too_large, trace_of_reply
from goldgate.records.errors import BadInput, describe
from goldgate.records.limits import RECORD_SIZE
from goldgate.records.secrets import from_environment, remember
from goldgate.records.shapes import Section, doc
from goldgate.records.text import preview
from goldgate.records.trace import Trace
from goldgate.records.values import encode

_PLACEHOLDER = re.compile(r"\{\{\s*(input\b.*?)\s*\}\}")
_TRY_LATER = (429, 503, 529)


class HttpAgent(Agent):
    class Options(Section):
        http: Annotated[str, doc("The URL. ${NAME} is read from the environment.")]
        headers: Annotated[dict[str, str], doc("${NAME} is read from the environment.")] = {}
        body: Annotated[Any, doc("What to post, with {{input}} or {{input.key}} filled in.")] = None
        answer: Annotated[str | None, doc("The JMESPath to the answer in the reply.")] = None

    def __init__(self, options: Options, surroundings: Surroundings) -> None:
        super().__init__(options, surroundings)
        self._answer = _compiled(options.answer, "answer") if options.answer else None
        for path in _PLACEHOLDER.findall(encode(options.body).decode()):
            _compiled(path, "body")
        self._limit = RECORD_SIZE.value
        self._session: aiohttp.ClientSession | None = None

    async def start(self) -> None:
        self._url = from_environment(self.options.http, path=("http",))
        try:
            parts = urlsplit(self._url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            remedy = "Write it as http://host:port/path."
            raise BadInput(f"'{self.options.http}' is not a URL", remedy=remedy, path=("http",))
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"} | self._headers(),
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(self.surroundings.timeout, ceil_threshold=float("inf")),
            cookie_jar=aiohttp.DummyCookieJar(),  # no trial sees another's state
            trust_env=parts.hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    def _headers(self) -> dict[str, str]:
        headers = {}
        for name, template in self.options.headers.items():
            value = headers[name] = from_environment(template, path=("headers", name)).strip()
            if not value.isprintable() or not re.fullmatch(r"[\w-]+", name, re.ASCII):
                cause = "this header holds a line break or another character that HTTP forbids"
                raise BadInput(cause, remedy="Remove it.", path=("headers", name))
            if re.search("auth|key|token|secret|cookie", name, re.IGNORECASE):
                remember(value.rpartition(" ")[2], name)
        return headers

    async def run(self, call: Call) -> Trace:
        started = perf_counter()
        try:
            trace = await self._post(call.input)
        except TimeoutError:
            return timed_out(self.surroundings.timeout)
        except aiohttp.ClientConnectorError as error:
            return Trace(error=f"the endpoint was not reached: {error}", failure="unavailable")
        except (aiohttp.ClientError, ValueError) as error:
            trace = Trace(error=describe(error), failure="exception")
        trace.seconds = round(perf_counter() - started, 6)
        return trace

    async def _post(self, given: Any) -> Trace:
        assert self._session
        body = given if self.options.body is None else _filled(self.options.body, given)
        # A redirect could carry the headers to a host that the suite does not name.
        async with self._session.post(self._url, data=encode(body), allow_redirects=False) as reply:
            content = bytearray()
            async for chunk in reply.content.iter_any():
                content += chunk
                if len(content) > self._limit:
                    return too_large()
        try:
            parsed = parse_reply(content.decode(reply.charset or "utf-8", errors="replace"))
        except LookupError:
            parsed = parse_reply(content.decode(errors="replace"))
        if reply.status >= 300:
            return Trace(
                error=f"HTTP {reply.status}: {preview(parsed, 300)}",
                failure="unavailable" if reply.status in _TRY_LATER else "exception",
            )
        if self._answer is None:
            return trace_of_reply(parsed)
        if (answer := self._answer.search(parsed)) is None:
            error = f"the reply has nothing at '{self.options.answer}': {preview(parsed, 300)}"
            return Trace(error=error, failure="exception")
        beside = parsed if isinstance(parsed, dict) else {}
        reported = {key: beside.get(key) for key in ("messages", "actions", "usage", *ESCALATIONS)}
        return trace_of_reply(reported | {"output": answer})

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _compiled(path: str, option: str) -> Any:
    try:
        return jmespath.compile(path)
    except ValueError:
        remedy = "Write a JMESPath, such as choices[0].message.content."
        raise BadInput(f"'{path}' is not a path", remedy=remedy, path=(option,)) from None


def _filled(template: Any, given: Any) -> Any:
    """A placeholder alone keeps its value's type; one inside other text becomes text."""
    if isinstance(template, dict):
        return {key: _filled(value, given) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, given) for value in template]
    if not isinstance(template, str):
        return template

    def look_up(found: re.Match[str]) -> Any:
        return jmespath.search(found[1], {"input": given})

    def as_text(found: re.Match[str]) -> str:
        value = look_up(found)
        return value if isinstance(value, str) else encode(value).decode()

    first = _PLACEHOLDER.match(template)
    alone = first is not None and first.end() == len(template)
    return look_up(first) if first and alone else _PLACEHOLDER.sub(as_text, template)
