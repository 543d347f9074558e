"""Runs a plan's trials side by side: call the agent, grade, store."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import deepcopy
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.core.concurrency import run_workers
from goldgate.graders.grading import Grading, start_trial
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import RunStopped
from goldgate.records.trace import OUR_FAILURES, Trace
from goldgate.records.trial import Slot, Trial
from goldgate.run.executor import LocalExecutor
from goldgate.run.finished_trace import confirm_idle, is_silent, price_usage, shows_actions
from goldgate.run.plan import Plan
from goldgate.run.visibility import Visibility
from goldgate.store.runs import Finished, StoredRun

if TYPE_CHECKING:
    from goldgate.run.replay import Replay

_LIVE = nullcontext()
_NOT_GRADED_YET = "the run stopped before it was known whether the agent's actions can be seen"


class TrialLoop:
    """Keeps `concurrency` worker tasks busy. Each takes a new trial when its last is stored.

    A trial that showed no tool call may be held: it is stored at once, but graded only when another
    shows that the agent's actions can be seen, or when no more can run (see `visibility`). So the
    order of trials changes no grade.
    `probe` runs a case that expects an action, if the run has none. `before` precedes each trial.
    """

    def __init__(
        self,
        *,
        cases: Sequence[Case],
        executor: LocalExecutor,
        grading: Grading,
        stored: StoredRun,
        models: Models,
        on_trial: Callable[[int, Case, Trial, Trace], None],
        visibility: Visibility,
        probe: Callable[[], Awaitable[Trace | None]],
        replay: "Replay | None",
        before: Callable[[Slot], Awaitable[None]] | None = None,
    ) -> None:
        self._before = before
        self._visibility, self._probe, self._replay = visibility, probe, replay
        self._cases, self._executor, self._grading = cases, executor, grading
        self._stored, self._on_trial = stored, on_trial
        self._models = models
        self._batch: list[Finished] = []  # to be stored
        self._late: list[Finished] = []  # stored before, and graded now
        self._held: deque[Finished] = deque()  # stored, and not graded yet
        self._unseen: list[Finished] = []  # graded with their actions unseen
        self._stalled = False  # nothing more can run until those that are held are graded
        self._waiting: list[asyncio.Future[None]] = []
        self._in_flight = 0

    async def resume(self) -> list[tuple[int, Trial]]:
        """Return the trials that are in the store already, after grading any that were held."""
        earlier, visibility = list(self._stored.trials()), self._visibility
        traces: Iterator[Finished] = (
            (position, trial, self._stored.trace(position, trial.repeat))
            for position, trial in earlier
            if visibility.matters_to(self._cases[position])
        )
        for position, trial, trace in traces:
            visibility.seen = visibility.seen or shows_actions(trace)
            if is_silent(trace):
                self._unseen.append((position, trial, trace))
        await self._grade_again(
            [each for each in self._unseen if visibility.seen or each[1].error == _NOT_GRADED_YET]
        )
        return earlier

    async def run(self, plan: Plan, concurrency: int, *, planned: int) -> None:
        """Run the plan to its end. Raise `RunStopped` if no model can be asked any more.

        A plan learns nothing from held trials, so past the `planned` ones few are held at a time.
        """
        self._plan, self._may_hold = plan, max(planned, concurrency)
        self._loop = asyncio.get_running_loop()
        while True:
            await run_workers(self._work, concurrency)
            if self._models.fatal:
                raise RunStopped(self._models.fatal)
            await self._probe_if_needed()
            if not self._held:
                break
            waiting = len(self._held) + len(self._unseen)
            self._stalled, self._may_hold = True, max(planned - waiting, concurrency)
        if self._visibility.seen:
            await self._grade_again(self._unseen)

    async def graded_as_idle(self) -> list[Trial]:
        """Return the unseen trials as they would be graded if the agent's actions had been seen."""
        trials = []
        for position, trial, trace in self._unseen:
            confirm_idle(trace := deepcopy(trace))
            trials.append(await self._grade((position, trial.repeat, trial.rerun), trace))
        return trials

    async def _probe_if_needed(self) -> None:
        """Probe the agent, if no trial has shown an action and some grader needs to know."""
        visibility = self._visibility
        cases = [self._cases[p] for p in {each[0] for each in (*self._held, *self._unseen)}]
        if not visibility.seen and visibility.is_needed_by(cases):
            trace = await self._probe()
            visibility.seen = trace is not None and shows_actions(trace)

    async def _grade_again(self, finished: list[Finished]) -> None:
        """Grade trials again in place, since the run's results are made from those objects."""
        for position, trial, trace in finished:
            self._visibility.settle(self._cases[position], trace)
            graded = await self._grade((position, trial.repeat, trial.rerun), trace)
            graded.replay = trial.replay
            for field in Trial.__struct_fields__:
                setattr(trial, field, getattr(graded, field))
        if finished:
            self._stored.replace(finished, self._mask)
        self._unseen = [each for each in self._unseen if is_silent(each[2])]

    async def _grade(self, slot: Slot, trace: Trace) -> Trial:
        position, repeat, rerun = slot
        case = self._cases[position]
        with self._replay.trial(case, repeat) if self._replay else _LIVE as replayer:
            trial = await self._grading.grade(case, trace, repeat)
        trial.rerun, trial.replay = rerun, replayer.counts() if replayer else None
        return trial

    def _may_start(self) -> bool:
        return len(self._held) < self._may_hold and not (self._replay and self._replay.ended)

    async def _work(self) -> None:
        while not self._models.fatal:
            if self._held and (self._visibility.seen or self._stalled):
                await self._grade_held()
            elif self._may_start() and (slot := self._plan.next()):
                if not await self._run_trial(slot):
                    # Left unstored, so that resuming runs it. Idle workers must still be woken.
                    self._loop.call_soon(self._commit)
                    return
            elif not self._in_flight:
                return
            self._waiting.append(committed := self._loop.create_future())
            await committed

    async def _run_trial(self, slot: Slot) -> bool:
        """Get and grade one trial. Return False if it was lost to a failure that stops the run."""
        self._in_flight += 1
        position, repeat, rerun = slot
        case = self._cases[position]
        if self._before:
            await self._before(slot)
        if self._replay and (probed := self._replay.take_finished(case, repeat)):
            self._queue(self._batch, (position, replace(probed[0], rerun=rerun), probed[1]))
            return True
        with self._replay.trial(case, repeat) if self._replay else _LIVE as replayer:
            trace = await self._executor.trace(case, repeat, rerun=rerun)
        if self._models.fatal and trace.failure in OUR_FAILURES:
            return False
        price_usage(trace, self._models)
        if self._visibility.settle(case, trace):
            trial = await self._grade(slot, trace)
        else:
            trial = replace(start_trial(case, trace, repeat), error=_NOT_GRADED_YET, rerun=rerun)
            trial.replay = replayer.counts() if replayer else None
        self._queue(self._batch, (position, trial, trace))
        return True

    async def _grade_held(self) -> None:
        """Grade the trial that has been held longest."""
        self._in_flight += 1
        position, trial, trace = self._held.popleft()
        self._stalled = self._stalled and bool(self._held)
        settled = self._visibility.settle(self._cases[position], trace)
        trial = await self._grade((position, trial.repeat, trial.rerun), trace)
        if not settled:
            self._unseen.append((position, trial, trace))
        self._queue(self._late, (position, trial, trace))

    def _queue(self, batch: list[Finished], finished: Finished) -> None:
        if not (self._batch or self._late):
            self._loop.call_soon(self._commit)
        batch.append(finished)

    def _mask(self, position: int, trial: Trial, trace: Trace) -> Trace:
        return self._grading.mask(self._cases[position], trial, trace)

    def _commit(self) -> None:
        """Store the trials that finished in this turn of the loop, in one transaction."""
        batch, self._batch = self._batch, []
        late, self._late = self._late, []
        waiting, self._waiting = self._waiting, []
        failure = None
        try:
            self._stored.add(batch, self._mask)
            if late:
                self._stored.replace(late, self._mask)
            self._in_flight -= len(batch) + len(late)
            for position, trial, trace in batch + late:
                if trial.error == _NOT_GRADED_YET:
                    self._held.append((position, trial, trace))
                else:
                    self._plan.observe(position, trial)
                    self._on_trial(position, self._cases[position], trial, trace)
        except Exception as error:
            failure = error
        for worker in waiting:
            if worker.done():
                continue
            if failure:
                worker.set_exception(failure)
            else:
                worker.set_result(None)
