"""Runs the steps of a tool call for sync and async callers alike.

A call is a generator that yields each piece of users' code to run, and is sent its result.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import copy_context
from typing import Any, NamedTuple

from goldgate.core.concurrency import LoopThread
from goldgate.core.threads import Threads


class ToolJob(NamedTuple):
    """A piece of users' code that a call needs run."""

    run: Callable[[], Any]
    is_async: bool = False


Steps = Generator[ToolJob, Any, Any]


class JobRunner:
    """Drives a call's steps, and runs each job in the thread or loop that suits it."""

    def __init__(self) -> None:
        self._threads = Threads()
        self._loop: LoopThread | None = None
        self._lock = threading.Lock()

    def run(
        self,
        steps: Steps,
        job: ToolJob | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Any:
        """Return the call's result, blocking. Async jobs go to `loop`, or else to our own."""
        try:
            job = job or next(steps)
            while True:
                try:
                    value = job.run()
                    if hasattr(type(value), "__await__"):
                        value = self._wait_for(value, loop)
                except BaseException as error:
                    job = steps.throw(error)
                else:
                    job = steps.send(value)
        except StopIteration as done:
            return done.value

    async def arun(self, steps: Steps) -> Any:
        """Return the call's result, without blocking the running loop."""
        try:
            job = next(steps)
            while job.is_async:
                try:
                    value = await job.run()
                except BaseException as error:
                    job = steps.throw(error)
                else:
                    job = steps.send(value)
        except StopIteration as done:
            return done.value
        # A thread cannot be cancelled, so it takes the call to its end, whoever still waits.
        future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._threads.submit(copy_context().run, self._run_for, future, steps, job)
        return await future

    def close(self) -> None:
        self._threads.close()
        with self._lock:
            loop, self._loop = self._loop, None
        if loop:
            loop.close()

    def _run_for(self, future: asyncio.Future[Any], steps: Steps, job: ToolJob) -> None:
        loop, value, error = future.get_loop(), None, None
        try:
            value = self.run(steps, job, loop)
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # the loop has closed, and nobody waits
            loop.call_soon_threadsafe(_settle, future, value, error)

    def _wait_for(self, awaitable: Awaitable[Any], loop: asyncio.AbstractEventLoop | None) -> Any:
        work = _outcome(awaitable)
        waiting = asyncio.run_coroutine_threadsafe(work, loop) if loop else self._own().submit(work)
        value, stop = waiting.result()
        if stop:
            raise stop
        return value

    def _own(self) -> LoopThread:
        with self._lock:
            if self._loop is None:
                self._loop = LoopThread("goldgate-tools")
            return self._loop


async def _outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except (SystemExit, KeyboardInterrupt) as stop:  # either would stop the loop
        return None, stop


def _settle(future: asyncio.Future[Any], value: Any, error: BaseException | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(value)
    else:
        future.set_exception(error)
