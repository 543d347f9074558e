"""A vendor's official client, with its retries off and its errors as faults."""

import asyncio
import inspect
import os
from collections.abc import Awaitable
from importlib import import_module
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec

from goldgate.core.values import encode
from goldgate.llm.endpoint import Endpoint
from goldgate.llm.faults import Fault, fault_of
from goldgate.llm.wire import Json
from goldgate.records.errors import describe

T = TypeVar("T")

_CONNECT_SECONDS = 5
_NO_KEY = "none"  # the SDKs insist on one, and would otherwise take it from the environment


class Sdk:
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._package: Any = import_module(endpoint.vendor)
        self._key, self._timeout = endpoint.key(), timeout
        address, _, query = (endpoint.url or "").partition("?")
        if endpoint.vendor == "anthropic":
            make, address = self._package.AsyncAnthropic, address.removesuffix("/v1")
        else:
            make = self._package.AsyncOpenAI
        self.client: Any = make(
            api_key=self._key or _NO_KEY,
            base_url=address or None,
            default_query=dict(parse_qsl(query)),
            default_headers=self._withheld(endpoint),
            max_retries=0,
            timeout=self._package.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=self._http_client(),
        )
        if endpoint.vendor == "anthropic":  # older SDKs would send ANTHROPIC_AUTH_TOKEN too
            self.client.auth_token = None
        # Older SDKs take no bytes, and encode the body themselves.
        self._takes_bytes = "content" in inspect.signature(self.client.post).parameters

    def _http_client(self) -> Any:
        """Returns a client that follows no redirect, which would take the key along."""
        try:  # the default pool's cost grows with the square of its connections
            return self._package.DefaultAioHttpClient(follow_redirects=False)
        except (AttributeError, RuntimeError):  # an older SDK, or one without its aiohttp extra
            return self._package.DefaultAsyncHttpxClient(follow_redirects=False)

    async def post(self, path: str, body: Json) -> Any:
        return await self.post_bytes(path, encode(body))

    async def post_bytes(self, path: str, body: bytes, timeout: float | None = None) -> Any:
        """Goes round the SDK's typed methods, which take longer than the rest of a call."""
        given = {"content": body} if self._takes_bytes else {"body": decoded(body)}
        request = self.client.post(path, cast_to=bytes, **given)
        return decoded(await self.call(request, timeout))

    async def call(self, work: Awaitable[T], timeout: float | None = None) -> T:
        timeout = timeout or self._timeout
        try:
            async with asyncio.timeout(timeout):
                return await work
        except TimeoutError:
            raise Fault("timeout", f"no reply in {timeout:g} s") from None
        except self._package.APIStatusError as error:
            headers = error.response.headers
            raise fault_of(error.status_code, error.body, headers, self._key) from None
        except Exception as error:  # the transport's own errors do not all arrive wrapped
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            words = describe(cause).replace(self._key, "...") if self._key else describe(cause)
            raise Fault("passing", f"the connection failed: {words}") from None

    async def close(self) -> None:
        await self.client.close()

    def _withheld(self, endpoint: Endpoint) -> dict[str, Any]:
        """The SDK adds headers from the environment. They go only where the vendor's key may."""
        vendor = endpoint.vendor.upper()
        if endpoint.url is None or endpoint.key_variable == f"{vendor}_API_KEY":
            return {}
        lines = os.environ.get(f"{vendor}_CUSTOM_HEADERS", "").splitlines()
        names = [line.partition(":")[0].strip() for line in lines if ":" in line]
        headers = dict.fromkeys(
            [*names, "OpenAI-Organization", "OpenAI-Project"], self._package.Omit()
        )
        key = self._key or _NO_KEY
        own = {"authorization": f"Bearer {key}", "x-api-key": key}
        return {name: own.get(name.lower(), omitted) for name, omitted in headers.items()}


def decoded(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise Fault("passing", "the reply is not JSON") from None
