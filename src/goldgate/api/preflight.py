"""Checks a suite as a run would, and stops where the run would first spend or store anything."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec

from goldgate.agents.base import Agent
from goldgate.api.earlier import EarlierAnswers
from goldgate.api.inputs import Inputs
from goldgate.api.request import Request
from goldgate.api.source import Source
from goldgate.api.versions import agent_hash
from goldgate.api.world import World
from goldgate.store.runs import Store


class Checked(msgspec.Struct):
    source: Source
    store: Store
    agent: Agent
    agent_version: str
    live: bool  # false for a recording
    inputs: Inputs
    repeats: list[int]


@asynccontextmanager
async def preflight(source: Source, request: Request) -> AsyncIterator[Checked]:
    async with AsyncExitStack() as held:
        store, models = Store(request.store, source.root), source.models()
        held.callback(store.database.close)
        held.push_async_callback(models.close)
        concurrency = request.concurrency or source.settings.concurrency
        world = World(
            source, concurrency=concurrency, read_only=request.read_only, record=request.record
        )
        agent = source.agent(concurrency, world.toolbox, models)
        held.callback(agent.equipment.close)
        held.push_async_callback(agent.close)
        with source.blame("agent"):
            await agent.start()
        version = agent_hash(source.described_agent(), agent.files())
        grading = source.grading(models, EarlierAnswers(source, request, store, lambda: version))
        held.callback(grading.close)
        inputs = Inputs(source, request, grading, agent)
        repeats, live = inputs.repeats(agent), agent.recorded_cases() is None
        if live:
            world.check(agent)
        yield Checked(source, store, agent, version, live, inputs, repeats)
