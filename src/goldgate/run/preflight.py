"""Opens a suite for a run, finding all that is wrong before anything is spent or stored."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import msgspec

from goldgate.agents.base import Agent
from goldgate.llm.models import Models
from goldgate.records.errors import BadInput
from goldgate.records.installed_copy import refuse_stale_copy
from goldgate.records.working_copy import WorkingCopy
from goldgate.run.config import RunConfig
from goldgate.run.earlier import EarlierAnswers
from goldgate.run.environment import Environment, redirecting
from goldgate.run.inputs import Inputs
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.run_hashes import working_copy_of
from goldgate.suite.spending import MOST_CONCURRENCY, check_amount, check_trials
from goldgate.suite.versions import Commit, agent_hash
from goldgate.suite.working_copy import names_of, snapshot_of

_TOOL_KEYS = {("tools",), ("approval",)}


class Checked(msgspec.Struct):
    config: SuiteConfig
    store: Store
    world: Environment
    agent: Agent
    agent_version: str
    commit: Commit
    working_copy: WorkingCopy
    live: bool  # false for a recording
    inputs: Inputs
    repeats: list[int]


@asynccontextmanager
async def preflight(config: SuiteConfig, request: RunConfig) -> AsyncIterator[Checked]:
    """For work that is not a run, and so has no store or models of its own."""
    async with AsyncExitStack() as held:
        store, models = config.open_store(request.store), config.models()
        held.callback(store.database.close)
        held.push_async_callback(models.close)
        yield await check_suite(config, request, store, models, held)


async def check_suite(
    config: SuiteConfig, request: RunConfig, store: Store, models: Models, held: AsyncExitStack
) -> Checked:
    """The agent and the graders stay open until `held` ends."""
    concurrency = request.concurrency or config.settings.concurrency
    budget = config.budget(request.budget)
    check_amount(MOST_CONCURRENCY, concurrency, budget, "--concurrency")
    world = Environment(
        config,
        concurrency=concurrency,
        read_only=request.read_only,
        record=request.record,
        engine=request.engine,
        store=request.store,
    )
    held.enter_context(redirecting(config))
    agent = config.agent(concurrency, world.toolbox, models)
    held.callback(agent.runtime.close)
    held.push_async_callback(agent.close)
    starting = asyncio.create_task(agent.start())
    held.push_async_callback(_abandon, starting)
    await asyncio.sleep(0)
    # Meanwhile, the agent's process imports it.
    config.cases(agent)
    snapshot = snapshot_of(config)
    try:
        await starting
    except BadInput as error:
        # The agent's process loads the tools too.
        with (
            config.locate_errors()
            if error.path[:1] in _TOOL_KEYS
            else config.locate_errors("agent")
        ):
            raise
    refuse_stale_copy(agent.files(), config.root)
    version = agent_hash(config.described_agent(), agent.files())
    grading = config.grading(models, EarlierAnswers(config, request, store, lambda: version))
    held.callback(grading.close)
    inputs = Inputs(config, request, grading, agent)
    copy = working_copy_of(config, snapshot, agent.files())
    if request.record:
        copy.outputs += names_of(_cassettes(config), config.root)
    repeats, live = inputs.repeats(agent), not agent.is_recording
    if live:
        with config.locate_errors():
            check_trials(sum(repeats), budget)
        world.check(agent)
    return Checked(
        config, store, world, agent, version, snapshot.commit, copy, live, inputs, repeats
    )


def _cassettes(config: SuiteConfig) -> list[Path]:
    every = config.settings.tools, *(case.tools or {} for case in config.cases().cases)
    return [config.root / t.cassette for tools in every for t in tools.values() if t.cassette]


async def _abandon(task: "asyncio.Task[None]") -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
