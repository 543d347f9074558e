"""An agent given as a function object, which runs in the caller's process."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.base import Agent, Call, Surroundings, timed_out
from goldgate.agents.callee import Callee
from goldgate.agents.threads import Threads
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.records.values import encode


class FunctionAgent(Agent):
    def __init__(self, function: Callable[..., Any], surroundings: Surroundings) -> None:
        super().__init__(function, surroundings)
        if surroundings.isolate:
            raise BadInput(
                "a function object runs in this process, so it cannot be isolated",
                remedy="Name the agent as file.py:function, or drop `isolate`.",
            )
        self._callee = Callee(function, surroundings.root)
        self._threads = Threads()

    async def run(self, call: Call) -> Trace:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Trace | None] = loop.create_future()
        # A copy, so that an agent that changes its input spoils no later repeat.
        call = Call(call.case, call.repeat, msgspec.json.decode(encode(call.input)))
        task = None
        if self._callee.is_async:
            task = loop.create_task(self._acall(call, done))
        else:
            self._threads.submit(contextvars.copy_context().run, self._call, call, loop, done)
        timer = loop.call_later(self.surroundings.timeout, _settle, done, None)
        try:
            return await done or timed_out(self.surroundings.timeout)
        finally:
            timer.cancel()
            if task:
                task.cancel()

    async def _acall(self, call: Call, done: "asyncio.Future[Trace | None]") -> None:
        trace = await self._callee.acall(call)
        # One that blocked the loop kept its own timer from firing.
        _settle(done, trace if (trace.seconds or 0) <= self.surroundings.timeout else None)

    def _call(
        self, call: Call, loop: asyncio.AbstractEventLoop, done: "asyncio.Future[Trace | None]"
    ) -> None:
        trace = self._callee.call(call)
        with contextlib.suppress(RuntimeError):  # the run ended while this trial hung
            loop.call_soon_threadsafe(_settle, done, trace)

    async def close(self) -> None:
        self._threads.close()

    def files(self) -> list[Path]:
        with contextlib.suppress(TypeError):
            return [Path(inspect.getfile(inspect.unwrap(self.options)))]
        return []


def _settle(done: "asyncio.Future[Trace | None]", trace: Trace | None) -> None:
    if not done.done():
        done.set_result(trace)
