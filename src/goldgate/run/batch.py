"""Grading through the vendors' batch APIs: collect the questions, fill the cache, regrade."""

import asyncio
from contextlib import AsyncExitStack

from msgspec.structs import replace

from goldgate.agents.base import Call
from goldgate.core.concurrency import run_workers
from goldgate.core.text import pluralize
from goldgate.core.values import fingerprint
from goldgate.llm.batches import fill_cache
from goldgate.llm.collecting import CollectingModels
from goldgate.llm.prices import BATCH_SHARE
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.results import Selection
from goldgate.records.settings import Budget
from goldgate.run.config import RunConfig
from goldgate.run.earlier import EarlierAnswers
from goldgate.run.environment import redirecting
from goldgate.run.inputs import Inputs
from goldgate.run.result import Run
from goldgate.run.session import Session
from goldgate.run.stored_run_agent import StoredRunAgent
from goldgate.store.location import store_flags
from goldgate.store.replies import Replies
from goldgate.store.runs import Store, StoredRun
from goldgate.suite.config import SuiteConfig


def _collecting_models(config: SuiteConfig, store: Store) -> CollectingModels:
    settings = config.settings
    return CollectingModels(prices=settings.prices, cache=Replies(store), timeout=settings.timeout)


async def run_in_batches(config: SuiteConfig, request: RunConfig) -> Run:
    """Stores the agent's answers as one run, and their grades as a regrade of it."""
    gate = config.settings.gate
    # The regression gate picks each trial by the grades so far, and here there are none yet.
    postponed = request.gated and gate is not None and gate.regression is not None
    async with AsyncExitStack() as held:
        store = _lasting_store(config, request, held)
        models = _collecting_models(config, store)
        held.push_async_callback(models.close)
        first = replace(request, models=models, gated=request.gated and not postponed)
        answers = await Session(config, first).run()
        if not (models.deferred or postponed):
            return answers
        stored = store.find(answers.id, None)
        limit = config.budget(request.budget).cost
        if limit is not None and not config.is_recording:
            limit = max(0, limit - sum(trial.cost or 0 for _, trial in stored.trials()))
    rest = replace(request, resume=False, budget=Budget(cost=limit))
    return await grade_in_batches(config, rest, answers.id)


async def grade_in_batches(config: SuiteConfig, request: RunConfig, run_id: str | None) -> Run:
    """Regrades a stored run. Batches that an earlier call submitted are picked up, not resent."""
    request = replace(request, models=None)
    async with AsyncExitStack() as held:
        store = _lasting_store(config, request, held)
        stored = store.find(run_id, config.settings.name)
        if not held.enter_context(store.database.claim(fingerprint(["batch", stored.record.id]))):
            raise BadInput(
                f"another process is grading run {stored.record.id} in batches",
                remedy="Wait for it, or stop it and run this again.",
            )
        models = _collecting_models(config, store)
        held.push_async_callback(models.close)
        note = request.progress.note if request.progress else lambda text: None
        await _collect(config, request, store, stored, models)
        if models.missing:
            _refuse_over_budget(models, Replies(store), config.budget(request.budget).cost)
            flags = ["--batch", *store_flags(request.store)]
            again = config.command("regrade", stored.record.id, *flags)
            note(f"A batch may take a day. If this is stopped, go on with: {again}")
            try:
                await fill_cache(models.missing, models, Replies(store), note)
            except asyncio.CancelledError as interrupt:
                interrupt.add_note(f"A submitted batch goes on without us. Pick it up: {again}")
                raise
        return await Session(config, request).regrade(stored.record.id)


def _lasting_store(config: SuiteConfig, request: RunConfig, held: AsyncExitStack) -> Store:
    if request.store == ":memory:":
        raise BadInput(
            "batches need a store that outlasts the process", remedy="Name a folder as the store."
        )
    store = config.open_store(request.store)
    held.callback(store.database.close)
    return store


async def _collect(
    config: SuiteConfig,
    request: RunConfig,
    store: Store,
    stored: StoredRun,
    models: CollectingModels,
) -> None:
    """Grades every trace and keeps no grade: what matters is what the judges asked."""
    then = stored.record
    if request.selection == Selection():
        request = replace(request, selection=then.selection)
    earlier = EarlierAnswers(config, request, store, lambda: then.versions.agent)
    grading = config.grading(models, earlier)
    try:
        cases = Inputs(config, request, grading, None).cases
        replay = StoredRunAgent(stored, cases)
        slots = iter(replay.slots)

        async def worker() -> None:
            for position, repeat, _ in slots:
                trace = await replay.run(Call(cases[position].id, repeat, None))
                await grading.grade(cases[position], trace, repeat)

        with redirecting(config):
            await run_workers(worker, config.settings.concurrency)
    finally:
        grading.close()


def _refuse_over_budget(models: CollectingModels, replies: Replies, limit: float | None) -> None:
    """A batch cannot be stopped halfway, so its estimate has to fit."""
    if limit is None:
        return
    sent = replies.awaited()
    costs = [
        models.estimate(*asked).cost for key, asked in models.missing.items() if key not in sent
    ]
    estimate = BATCH_SHARE * sum(cost or 0 for cost in costs)
    if None in costs:
        cause = "a judge's price is unknown. Give it under `prices`"
    elif estimate > limit:
        cause = (
            f"{pluralize(len(costs), 'request')} would cost about {estimate:.3g}. Raise the budget"
        )
    else:
        return
    raise RunStopped(
        f"no batch was sent, to keep the cost budget of {limit:g}: {cause}, and go on with: "
        "goldgate regrade --batch"
    )
