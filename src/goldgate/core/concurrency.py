"""Runs copies of one loop side by side."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any


async def run_lanes(lane: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    """If one fails, or the caller is cancelled, the rest are ended before this returns."""
    lanes = [asyncio.create_task(lane()) for _ in range(count)]
    try:
        await asyncio.gather(*lanes)
    finally:
        for task in lanes:
            task.cancel()
        await asyncio.gather(*lanes, return_exceptions=True)
