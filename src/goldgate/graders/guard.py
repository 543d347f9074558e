"""Calls users' grading code so that a hang, an exit or a mutation costs one grade."""

import asyncio
import contextlib
import copy
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from goldgate.graders.base import ungraded
from goldgate.graders.findings import DEFAULT_THRESHOLD, grade_of_error, grade_of_result
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade


class Guard:
    def __init__(
        self,
        function: Callable[[Case, Trace], Any],
        who: str,
        *,
        root: Path,
        timeout: float,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._who = who
        self._root = root.resolve()
        self._timeout = timeout
        self._threshold = threshold

    async def __call__(self, case: Case, trace: Trace) -> Grade:
        copies = copy.deepcopy((msgspec.structs.replace(case, graders=()), trace))
        # A task of its own, so that code which swallows its cancellation cannot hold us.
        task = asyncio.ensure_future(self._grade(partial(self._function, *copies)))
        try:
            done, _ = await asyncio.wait([task], timeout=self._timeout)
        finally:
            task.cancel()
        if not done:
            return ungraded(f"{self._who} did not finish within the timeout of {self._timeout:g} s")
        return task.result()

    async def _grade(self, call: Callable[[], Any]) -> Grade:
        try:
            result, error = (call(), None) if self._is_async else await _THREADS.run(call)
            if error is not None:
                return grade_of_error(error, self._who, self._root)
            if inspect.isawaitable(result):
                result = await result
            return grade_of_result(result, self._who, self._threshold)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            return grade_of_error(raised, self._who, self._root)


_Ending = tuple[Any, BaseException | None]
_Job = tuple[Callable[[], Any], asyncio.Future[_Ending]]


class _Threads:
    """Daemon threads, as many as are busy. An executor would wait for a hung one at exit."""

    IDLE_SECONDS = 1.0

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def run(self, call: Callable[[], Any]) -> Awaitable[_Ending]:
        future: asyncio.Future[_Ending] = asyncio.get_running_loop().create_future()
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="goldgate-grader", daemon=True).start()
        self._jobs.put((call, future))
        return future

    def _serve(self) -> None:
        while True:
            try:
                call, future = self._jobs.get(timeout=self.IDLE_SECONDS)
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue  # a job is on its way to this thread
            try:
                ending: _Ending = (call(), None)
            except BaseException as error:
                ending = (None, error)
            self._idle.release()
            with contextlib.suppress(RuntimeError):  # the run ended without this grade
                future.get_loop().call_soon_threadsafe(_settle, future, ending)


def _settle(future: asyncio.Future[_Ending], ending: _Ending) -> None:
    if not future.done():
        future.set_result(ending)


_THREADS = _Threads()
