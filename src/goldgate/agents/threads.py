"""Threads for agents that block."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any


class Threads:
    """Grows so that no job waits. Unlike an executor's threads, a hung one never blocks exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[..., Any], tuple[Any, ...]] | None] = SimpleQueue()
        self._idle: list[None] = []  # one entry an idle thread; append and pop are atomic
        self._started = 0

    def submit(self, job: Callable[..., Any], *args: Any) -> None:
        self._jobs.put((job, args))
        if self._idle:
            self._idle.pop()
        else:
            self._started += 1
            threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _serve(self) -> None:
        while item := self._jobs.get():
            item[0](*item[1])
            self._idle.append(None)
