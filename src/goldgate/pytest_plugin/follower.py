"""Starts a suite's run, unless another of xdist's workers has, and reads its results."""

import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import msgspec

from goldgate.core.processes import ChildProcess
from goldgate.core.secrets import redact
from goldgate.core.text import printable
from goldgate.core.values import digest
from goldgate.pytest_plugin.exchange import JOURNAL, LOG, ORDER, POLL_SECONDS, Exchange, locked
from goldgate.pytest_plugin.messages import GATE, Order, Result

MOST_OUTPUT = 4000  # characters
_decode = msgspec.json.Decoder(Result).decode
_DIED = "The run's process ended without a verdict. Its finished trials are in the store."
_REMOTE = "Suites need xdist's workers on this machine. To use others: --goldgate-engine dask://..."


class Follower:
    def __init__(
        self, exchange: Exchange, order: Order, *, capture: bool, pythonpath: Sequence[Path]
    ) -> None:
        self._exchange, self._order = exchange, order
        self._capture, self._pythonpath = capture, pythonpath
        self._folder = exchange.open() / digest(os.fsencode(order.file))
        self._results: dict[str | None, Result] = {}
        self._read_to = 0
        self._told_why = False

    def result(self, test: str) -> Result:
        """Waits for it."""
        if not self._folder.parent.is_dir():
            return Result(test, "failed", _REMOTE)
        while test not in self._results:
            if self._exchange.stopped():
                return Result(test, "skipped", "pytest is stopping")
            ended = self._start_or_ended()
            self._read()
            if test not in self._results:
                if ended:
                    return self._broken(test)
                time.sleep(POLL_SECONDS)
        return self._results[test]

    def output(self) -> str:
        """The end of what the agent and the graders printed."""
        if not (self._folder / LOG).exists():
            return ""
        with (self._folder / LOG).open("rb") as log:
            # More than is shown, since half of a secret would not be noticed.
            log.seek(max(0, log.seek(0, os.SEEK_END) - 8 * MOST_OUTPUT))
            text = redact(log.read().decode(errors="replace"))
        return printable(text[-MOST_OUTPUT:], keep_lines=True)

    def _broken(self, test: str) -> Result:
        """The gate fails, and the first case to find out. The rest would only repeat it."""
        if self._told_why and test != GATE:
            return Result(test, "skipped", "the suite's run could not go on")
        self._told_why = True
        return Result(test, "failed", self._results[None].text if None in self._results else _DIED)

    def _start_or_ended(self) -> bool:
        self._folder.mkdir(exist_ok=True)
        with (self._folder / JOURNAL).open("ab") as journal:
            if not locked(journal):
                return False
            if (self._folder / ORDER).exists():
                return True
            (self._folder / ORDER).write_bytes(msgspec.json.encode(self._order))
            self._start(journal)
            return False

    def _start(self, journal: IO[bytes]) -> None:
        """The journal goes along as standard input, and its lock with it."""
        environment = dict(os.environ)
        if self._pythonpath:
            folders = [*map(str, self._pythonpath), environment.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        with (self._folder / LOG).open("ab") if self._capture else nullcontext() as log:
            child = ChildProcess(
                "goldgate.pytest_plugin.runner",
                str(self._folder),
                python_flags=["-u"],
                environment=environment,
                stdin=journal,
                log=log,
            )
        self._exchange.children.append(child.pid)
        child.detach()  # this xdist worker may leave before the run ends

    def _read(self) -> None:
        with (self._folder / JOURNAL).open("rb") as journal:
            journal.seek(self._read_to)
            for line in journal:
                if not line.endswith(b"\n"):  # still being written
                    break
                self._read_to += len(line)
                result = _decode(line)
                self._results[result.test] = result
