"""Runs a plan's trials side by side: call the agent, grade, store."""

import asyncio
from collections.abc import Callable, Sequence

from goldgate.agents.base import Agent, Call
from goldgate.engine.plan import Plan
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.reported import complete
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.store.runs import Finished, StoredRun

_FIRST_RETRY_SECONDS = 0.25


class Runner:
    """Each lane is one slot. It takes a new trial only when its last one is in the store."""

    def __init__(
        self,
        *,
        cases: Sequence[Case],
        agent: Agent,
        grading: Grading,
        stored: StoredRun,
        retries: int,
        on_trial: Callable[[Trial], None],
    ) -> None:
        self._cases, self._agent, self._grading = cases, agent, grading
        self._stored, self._retries, self._on_trial = stored, retries, on_trial
        self._batch: list[Finished] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._in_flight = 0

    async def run(self, plan: Plan, concurrency: int) -> None:
        self._plan = plan
        self._loop = asyncio.get_running_loop()
        lanes = [self._loop.create_task(self._lane()) for _ in range(concurrency)]
        try:
            await asyncio.gather(*lanes)
        finally:
            for lane in lanes:
                lane.cancel()
            await asyncio.gather(*lanes, return_exceptions=True)

    async def _lane(self) -> None:
        while (slot := self._plan.next()) or self._in_flight:
            if slot:
                self._in_flight += 1
                position, repeat, rerun = slot
                case = self._cases[position]
                trace = await self._attempt(case, repeat)
                trial = await self._grading.grade(case, trace, repeat)
                trial.rerun = rerun
                if not self._batch:
                    self._loop.call_soon(self._commit)
                self._batch.append((position, trial, trace))
            self._waiting.append(committed := self._loop.create_future())
            await committed

    async def _attempt(self, case: Case, repeat: int) -> Trace:
        call = Call(case.id, repeat, case.input)
        trace = complete(await self._agent.run(call))
        if trace.failure == "unavailable":
            for retry in range(self._retries):
                if trace.failure != "unavailable" or trace.actions or trace.incident:
                    break  # trying again would repeat what it did, or hide a crash
                await asyncio.sleep(_FIRST_RETRY_SECONDS * 2 ** min(retry, 7))
                trace = complete(await self._agent.run(call))
        trace.case = case.id
        trace.tags = trace.tags or case.tags
        if trace.input is None:
            trace.input = case.input
        return trace

    def _commit(self) -> None:
        """Trials that finished in the same turn of the loop share one transaction."""
        batch, self._batch = self._batch, []
        waiting, self._waiting = self._waiting, []
        failure = None
        try:
            self._stored.add(batch)
            self._in_flight -= len(batch)
            for position, trial, _ in batch:
                self._plan.observe(position, trial)
                self._on_trial(trial)
        except Exception as error:
            failure = error
        for lane in waiting:
            if lane.done():
                continue
            if failure:
                lane.set_exception(failure)
            else:
                lane.set_result(None)
