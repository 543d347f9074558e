"""A cluster on this machine's loopback, in processes that end with the run whatever happens."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator

from goldgate.cluster.scheduler import PATIENCE, load_dask
from goldgate.core.loop_thread import in_thread
from goldgate.records.errors import BadInput, describe

_WORKERS = 2  # they only pass messages on: the agent's processes are what uses the cores
_LOOPBACK = "127.0.0.1"
_SETTINGS = {
    "logging": {"distributed": "critical", "tornado": "critical"},
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


@contextlib.asynccontextmanager
async def local_cluster() -> AsyncIterator[str]:
    """Its scheduler's HOST:PORT."""
    folder = tempfile.mkdtemp(prefix="goldgate-dask-")
    process = subprocess.Popen(
        [sys.executable, "-P", "-Wignore", "-m", __name__, folder],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdout
    try:
        load_dask()  # while it starts
        said = ""
        with contextlib.suppress(TimeoutError):
            line = await asyncio.wait_for(
                in_thread(process.stdout.readline), max(PATIENCE.value, 60)
            )
            said = line.decode(errors="replace").strip()
        if not said.startswith(f"{_LOOPBACK}:"):
            raise BadInput(
                f"a Dask cluster did not start on this machine: {said or 'it gave no answer'}",
                remedy="Check Dask's own settings, or use --engine local.",
            )
        yield said
    finally:
        _take_down(process.pid, folder)
        with process:
            process.kill()


def _take_down(group: int, folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        # Not SIGKILL, so that multiprocessing's tracker lives to free the semaphores.
        os.killpg(group, signal.SIGTERM)


def _leave_with_the_run(folder: str) -> None:
    os.read(0, 1)
    _take_down(os.getpid(), folder)


async def _serve(folder: str, answer: int) -> None:
    try:
        from dask import config

        config.set(_SETTINGS)
        # Dask would hold the agent's numerical libraries to one thread.
        config.set({"distributed.nanny.pre-spawn-environ": {}, "temporary-directory": folder})
        cluster = await load_dask().LocalCluster(
            n_workers=_WORKERS,
            threads_per_worker=1,
            memory_limit=0,
            host=_LOOPBACK,
            scheduler_port=0,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=100,
            asynchronous=True,
        )
        said = cluster.scheduler_address.partition("://")[2]
    except Exception as error:
        said = " ".join(describe(error).split())
    os.write(answer, said.encode(errors="replace") + b"\n")
    await asyncio.Event().wait()


def main() -> None:
    folder, answer = sys.argv[1], os.dup(1)
    os.dup2(2, 1)
    threading.Thread(target=_leave_with_the_run, args=(folder,), daemon=True).start()
    asyncio.run(_serve(folder, answer))


if __name__ == "__main__":
    main()
