"""The process that a Dask worker starts for a run. It leaves when its channel closes."""

import contextlib
import gc
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from goldgate.agents.launch import launch_spare
from goldgate.core.processes import parent_channel


def _listen(channel: int, hear: Callable[[bytes], object], folder: str, grace: int) -> None:
    """An empty line is the end. If that is not heeded, the reaper ends what we started."""
    with contextlib.suppress(RuntimeError):  # the loop has closed
        with (
            contextlib.suppress(ConnectionResetError),
            open(channel, "rb", closefd=False) as orders,
        ):
            for line in orders:
                if line.endswith(b"\n"):
                    hear(line)
        hear(b"")
    time.sleep(grace)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


def _speak(channel: int, outbox: "SimpleQueue[bytes]") -> None:
    """In a thread, so that a slow network never holds up the trials' clocks."""
    with contextlib.suppress(OSError), open(channel, "wb", closefd=False) as stream:
        while line := outbox.get():
            stream.write(line + b"\n")
            if outbox.empty():
                stream.flush()


def main() -> None:
    gc.set_threshold(50_000)
    channel = parent_channel()
    folder, grace = sys.argv[1], int(sys.argv[2])
    del sys.argv[1:]  # a tool's module may parse its arguments on import
    outbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_speak, args=(channel, outbox)).start()
    launch_spare()  # which starts up while we import the rest

    import asyncio

    async def serve() -> None:
        from goldgate.cluster.remote_worker import RemoteWorker

        loop, worker = asyncio.get_running_loop(), RemoteWorker(folder, outbox.put)

        def hear(line: bytes) -> None:
            loop.call_soon_threadsafe(worker.hear, line)

        threading.Thread(target=_listen, args=(channel, hear, folder, grace), daemon=True).start()
        await worker.ended()

    try:
        asyncio.run(serve())
    finally:
        outbox.put(b"")
        shutil.rmtree(folder, ignore_errors=True)
    gc.freeze()


if __name__ == "__main__":
    main()
