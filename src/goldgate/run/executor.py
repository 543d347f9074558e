"""Gets one trial's trace from the agent: on each fixture, with retries and reruns."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.agents.base import Agent, Call
from goldgate.files.attachments import AttachmentError, may_attach
from goldgate.llm.replay import CURRENT, Replayer
from goldgate.records.case import Case
from goldgate.records.trace import Incident, Trace
from goldgate.run.finished_trace import (
    attach_case,
    finish_attempt,
    join_fixtures,
    note_retry_cost,
    side_costs,
)
from goldgate.run.live_calls import LiveCalls, not_repeated, why_not_repeated

if TYPE_CHECKING:
    from goldgate.run.delivery import Ask
    from goldgate.run.trial_runner import TrialRunner

_FIRST_RETRY_SECONDS = 0.25


class LocalExecutor:
    """Gets each trial's trace by calling the agent from this process. A cluster subclasses it.

    Without a `TrialRunner` the agent is simply called, which is all that plain cases need.
    """

    replayer_class = Replayer

    def __init__(
        self,
        agent: Agent,
        runner: "TrialRunner | None" = None,
        retries: int = 0,
        *,
        live: bool = False,
    ) -> None:
        self._agent, self._runner, self._retries, self._live = agent, runner, retries, live
        self.warnings: list[str] = []  # all are known after `finish`
        self.on_stored: Callable[[Trace, Case], None] | None = None  # called for each stored trace
        self.live_calls: LiveCalls | None = None  # set where a tool may change the real world

    async def trace(self, case: Case, repeat: int, *, rerun: bool = False) -> Trace:
        """Return a trial's trace. A `rerun` was asked for because of an earlier trial's result."""
        refusal = self.live_calls and self.live_calls.refusal(case, repeat, rerun=rerun)
        return attach_case(refusal or await self._trace(case, repeat), case)

    async def finish(self) -> None:
        """Close the agent. Only then are its `strays`, the problems outside any trial, known."""
        await self._agent.close()

    def _trace(self, case: Case, repeat: int) -> Awaitable[Trace]:
        if self._runner and isinstance(case.fixtures, dict):
            return self._try_each_fixture(case, repeat, case.fixtures)
        return self._retry(case, repeat, None)

    async def _try_each_fixture(self, case: Case, repeat: int, names: Iterable[str]) -> Trace:
        return join_fixtures([await self._retry(case, repeat, name) for name in names])

    async def _retry(self, case: Case, repeat: int, fixture: str | None) -> Trace:
        """Return the trace on one fixture, trying again while the agent's service is down."""
        retry, wasted, rewind = 0, 0.0, _mark_replay()
        while True:
            earlier = len(self._live_calls_of(case, repeat))
            trace = await self._attempt(case, repeat, fixture, earlier)
            # Trying again after an incident would hide it, and after an action would repeat it.
            if retry == self._retries or trace.failure != "unavailable" or trace.incident:
                break
            calls = self._live_calls_of(case, repeat)[earlier:]
            if calls and not self._may_repeat_live():
                trace.error = why_not_repeated(str(trace.error), calls)
                break
            if trace.actions and not calls:
                break
            wasted += self._cost_of(trace)
            await asyncio.sleep(_FIRST_RETRY_SECONDS * 2 ** min(retry, 7))
            rewind()
            retry += 1
        if wasted:
            note_retry_cost(trace, wasted)
        return trace

    async def _attempt(self, case: Case, repeat: int, fixture: str | None, earlier: int) -> Trace:
        """Return one attempt's trace, rerun if its worker died or froze (an `Incident`).

        `earlier` is how many live calls the trial made before this attempt.
        """
        rewind = _mark_replay()
        result = await self._call(case, repeat, fixture, self._agent.run)
        if isinstance(result, Incident):
            calls = self._live_calls_of(case, repeat)[earlier:]
            if calls and not self._may_repeat_live():
                lost = not_repeated(result.cause, calls)
                return replace(lost, fixture=fixture, incident=replace(result, rerun=False))
            rewind()
            result = await self._call(case, repeat, fixture, partial(self._agent.rerun, result))
        assert isinstance(result, Trace)
        trace = finish_attempt(result, case, self._agent, live=self._live)
        if self.live_calls and trace.actions:
            self.live_calls.note_reported(case, repeat, trace.actions)
        return trace

    def _call(
        self, case: Case, repeat: int, fixture: str | None, ask: "Ask"
    ) -> Awaitable[Trace | Incident]:
        if may_attach((case.input, case.events)) and not self._agent.is_recording:
            return self._call_with_files(partial(self._perform, case, repeat, fixture), ask)
        return self._perform(case, repeat, fixture, ask)

    async def _call_with_files(
        self, perform: Callable[["Ask"], Awaitable[Trace | Incident]], ask: "Ask"
    ) -> Trace | Incident:
        from goldgate.run.attached_copies import call_with_copies

        try:
            if self._agent.reads_attached:
                return await perform(ask)
            return await call_with_copies(perform, ask, self._agent.surroundings.root)
        except AttachmentError as error:
            return Trace(error=str(error), failure="harness")

    def _perform(
        self, case: Case, repeat: int, fixture: str | None, ask: "Ask"
    ) -> Awaitable[Trace | Incident]:
        if self._runner is None:
            return ask(Call(case.id, repeat, case.input))
        if self.live_calls and self.live_calls.tools_of(case):
            ask = partial(
                _ask_with_live_calls_file, ask, str(self.live_calls.file_of(case, repeat))
            )
        return self._runner.perform(case, repeat, fixture, ask)

    def _cost_of(self, trace: Trace) -> float:
        own = self._agent.surroundings.models.priced(trace.usage).cost if trace.usage else None
        return sum(cost or 0 for cost in (own, *side_costs(trace)))

    def _may_repeat_live(self) -> bool:
        return self.live_calls is not None and self.live_calls.may_repeat

    def _live_calls_of(self, case: Case, repeat: int) -> list[str]:
        return self.live_calls.made(case, repeat) if self.live_calls else []


def _mark_replay() -> Callable[[], None]:
    """Return a function that takes the trial's replay back to now, for another attempt."""
    replayer = CURRENT.get()
    return partial(replayer.rewind, replayer.position) if replayer else lambda: None


def _ask_with_live_calls_file(ask: "Ask", file: str, call: Call) -> Awaitable[Trace | Incident]:
    """Ask the agent, with the file in which the gateway notes the trial's live calls."""
    assert call.scene, "a trial runner gives every call a scene"
    call.scene.live_calls = file
    return ask(call)
