"""Runs a plan's trials side by side: call the agent, grade, store."""

import asyncio
from collections.abc import Callable, Sequence

from goldgate.engine.attempts import Attempts
from goldgate.engine.lanes import run_lanes
from goldgate.engine.plan import Plan
from goldgate.graders.grading import Grading
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import RunStopped
from goldgate.records.trace import OUR_FAILURES, Trace
from goldgate.records.trial import Trial
from goldgate.store.runs import Finished, StoredRun


class Runner:
    """Each lane is one slot. It takes a new trial only when its last one is in the store."""

    def __init__(
        self,
        *,
        cases: Sequence[Case],
        attempts: Attempts,
        grading: Grading,
        stored: StoredRun,
        models: Models,
        on_trial: Callable[[int, Case, Trial, Trace], None],
    ) -> None:
        self._cases, self._attempts, self._grading = cases, attempts, grading
        self._stored, self._on_trial = stored, on_trial
        self._models = models
        self._batch: list[Finished] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._in_flight = 0

    async def run(self, plan: Plan, concurrency: int) -> None:
        self._plan = plan
        self._loop = asyncio.get_running_loop()
        await run_lanes(self._lane, concurrency)
        if self._models.fatal:
            raise RunStopped(self._models.fatal)

    async def _lane(self) -> None:
        while not self._models.fatal and ((slot := self._plan.next()) or self._in_flight):
            if slot:
                self._in_flight += 1
                position, repeat, rerun = slot
                case = self._cases[position]
                trace = await self._attempts.trace(case, repeat)
                if self._models.fatal and trace.failure in OUR_FAILURES:
                    # Left unstored, so that resuming runs it. Idle lanes must still be woken.
                    self._loop.call_soon(self._commit)
                    return
                for each in trace.on_each_fixture():
                    if each.usage and each.usage.cost is None:
                        each.usage = self._models.priced(each.usage)
                trial = await self._grading.grade(case, trace, repeat)
                trial.rerun = rerun
                if not self._batch:
                    self._loop.call_soon(self._commit)
                self._batch.append((position, trial, trace))
            self._waiting.append(committed := self._loop.create_future())
            await committed

    def _commit(self) -> None:
        """Trials that finished in the same turn of the loop share one transaction."""
        batch, self._batch = self._batch, []
        waiting, self._waiting = self._waiting, []
        failure = None
        try:
            self._stored.add(batch)
            self._in_flight -= len(batch)
            for position, trial, trace in batch:
                self._plan.observe(position, trial)
                self._on_trial(position, self._cases[position], trial, trace)
        except Exception as error:
            failure = error
        for lane in waiting:
            if lane.done():
                continue
            if failure:
                lane.set_exception(failure)
            else:
                lane.set_result(None)
