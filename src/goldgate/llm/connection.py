"""Gets one reply from one model, trying again where that can help."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from goldgate.core.text import preview
from goldgate.llm import anthropic_wire, openai_wire
from goldgate.llm.endpoint import Endpoint
from goldgate.llm.faults import Fault, NoReply, Refused
from goldgate.llm.prices import priced
from goldgate.llm.sdk import Sdk
from goldgate.llm.throttle import Breaker, Limiter
from goldgate.llm.wire import MALFORMED, Json, Wire
from goldgate.records.models import ModelSettings, Price, Prompt, Reply
from goldgate.tracing.reported import read_hour_writes

T = TypeVar("T")

TRIES = 7
TRIES_UNPROVEN = 5  # on a server that has not yet answered at all
TRIES_TIMED_OUT = 2
TRIES_STALLED = 10  # 429s in a row while no other request got through either
FIRST_PAUSE = 0.1
LONGEST_WAIT = 120

_WIRES: dict[str, Wire] = {"openai": openai_wire, "anthropic": anthropic_wire}
_jitter = random.Random()  # of our own: an agent may have seeded the shared one


class Halt:
    """Set once no request of the run can succeed."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._event = asyncio.Event()

    def set(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._event.set()

    def check(self) -> None:
        if self.reason:
            raise NoReply(self.reason)

    async def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._event.wait(), seconds)


class Connection:
    def __init__(
        self, endpoint: Endpoint, prices: Mapping[str, Price], timeout: float, halt: Halt
    ) -> None:
        self.endpoint = endpoint
        self._prices, self._timeout, self.halt = prices, timeout, halt
        self._wire = _WIRES[endpoint.vendor]
        self._limiter, self._breaker = Limiter(), Breaker()
        self._without: frozenset[str] = frozenset()  # what this server turned out not to know

    @cached_property
    def sdk(self) -> Sdk:
        return Sdk(self.endpoint, self._timeout)

    async def close(self) -> None:
        if sdk := self.__dict__.pop("sdk", None):
            await sdk.close()

    def request(self, settings: ModelSettings, prompt: Prompt) -> Json:
        try:
            return self._wire.request(self.endpoint.name, settings, prompt, self._without)
        except MALFORMED as error:
            raise Refused(f"the messages are not in the chat format: {error!r}") from None

    def reply(self, body: Any, model: str, prompt: Prompt, *, batch: bool = False) -> Reply:
        try:
            reply = self._wire.reply(body, prompt)
        except MALFORMED:
            raise Fault("passing", f"this is not a model's reply: {preview(body, 200)}") from None
        reply.usage.model = model
        url, hours = self.endpoint.url, read_hour_writes(body.get("usage"))
        reply.usage = priced(reply.usage, self._prices, url=url, batch=batch, hour_writes=hours)
        return reply

    async def ask(self, settings: ModelSettings, prompt: Prompt) -> Reply:
        async def send() -> Reply:
            while True:
                without, request = self._without, self.request(settings, prompt)
                try:
                    body = await self.sdk.post(self._wire.PATH, request)
                except Fault as fault:
                    self._learn(fault)
                    if self._without == without or self.request(settings, prompt) == request:
                        raise
                else:
                    return self.reply(body, settings.model, prompt)

        return await self.persist(send)

    async def persist(self, send: Callable[[], Awaitable[T]]) -> T:
        """Calls `send` until it raises no fault, or there is no point in going on."""
        breaker, tries = self._breaker, _Tries(self._breaker, self._timeout)
        while True:
            self.halt.check()
            try:
                if breaker.open:
                    async with breaker.probe() as chosen:
                        if chosen:
                            return await self._once(send)
                if breaker.open:
                    raise NoReply(f"{self.endpoint} is not answering: {breaker.cause}")
                return await self._once(send)
            except Fault as fault:
                self._raise_if_final(fault)
                pause = None if breaker.open else tries.pause_after(fault)
                if pause is None:
                    breaker.lost(str(fault))
                    raise NoReply(f"{self.endpoint} is not answering: {fault}") from None
            await self.halt.sleep(pause)

    async def _once(self, send: Callable[[], Awaitable[T]]) -> T:
        async with self._limiter.place():
            self.halt.check()
            try:
                result = await send()
            except Fault as fault:
                if fault.status in (429, 529):
                    self._limiter.lower()
                raise
            self._limiter.recover()
            self._breaker.replied()
            return result

    def _learn(self, fault: Fault) -> None:
        if fault.status in (400, 422, 500, 501):
            complaints = self._wire.OPTIONAL.items()
            self._without |= {n for n, words in complaints if re.search(words, fault.detail, re.I)}

    def _raise_if_final(self, fault: Fault) -> None:
        endpoint = self.endpoint
        # After a reply the key is known to be good, so a 403 is about that one request.
        if fault.kind == "refused" or (fault.status == 403 and self._breaker.replies):
            raise Refused(f"{endpoint} refused the request: {fault}") from None
        if fault.kind == "account":
            self.halt.set(f"the account for {endpoint} has run out ({fault}). Add credit to it.")
        elif fault.kind == "key" and endpoint.key():
            remedy = f"Check {endpoint.key_variable}."
            self.halt.set(f"{endpoint} refused the key ({fault}). {remedy}")
        elif fault.kind == "key":
            remedy = "Name the variable that holds it with api_key_env."
            self.halt.set(f"{endpoint} wants a key ({fault}). {remedy}")
        self.halt.check()


class _Tries:
    """What one request has left."""

    def __init__(self, breaker: Breaker, timeout: float) -> None:
        self._breaker, self._timeout = breaker, timeout
        self._started, self._replies = time.monotonic(), breaker.replies
        self._failed = self._timed_out = self._stalled = 0

    def pause_after(self, fault: Fault) -> float | None:
        """Seconds until the next try, or None if there is to be none."""
        replies, asked = self._breaker.replies, fault.wait or 0
        if fault.kind == "rate":
            self._stalled = step = self._stalled + 1 if replies == self._replies else 1
            self._replies = replies
            waited = time.monotonic() - self._started
            spent = step > TRIES_STALLED or waited + asked > self._timeout
        else:
            self._failed = step = self._failed + 1
            self._timed_out += fault.kind == "timeout"
            most = TRIES if replies else TRIES_UNPROVEN
            spent = step >= most or self._timed_out >= TRIES_TIMED_OUT
        if spent or asked > min(LONGEST_WAIT, self._timeout):
            return None
        if fault.wait is None:
            return FIRST_PAUSE * 2.0 ** (step - 1) * _jitter.uniform(0.5, 1)
        return asked + FIRST_PAUSE * (step - 1 + _jitter.random()) / 2
