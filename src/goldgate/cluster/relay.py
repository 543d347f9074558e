"""What runs inside a Dask worker: it starts a run's host, and passes bytes to and from it.

No code of the suite is loaded here, so one run leaves nothing behind for the next.
"""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from importlib import metadata

# Raise the number with any change to these functions or to the messages in wire.py.
VERSION = f"{metadata.version('goldgate')} (cluster protocol 2)"
LAST_WORDS_SECONDS = 10  # a host's time to clean up
POLL_SECONDS = 1
_LEASE_SECONDS = 8  # a run that has not polled for this long is taken to be dead

_hosts: dict[str, "_Host"] = {}

# Dask would log every call, which is many a second.
logging.getLogger("distributed.worker").addFilter(
    lambda record: record.args not in (("goldgate_send",), ("goldgate_receive",))
)


class _Host:
    def __init__(self, name: str, process: Process, folder: str) -> None:
        assert process.stdin and process.stdout
        self.orders, self.reports = process.stdin, process.stdout
        self.polled, self.dismissed = asyncio.Event(), asyncio.Event()
        self.life = asyncio.create_task(self._live(name, process, folder))

    async def _live(self, name: str, process: Process, folder: str) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                while not self.dismissed.is_set():
                    self.polled.clear()
                    await asyncio.wait_for(self.polled.wait(), _LEASE_SECONDS)
        finally:
            del _hosts[name]
            self.orders.close()  # on which the host cleans up and leaves, as when we are killed
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), LAST_WORDS_SECONDS)
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


async def goldgate_start(name: str, version: str, module: str) -> str | None:
    """Returns why it cannot, if so."""
    if version != VERSION:
        return f"it has goldgate {VERSION}, and this is {version}\nInstall one version on both."
    try:
        folder = tempfile.mkdtemp(prefix="goldgate-host-")
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module, folder, str(LAST_WORDS_SECONDS)),
            stdin=PIPE,
            stdout=PIPE,
            limit=2**22,
            start_new_session=True,
        )
    except OSError as error:
        return f"no process can be started there: {error}"
    _hosts[name] = _Host(name, process, folder)
    return None


async def goldgate_send(name: str, data: bytes) -> None:
    if host := _hosts.get(name):
        host.orders.write(data)


async def goldgate_receive(name: str) -> bytes | None:
    """What the host has said, or says within a second. None once it has gone."""
    if not (host := _hosts.get(name)):
        return None
    host.polled.set()
    try:
        async with asyncio.timeout(POLL_SECONDS):
            return await host.reports.read(2**23) or None
    except TimeoutError:
        return b""


async def goldgate_stop(name: str) -> None:
    if host := _hosts.get(name):
        host.dismissed.set()
        host.polled.set()
        await asyncio.shield(host.life)
