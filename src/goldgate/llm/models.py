"""A run's way to every model: judges, agents and simulated users."""

import asyncio
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from goldgate.core.values import encode
from goldgate.llm import endpoint
from goldgate.llm.cache import ReplyCache, cache_key
from goldgate.llm.connection import Connection, Halt
from goldgate.llm.faults import NoReply
from goldgate.llm.prices import priced
from goldgate.records.models import ModelFailed, ModelSettings, Price, Prompt, Reply
from goldgate.records.trace import Usage

Accept = Callable[[Reply], str | None]  # says what is wrong with a reply, if anything

ASKS = 3  # for a reply that is accepted
_BYTES_A_TOKEN = 4
_USUAL_REPLY = 200  # tokens


class Models:
    """Belongs to one event loop. No SDK is imported until a request is sent."""

    def __init__(
        self, *, prices: Mapping[str, Price], cache: ReplyCache | None, timeout: float
    ) -> None:
        self._prices, self._cache, self._timeout = prices, cache, timeout
        self._halt = Halt()
        self._connections: dict[tuple[str | None, ...], Connection] = {}
        self._in_flight: dict[str, asyncio.Future[Reply | ModelFailed | None]] = {}

    @property
    def fatal(self) -> str | None:
        """Why the run cannot go on: a bad key or an empty account."""
        return self._halt.reason

    def check(self, settings: ModelSettings) -> None:
        endpoint.check(settings)

    async def ask(
        self,
        settings: ModelSettings,
        prompt: Prompt,
        *,
        cache: bool = False,
        accept: Accept | None = None,
    ) -> Reply:
        """A reply that `accept` has nothing against, or ModelFailed. Usage covers every try."""
        self._halt.check()
        if not cache:
            return await self._accepted(settings, prompt, accept)
        key = cache_key(self.connection(settings).endpoint, settings, prompt)
        while twin := self._in_flight.get(key):
            shared = await asyncio.shield(twin)
            if isinstance(shared, ModelFailed):
                raise type(shared)(str(shared))
            if shared and not (accept and accept(shared)):
                return free(shared, settings)
        self._in_flight[key] = mine = asyncio.get_running_loop().create_future()
        outcome: Reply | ModelFailed | None = None  # if we are cancelled, a twin takes over
        try:
            outcome = await self._through_cache(key, settings, prompt, accept)
            return outcome
        except ModelFailed as failure:
            outcome = failure
            raise
        finally:
            del self._in_flight[key]
            mine.set_result(outcome)

    def priced(self, usage: Usage) -> Usage:
        return priced(usage, self._prices)

    def estimate(self, settings: ModelSettings, prompt: Prompt) -> Usage:
        """From the prompt's length alone."""
        taken = len(encode(prompt)) // _BYTES_A_TOKEN
        given = min(settings.max_tokens or _USUAL_REPLY, _USUAL_REPLY)
        usage = Usage(taken, given, taken + given, model=settings.model)
        return priced(usage, self._prices, url=self.connection(settings).endpoint.url)

    def connection(self, settings: ModelSettings) -> Connection:
        named = (settings.model, settings.base_url, settings.api_key_env)
        if named not in self._connections:
            place = endpoint.endpoint_of(settings)
            known = (c for c in self._connections.values() if c.endpoint == place)
            found = next(known, None) or Connection(place, self._prices, self._timeout, self._halt)
            self._connections[named] = found
        return self._connections[named]

    async def close(self) -> None:
        for connection in self._connections.values():
            await connection.close()

    async def _through_cache(
        self, key: str, settings: ModelSettings, prompt: Prompt, accept: Accept | None
    ) -> Reply:
        cache, spent = self._cache, None
        if cache and (kept := cache.get(key)):
            if accept and accept(kept):
                cache.drop(key)
                spent = None if kept.cached else kept.usage
            elif kept.cached:
                return free(kept, settings)
            else:
                cache.put(key, kept)
                return kept
        reply = await self._accepted(settings, prompt, accept, spent)
        if cache:
            cache.put(key, reply)
        return reply

    async def _accepted(
        self,
        settings: ModelSettings,
        prompt: Prompt,
        accept: Accept | None,
        spent: Usage | None = None,
    ) -> Reply:
        connection = self.connection(settings)
        for _ in range(ASKS):
            try:
                reply = await connection.ask(settings, prompt)
            except ModelFailed as failure:
                failure.usage = spent
                raise
            spent = Usage.total([spent, reply.usage]) if spent else reply.usage
            if not (flaw := accept(reply) if accept else None):
                return replace(reply, usage=spent)
        raise NoReply(f"{settings.model} gave no usable reply in {ASKS} tries: {flaw}", spent)


def free(reply: Reply, settings: ModelSettings) -> Reply:
    usage = Usage(input_tokens=0, output_tokens=0, total_tokens=0, cost=0.0, model=settings.model)
    return replace(reply, usage=usage, cached=True)
