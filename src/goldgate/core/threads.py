"""Threads for users' code that blocks. Importing it does not import asyncio."""

import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

_IDLE_SECONDS = 10


class Threads:
    """A pool that grows so that no job waits. A hung thread never blocks exit."""

    def __init__(self, *, daemon: bool = True) -> None:
        self._daemon = daemon
        self._jobs: SimpleQueue[tuple[Callable[..., Any], tuple[Any, ...]] | None] = SimpleQueue()
        self._idle: list[None] = []  # one entry an idle thread; append and pop are atomic
        self._started = 0

    def submit(self, job: Callable[..., Any], *args: Any) -> None:
        self._jobs.put((job, args))
        if not self._claim_idle():
            self._started += 1
            threading.Thread(target=self._serve, name="goldgate", daemon=self._daemon).start()

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _serve(self) -> None:
        while True:
            try:
                item = self._jobs.get(timeout=_IDLE_SECONDS)
            except Empty:
                if self._claim_idle():
                    return
                continue  # a job is on its way to this thread
            if item is None:
                return
            item[0](*item[1])
            self._idle.append(None)

    def _claim_idle(self) -> bool:
        try:
            self._idle.pop()
        except IndexError:
            return False
        return True

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return the function's result, or raise its exception. If cancelled, it runs on alone."""
        import asyncio
        from concurrent.futures import Future
        from contextvars import copy_context

        done: Future[tuple[Any, BaseException | None]] = Future()
        done.set_running_or_notify_cancel()

        def job() -> None:
            try:
                done.set_result((function(*args), None))
            except BaseException as error:
                done.set_result((None, error))

        self.submit(copy_context().run, job)
        result, error = await asyncio.wrap_future(done)
        if error is not None:
            raise error
        return result
