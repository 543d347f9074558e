"""An agent given as a function object, which runs in the caller's process."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from goldgate.agents.base import Agent, Call, Surroundings, timed_out
from goldgate.agents.callee import FunctionInvoker
from goldgate.core.threads import Threads
from goldgate.core.values import encode
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace


class FunctionAgent(Agent):
    def __init__(self, function: Callable[..., Any], surroundings: Surroundings) -> None:
        super().__init__(function, surroundings)
        if surroundings.isolate:
            raise BadInput(
                "a function object runs in this process, so it cannot be isolated",
                remedy="Name the agent as file.py:function, or drop `isolate`.",
            )
        self._invoker = FunctionInvoker(function, self.runtime)
        self._threads = Threads()

    async def run(self, call: Call) -> Trace:
        # A copy, so that an agent that changes its input spoils no later repeat.
        call = Call(call.case, call.repeat, msgspec.json.decode(encode(call.input)), call.scene)
        context, timeout = self._invoker.context(call), self.surroundings.timeout
        task = asyncio.create_task(
            self._invoker.acall(call, context)
            if self._invoker.is_async
            else self._threads.call(self._invoker.call, call, context)
        )
        try:
            await asyncio.wait([task], timeout=timeout)
        finally:
            if context and not task.done():
                context._abandon()
            task.cancel()
        if not task.done():
            return context._finish(timed_out(timeout)) if context else timed_out(timeout)
        trace: Trace = task.result()
        if (trace.seconds or 0) > timeout:  # it blocked the loop, and so its own timer
            return msgspec.structs.replace(timed_out(timeout), actions=trace.actions)
        return trace

    async def close(self) -> None:
        self._threads.close()

    def files(self) -> list[Path]:
        with contextlib.suppress(TypeError):
            return [Path(inspect.getfile(inspect.unwrap(self.options)))]
        return []
