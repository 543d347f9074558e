"""Runs copies of one loop side by side."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


async def run_workers(worker: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """If one fails, or the caller is cancelled, the rest are ended before this returns."""
    workers = [asyncio.create_task(worker()) for _ in range(count)]
    try:
        await asyncio.gather(*workers)
    finally:
        for task in workers:
            task.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
