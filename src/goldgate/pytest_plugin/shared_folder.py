"""The temporary folder through which pytest's processes and the suites' runs meet.

A suite runs in a process of its own, which appends each test's result to a journal. File locks,
which the system drops when their holder dies, tell each side whether the other is still there:

- the main pytest process holds `wanted` for as long as it wants results;
- a run holds its journal until it ends.
"""

import fcntl
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

POLL_SECONDS = 0.02
SECONDS_TO_STOP = 10  # then a run that has not wound down is killed

# Beside `wanted`, each suite has a folder with these.
ORDER, JOURNAL, LOG, SUMMARY = "order.json", "journal.jsonl", "log", "summary"


class SharedFolder:
    """One process's view of the folder. With none given, it makes one when needed, and owns it."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self._folder = Path(folder) if folder else None
        self._wanted: IO[bytes] | None = None
        self.children: list[int] = []

    def open(self) -> Path:
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix="goldgate-pytest-"))
            self._wanted = (self._folder / "wanted").open("wb")
            fcntl.flock(self._wanted, fcntl.LOCK_EX)
        return self._folder

    def stopped(self, *, wait: bool = False) -> bool:
        """Return whether pytest no longer wants results. With `wait`, block until then."""
        try:
            with (self.open() / "wanted").open("rb") as wanted:
                return try_lock(wanted, fcntl.LOCK_SH | (0 if wait else fcntl.LOCK_NB))
        except FileNotFoundError:
            return True

    def stop_runs(self) -> None:
        if self._wanted:
            fcntl.flock(self._wanted, fcntl.LOCK_UN)

    def wait_for_runs(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_STOP + 1
        for path in self._each(JOURNAL):
            with path.open("rb") as journal:
                while not try_lock(journal) and time.monotonic() < deadline:
                    time.sleep(POLL_SECONDS)

    def has_runs(self) -> bool:
        return bool(self._each(JOURNAL))

    def summaries(self) -> list[str]:
        return sorted(path.read_text(encoding="utf-8") for path in self._each(SUMMARY))

    def close(self) -> None:
        for child in self.children:
            with suppress(ChildProcessError):
                os.waitpid(child, os.WNOHANG)
        if self._wanted:
            self._wanted.close()
            self._wanted = None
            shutil.rmtree(self.open(), ignore_errors=True)

    def _each(self, name: str) -> list[Path]:
        return list(self.open().glob(f"*/{name}")) if self._wanted else []


def try_lock(file: IO[bytes], how: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> bool:
    """Lock the file until it is closed, and return whether that succeeded."""
    try:
        fcntl.flock(file, how)
    except BlockingIOError:
        return False
    return True
