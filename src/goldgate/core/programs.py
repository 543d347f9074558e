"""Runs a user's program to its end or its time limit, and keeps what it prints."""

import asyncio
import shlex
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, cast

from goldgate.core.limits import RECORD_SIZE
from goldgate.core.processes import Reaper, kill_group
from goldgate.records.errors import BadInput

STDERR_KEPT = 2**20


class Program(asyncio.SubprocessProtocol):
    """One run of a program. Once it is over, the attributes say how it went."""

    def __init__(self, words: Sequence[str], environment: Mapping[str, str], folder: Path) -> None:
        self.words, self.environment, self.folder = list(words), dict(environment), folder
        self.stdout, self.stderr = bytearray(), bytearray()
        self.code = 0
        self.seconds = 0.0
        self.timed_out = False
        self.past_limit: str | None = None  # as the rest of a sentence about it
        self._limit = RECORD_SIZE.value
        self._ended, self._drained = asyncio.Event(), asyncio.Event()

    @property
    def overflowed(self) -> bool:
        return len(self.stdout) > self._limit

    async def run(
        self,
        stdin: bytes,
        timeout: float,
        reaper: Reaper,
        *,
        pass_fds: Sequence[int] = (),
        watch: Callable[[], Coroutine[Any, Any, None]] | None = None,
    ) -> None:
        """Run it, and end whatever it started. `watch` runs beside it, and is then cancelled.

        Raises OSError or ValueError if it cannot start.
        """
        started = perf_counter()
        process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *self.words,
            cwd=self.folder,
            env=self.environment,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        reaper.watch(process.get_pid())
        if watching := watch and asyncio.create_task(watch()):
            watching.add_done_callback(lambda _: self._ended.set())
        try:
            pipe = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.close()
            self.timed_out = not await _set_within(self._ended, timeout)
            self.seconds = round(perf_counter() - started, 6)
        finally:
            kill_group(process.get_pid())
            reaper.forget(process.get_pid())
            if watching:
                watching.cancel()
            await _set_within(self._drained, 1)  # a daemon that it left may hold the pipes open
            process.close()
        if watching:
            await asyncio.wait([watching])
            if not watching.cancelled():
                raise OSError(f"it could not be watched: {watching.exception()!r}")
        self.code = process.get_returncode() or 0

    def stop(self, past_limit: str) -> None:
        self.past_limit = self.past_limit or past_limit
        self._ended.set()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            del self.stderr[:-STDERR_KEPT]
        elif self.overflowed:
            self._ended.set()
        else:
            self.stdout += data

    def process_exited(self) -> None:
        self._ended.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()


def split_command(command: list[str] | str, key: str) -> list[str]:
    """Return the words of the command in the option `key`, or raise `BadInput`."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise BadInput(str(error), remedy="Write it as a list.", path=(key,)) from None
    if not words:
        raise BadInput("there is no program '' to run", remedy="Name one.", path=(key,))
    return words


async def _set_within(event: asyncio.Event, seconds: float) -> bool:
    try:
        async with asyncio.timeout(seconds):
            return await event.wait()
    except TimeoutError:
        return False
