"""Calls users' grading code so that a hang, an exit or a mutation costs one grade."""

import asyncio
import copy
import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.threads import Threads
from goldgate.graders.base import ungraded
from goldgate.graders.findings import DEFAULT_THRESHOLD, grade_of_error, grade_of_result
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade

_THREADS = Threads()


class UserGraderCall:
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
            result = call() if self._is_async else await _THREADS.call(call)
            if inspect.isawaitable(result):
                result = await result
            return grade_of_result(result, self._who, self._threshold)
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            return grade_of_error(raised, self._who, self._root)
