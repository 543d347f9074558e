"""The agents and cases that every tool is given."""

import asyncio
import json
import os
import sys
import time
from typing import Any

PAUSE = 0.2
CALLS = "calls"  # a file that grows by one byte with each call
BAD_CASE = "question 7"


async def instant(text: str) -> str:
    return text


async def sleeps_async(text: str) -> str:
    await asyncio.sleep(PAUSE)
    return text


def sleeps_sync(text: str) -> str:
    time.sleep(PAUSE)
    return text


def counts_calls(text: str) -> str:
    with open(CALLS, "a") as file:
        file.write(".")
    return sleeps_sync(text)


def hangs_once(text: str) -> str:
    while text == BAD_CASE:
        time.sleep(60)
    return text


def crashes_once(text: str) -> str:
    if text == BAD_CASE:
        os._exit(1)
    return text


def from_command_line() -> tuple[list[dict[str, str]], Any, int]:
    """The cases, agent and concurrency that `CASES_FILE AGENT CONCURRENCY TIMEOUT` name."""
    file, agent, concurrency, _ = sys.argv[1:]
    with open(file, encoding="utf-8") as lines:
        return [json.loads(line) for line in lines], globals()[agent], int(concurrency)


def timeout() -> float | None:
    return float(sys.argv[4]) or None
