"""An agent behind an HTTP endpoint: one POST a trial."""

import re
from time import perf_counter
from typing import Annotated, Any

import aiohttp
import jmespath

from goldgate.agents.base import Surroundings, timed_out
from goldgate.agents.served import ESCALATIONS, ServedAgent, parse_reply, too_large, trace_of_reply
from goldgate.core.limits import RECORD_SIZE
from goldgate.core.shapes import Section, doc
from goldgate.core.text import preview
from goldgate.core.urls import is_loopback, resolve_headers, resolve_url
from goldgate.core.values import as_text, encode, with_numbers
from goldgate.records.errors import BadInput, describe
from goldgate.records.tools import Scene
from goldgate.records.trace import Trace

_PLACEHOLDER = re.compile(r"\{\{\s*(input\b.*?)\s*\}\}")
_TRY_LATER = (429, 503, 529)
_BESIDE = ("messages", "actions", "usage", "error", *ESCALATIONS)


class HttpAgent(ServedAgent):
    class Options(Section):
        """An endpoint that each input is posted to."""

        http: Annotated[str, doc("The URL. ${NAME} is read from the environment.")]
        headers: Annotated[dict[str, str], doc("${NAME} is read from the environment.")] = {}
        body: Annotated[Any, doc("What to post, with {{input}} or {{input.key}} filled in.")] = None
        answer: Annotated[str | None, doc("The JMESPath to the answer in the reply.")] = None

    def __init__(self, options: Options, surroundings: Surroundings) -> None:
        options.body = with_numbers(options.body, float)
        super().__init__(options, surroundings)
        self._answer = _compile_path(options.answer, "answer") if options.answer else None
        for path in _PLACEHOLDER.findall(encode(options.body).decode()):
            _compile_path(path, "body")
        self._limit = RECORD_SIZE.value
        self._session: aiohttp.ClientSession | None = None

    async def start(self) -> None:
        try:
            self._url = resolve_url(self.options.http)
        except BadInput as error:
            raise error.under("http") from None
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"} | resolve_headers(self.options.headers),
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(self.surroundings.timeout, ceil_threshold=float("inf")),
            cookie_jar=aiohttp.DummyCookieJar(),  # no trial sees another's state
            trust_env=not is_loopback(self._url),
        )

    async def ask(self, given: Any, addresses: dict[str, str], scene: Scene | None) -> Trace:
        try:
            body = given if self.options.body is None else _fill_template(self.options.body, given)
        except LookupError as lacking:
            error = f"the body needs {lacking.args[0]}, which the input lacks: {preview(given)}"
            return Trace(error=error, failure="exception")
        headers = {f"X-Goldgate-{k.title().replace('_', '-')}": v for k, v in addresses.items()}
        started = perf_counter()
        try:
            trace = await self._post(encode(body), headers)
        except TimeoutError:
            return timed_out(self.surroundings.timeout)
        except aiohttp.ClientConnectorError as error:
            return Trace(error=f"the endpoint was not reached: {error}", failure="unavailable")
        except (aiohttp.ClientError, ValueError) as error:
            trace = Trace(error=describe(error), failure="exception")
        trace.seconds = round(perf_counter() - started, 6)
        return trace

    async def _post(self, body: bytes, headers: dict[str, str]) -> Trace:
        assert self._session
        # A redirect could carry the headers to a host that the suite does not name.
        posting = self._session.post(self._url, data=body, headers=headers, allow_redirects=False)
        async with posting as reply:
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
        beside = parsed if isinstance(parsed, dict) else {}
        answer = self._answer.search(parsed)
        trace = trace_of_reply({key: beside.get(key) for key in _BESIDE} | {"output": answer})
        if answer is None and trace.error is None:
            trace.error = (
                f"the reply has nothing at '{self.options.answer}': {preview(parsed, 300)}"
            )
            trace.failure = "exception"
        return trace

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def _compile_path(path: str, option: str) -> Any:
    try:
        return jmespath.compile(path)
    except ValueError:
        remedy = "Write a JMESPath, such as choices[0].message.content."
        raise BadInput(f"'{path}' is not a path", remedy=remedy, path=(option,)) from None


def _fill_template(template: Any, given: Any) -> Any:
    """Return the body with its placeholders filled in. One that stands alone keeps its type."""
    if isinstance(template, dict):
        return {key: _fill_template(value, given) for key, value in template.items()}
    if isinstance(template, list):
        return [_fill_template(value, given) for value in template]
    if not isinstance(template, str):
        return template

    def look_up(found: re.Match[str]) -> Any:
        value = jmespath.search(found[1], {"input": given})
        # JMESPath gives null both for what is missing and for a null that the case wrote.
        if value is None and jmespath.search(found[1], {"input": _without_nulls(given)}) is None:
            raise LookupError(found[0])
        return value

    first = _PLACEHOLDER.match(template)
    alone = first is not None and first.end() == len(template)
    if first and alone:
        return look_up(first)
    return _PLACEHOLDER.sub(lambda found: as_text(look_up(found)), template)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return "null" if value is None else value
