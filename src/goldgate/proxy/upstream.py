"""Passes one model call on to its upstream, and notes it on a log. Nothing is cached."""

import re
from collections.abc import Mapping
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from goldgate.core.limits import RECORD_SIZE
from goldgate.core.values import encode
from goldgate.proxy.call_log import ModelCall, ModelCallLog
from goldgate.proxy.streams import Stream, json_object, stream_for
from goldgate.tracing.dialects import Api

_APIS: dict[str, Api] = {
    "openai/chat/completions": "chat",
    "openai/responses": "responses",
    "anthropic/v1/messages": "messages",
}
# Any other POST may be charged for, so one that reports no usage makes the trial's unknown.
_FREE = re.compile(
    r"/(count_tokens|input_tokens|cancel|moderations|files|uploads|vector_stores|conversations)\b"
)
# These describe one connection, or one encoding of the body.
_NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "te", "trailer", "upgrade", "expect"),
    *("proxy-authorization", "proxy-authenticate", "proxy-connection"),
    *("content-length", "transfer-encoding", "content-encoding", "accept-encoding"),
}


def refusal(status: int, message: str) -> web.Response:
    """In a shape that both vendors' SDKs show."""
    error = {"type": "goldgate_proxy_error", "message": f"goldgate's proxy: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)


class Upstream:
    """One vendor's server. Made on the event loop that uses it."""

    def __init__(self, vendor: str, url: str, *, direct: bool) -> None:
        self._vendor, self._url = vendor, URL(url)
        direct = direct or bool(proxy_bypass(self._url.host or ""))
        self._through = None if direct else getproxies().get(self._url.scheme)
        self._limit = RECORD_SIZE.value
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),  # the agent has its own, and the trial has one
            cookie_jar=aiohttp.DummyCookieJar(),  # no trial sees another's state
        )

    async def close(self) -> None:
        await self._session.close()

    async def forward(
        self, request: web.Request, path: str, log: ModelCallLog
    ) -> web.StreamResponse:
        if ".." in path.split("/"):
            return refusal(404, "this path leads out of the upstream's address")
        body = await request.read()
        endpoint = f"{self._vendor}/{path.strip('/')}"
        api = _APIS.get(endpoint) if request.method == "POST" else None
        call = ModelCall(self._vendor, str(self._url), api, json_object(body) or {})
        if request.method == "POST" and not _FREE.search(endpoint):
            log.calls.append(call)
        url = (self._url / path.lstrip("/")).with_query(self._url.query).update_query(request.query)
        try:
            counted = _asking_for_usage(call)
            reply = await self._send(request, url, counted or body)
            if counted and reply.status in (400, 422):  # not every server knows the option
                reply.close()
                counted, reply = None, await self._send(request, url, body)
            async with reply:
                call.refused = reply.status >= 300
                if 300 <= reply.status < 400:
                    return refusal(502, f"`proxy.{self._vendor}` redirects; name its new address")
                if reply.content_type != "text/event-stream":
                    return await self._whole(reply, call)
                call.received = stream = stream_for(api, hide_usage=bool(counted))
                return await _relay(request, reply, stream)
        except (aiohttp.ClientError, ValueError) as error:
            call.refused |= isinstance(error, aiohttp.ClientConnectorError | ValueError)
            # By its kind alone, since its text may quote a header or the address.
            return refusal(502, f"the call to `proxy.{self._vendor}` met {type(error).__name__}")

    async def _send(self, request: web.Request, url: URL, body: bytes) -> aiohttp.ClientResponse:
        return await self._session.request(
            request.method,
            url,
            data=body or None,
            headers=_end_to_end(request.headers),
            allow_redirects=False,  # one could carry the key to a host that the suite does not name
            proxy=self._through,
        )

    async def _whole(self, reply: aiohttp.ClientResponse, call: ModelCall) -> web.Response:
        content = bytearray()
        async for chunk in reply.content.iter_any():
            content += chunk
            if len(content) > self._limit:
                return refusal(502, RECORD_SIZE.exceeded("the reply").cause)
        call.received = json_object(bytes(content)) or {}
        return web.Response(body=content, status=reply.status, headers=_end_to_end(reply.headers))


def _asking_for_usage(call: ModelCall) -> bytes | None:
    """The request's body with stream usage turned on, if it needs that."""
    request = call.request
    options = request.get("stream_options") or {}
    if call.api != "chat" or request.get("stream") is not True or not isinstance(options, dict):
        return None
    if options.get("include_usage"):
        return None
    return encode(request | {"stream_options": options | {"include_usage": True}})


async def _relay(
    request: web.Request, reply: aiohttp.ClientResponse, stream: Stream
) -> web.StreamResponse:
    """Each event is noted before the agent has it, so none is missed when the trial ends."""
    response = web.StreamResponse(status=reply.status, headers=_end_to_end(reply.headers))
    try:
        await response.prepare(request)
        async for chunk in reply.content.iter_any():
            if events := stream.feed(chunk):
                await response.write(events)
        await response.write(stream.end())
    except (aiohttp.ClientError, ConnectionError):
        if request.transport:  # a stream that broke must not look finished to the agent
            request.transport.close()
    return response


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _NOT_PASSED_ON]
