import asyncio
from pathlib import Path

import pytest

from goldgate.tools.sandboxes.pool import Sandboxes


class Blocking:
    """The pool or a lease, with its coroutines run to their end."""

    def __init__(self, wrapped, runner):
        self.wrapped, self.run = wrapped, runner

    def __getattr__(self, name):
        found = getattr(self.wrapped, name)
        return (lambda *args: self.run(found(*args))) if callable(found) else found

    def lease(self, fixture=None):
        return Blocking(self.run(self.wrapped.lease(fixture)), self.run)


@pytest.fixture(scope="module")
def start_sandboxes():
    loop, pools = asyncio.new_event_loop(), []

    def start(specs, root=Path()):
        pool = Sandboxes(specs, root=root, concurrency=4, timeout=30)
        pools.append(Blocking(pool, loop.run_until_complete))
        pools[-1].start()
        return pools[-1]

    yield start
    for pool in pools:
        pool.close()
    loop.close()
