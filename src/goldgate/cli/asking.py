"""Asks a model about many things at once."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

from goldgate.core.concurrency import run_workers
from goldgate.llm.models import Models
from goldgate.records.errors import RunStopped
from goldgate.records.models import ModelSettings
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig

T = TypeVar("T")
R = TypeVar("R")

MODEL_LABELLED = "model-labelled"
MOST_CHARACTERS = 100_000


@asynccontextmanager
async def checked_models(
    config: SuiteConfig, store: Store, model: ModelSettings
) -> AsyncIterator[Models]:
    models = config.models(store)
    try:
        models.check(model)
        yield models
        if models.fatal:
            raise RunStopped(models.fatal)
    finally:
        await models.close()


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[R]], at_once: int) -> list[R]:
    """In order. An item is taken only when there is room, so few prompts are in memory."""
    waiting = enumerate(items)
    done: dict[int, R] = {}

    async def take_turns() -> None:
        for position, item in waiting:
            done[position] = await work(item)

    await run_workers(take_turns, at_once)
    return [done[position] for position in range(len(done))]
