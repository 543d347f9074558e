"""Makes sure that no process outlives its run, even when goldgate itself is killed."""

import contextlib
import os
import signal
import subprocess
import sys

# Holds a list of process groups, and kills them when its input closes, however that came about.
_REAPER = """
import os, sys
groups = set()
for line in sys.stdin:
    (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
for group in groups:
    try:
        os.killpg(group, 9)
    except OSError:
        pass
"""


class Reaper:
    """Each process that it watches must lead its own group (`start_new_session`)."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self, pid: int) -> None:
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _REAPER],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        self._tell(b"+%d\n" % pid)

    def kill(self, pid: int) -> None:
        """Ends the process and whatever it started."""
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        self._tell(b"-%d\n" % pid)

    def close(self) -> None:
        if self._process:
            self._process.communicate()
            self._process = None

    def _tell(self, line: bytes) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.write(line)


def how_it_ended(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"
