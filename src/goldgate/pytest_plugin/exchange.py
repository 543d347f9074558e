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


class Exchange:
    def __init__(self, folder: str | Path | None = None) -> None:
        """With no folder, this process makes one when it is needed, and owns it."""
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
        try:
            with (self.open() / "wanted").open("rb") as wanted:
                return locked(wanted, fcntl.LOCK_SH | (0 if wait else fcntl.LOCK_NB))
        except FileNotFoundError:
            return True

    def stop_runs(self) -> None:
        if self._wanted:
            fcntl.flock(self._wanted, fcntl.LOCK_UN)

    def wait_for_runs(self) -> None:
        deadline = time.monotonic() + SECONDS_TO_STOP + 1
        for path in self._each(JOURNAL):
            with path.open("rb") as journal:
                while not locked(journal) and time.monotonic() < deadline:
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


def locked(file: IO[bytes], how: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> bool:
    """Whether we got the lock. It lasts until the file is closed."""
    try:
        fcntl.flock(file, how)
    except BlockingIOError:
        return False
    return True
