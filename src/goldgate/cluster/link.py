"""A run's line to its host on one Dask worker."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Callable
from time import monotonic
from typing import Any

from goldgate.agents.workers.wire import Message
from goldgate.cluster import relay, wire
from goldgate.cluster.scheduler import Scheduler
from goldgate.core.processes import LineBuffer
from goldgate.records.errors import describe

_PAUSE_SECONDS = 0.008
_LARGEST_CALL = 2**22


class _Pace:
    """Each call costs the scheduler a connection, so a busy line makes fewer and larger ones."""

    def __init__(self) -> None:
        self._last = 0.0

    async def keep(self) -> None:
        await asyncio.sleep(self._last + _PAUSE_SECONDS - monotonic())
        self._last = monotonic()


class Link:
    def __init__(self, scheduler: Scheduler, worker: str) -> None:
        self.worker = worker
        self._scheduler = scheduler
        self._name = os.urandom(16).hex()
        self._outbox = bytearray()
        self._filled = asyncio.Event()
        self.broken = False  # the worker or the network failed, as opposed to the host

    def send(self, message: bytes) -> None:
        self._outbox += message + b"\n"
        self._filled.set()

    async def reports(self, host: str) -> AsyncGenerator[Message, None]:
        """Starts the module `host` there. They end when the worker or the host is lost."""
        if refusal := await self._start(host):
            yield wire.Failed(refusal)
            return
        lines, sender = LineBuffer(), asyncio.create_task(self._keep_sending())
        try:
            pace = _Pace()
            while (data := await self._call(relay.goldgate_receive)) is not None:
                for line in lines.feed(data):
                    yield wire.decode_report(line)
                await pace.keep()
        finally:
            sender.cancel()

    async def close(self) -> None:
        """Ends the host and its trials. One that is out of reach ends itself."""
        if not (self.broken or self._scheduler.lost):
            with contextlib.suppress(Exception):
                async with asyncio.timeout(relay.LAST_WORDS_SECONDS):
                    await self._scheduler.call(self.worker, relay.goldgate_stop, self._name)

    async def _start(self, host: str) -> str | None:
        try:
            async with asyncio.timeout(self._scheduler.patience):
                refusal: str | None = await self._scheduler.call(
                    self.worker, relay.goldgate_start, self._name, relay.VERSION, host
                )
            return refusal
        except OSError:
            self.broken = True
            return None
        except Exception as error:
            self.broken = True
            return (
                f"it lacks goldgate {relay.VERSION}: {describe(error)}\n"
                "Install that, with the extra 'dask', in the Python that runs the worker."
            )

    async def _keep_sending(self) -> None:
        pace = _Pace()
        while not self.broken:
            await self._filled.wait()
            await pace.keep()
            data = bytes(self._outbox[:_LARGEST_CALL])
            del self._outbox[:_LARGEST_CALL]
            if not self._outbox:
                self._filled.clear()
            await self._call(relay.goldgate_send, data)

    async def _call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Nothing is tried twice: what a failed call carried may or may not have arrived."""
        try:
            if not self.broken:
                async with asyncio.timeout(self._scheduler.patience + relay.POLL_SECONDS):
                    return await self._scheduler.call(self.worker, function, self._name, *args)
        except Exception:
            self.broken = True
        return None
