"""The agents and cases that every tool is given."""

import asyncio
import json
import sys
import time

PAUSE = 0.2


async def instant(text: str) -> str:
    return text


async def sleeps_async(text: str) -> str:
    await asyncio.sleep(PAUSE)
    return text


def sleeps_sync(text: str) -> str:
    time.sleep(PAUSE)
    return text


def from_command_line() -> tuple[list[dict[str, str]], object, int]:
    """The cases, agent and concurrency that `CASES_FILE AGENT CONCURRENCY` name."""
    file, agent, concurrency = sys.argv[1:]
    with open(file, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines], globals()[agent], int(concurrency)
