"""Gets one trial's trace from a live agent: on each fixture, with retries and reruns."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from goldgate.agents.base import Agent, Call
from goldgate.records.case import Case
from goldgate.records.trace import Incident, Trace
from goldgate.run.live_calls import LiveCalls, not_repeated, why_not_repeated
from goldgate.tracing.reported import normalize_trace

if TYPE_CHECKING:
    from goldgate.run.calls import Ask
    from goldgate.run.trial_runner import TrialRunner

_FIRST_RETRY_SECONDS = 0.25


def of_case(trace: Trace, case: Case) -> Trace:
    trace.case = case.id
    trace.tags = trace.tags or case.tags
    if trace.input is None:
        trace.input = case.input
    return trace


def side_costs(trace: Trace) -> list[float | None]:
    """What a live trial paid beside its agent's usage: for its user, and for earlier attempts."""
    notes = map(_notes(trace).get, ("user", "retried"))
    usages = [note.get("usage") for note in notes if isinstance(note, dict)]
    return [usage.get("cost") for usage in usages if usage]


def _notes(trace: Trace) -> dict[str, Any]:
    return trace.metadata if isinstance(trace.metadata, dict) else {}


class LocalExecutor:
    """Without a stage the agent is simply called, which is all that plain cases need."""

    def __init__(
        self,
        agent: Agent,
        stage: "TrialRunner | None" = None,
        retries: int = 0,
        *,
        live: bool = False,
    ) -> None:
        self._agent, self._stage, self._retries, self._live = agent, stage, retries, live
        self.warnings: list[str] = []  # all are known after `finish`
        self.on_stored: Callable[[Trace, Case], None] | None = None  # wants each stored trace
        self.live_calls: LiveCalls | None = None  # set where a tool may change the real world

    async def trace(self, case: Case, repeat: int, *, rerun: bool = False) -> Trace:
        """`rerun` says that the trial was asked for because of an earlier one's result."""
        refusal = self.live_calls and self.live_calls.refusal(case, repeat, rerun=rerun)
        return of_case(refusal or await self._trace(case, repeat), case)

    async def _trace(self, case: Case, repeat: int) -> Trace:
        if self._stage and isinstance(case.fixtures, dict):
            traces = [await self._settled(case, repeat, name) for name in case.fixtures]
            trace, *others = traces
            trace.others = others or None
            trace.incident = next((each.incident for each in traces if each.incident), None)
        else:
            trace = await self._settled(case, repeat, None)
        return trace

    async def finish(self) -> None:
        """After the last trial. Only now are all of the agent's `strays` known."""
        await self._agent.close()

    async def _settled(self, case: Case, repeat: int, fixture: str | None) -> Trace:
        retry, wasted = 0, 0.0
        may_repeat = self.live_calls is not None and self.live_calls.may_repeat
        while True:
            earlier = len(self._live_calls_of(case, repeat))
            result = await self._once(case, repeat, fixture, self._agent.run)
            if isinstance(result, Incident):
                if (calls := self._live_calls_of(case, repeat)[earlier:]) and not may_repeat:
                    lost = not_repeated(result.cause, calls)
                    return replace(lost, fixture=fixture, incident=replace(result, rerun=False))
                result = await self._once(case, repeat, fixture, partial(self._agent.rerun, result))
            assert isinstance(result, Trace)
            # We wrote a conversation's messages, so their having no tool call proves nothing.
            ours = case.is_conversation and not self._agent.is_recording
            trace = result if ours else normalize_trace(result, live=self._live)
            if self.live_calls and trace.actions:
                self.live_calls.note_reported(case, repeat, trace.actions)
            # Trying again after an action would repeat it, and after an incident would hide it.
            final = trace.failure != "unavailable" or trace.incident is not None
            if not final:
                calls = self._live_calls_of(case, repeat)[earlier:]
                final = not may_repeat if calls else bool(trace.actions)
                if calls and final and retry < self._retries:
                    trace.error = why_not_repeated(str(trace.error), calls)
            if final or retry == self._retries:
                if wasted:  # apart from the agent's usage, which an outage must not count against
                    trace.metadata = _notes(trace) | {"retried": {"usage": {"cost": wasted}}}
                return trace
            if trace.usage:
                wasted += self._agent.surroundings.models.priced(trace.usage).cost or 0
            wasted += sum(cost or 0 for cost in side_costs(trace))
            await asyncio.sleep(_FIRST_RETRY_SECONDS * 2 ** min(retry, 7))
            retry += 1

    def _live_calls_of(self, case: Case, repeat: int) -> list[str]:
        return self.live_calls.made(case, repeat) if self.live_calls else []

    def _once(
        self, case: Case, repeat: int, fixture: str | None, ask: "Ask"
    ) -> Awaitable[Trace | Incident]:
        if self._stage:
            if self.live_calls and self.live_calls.tools_of(case):
                ask = partial(_ask_noting, ask, str(self.live_calls.file_of(case, repeat)))
            return self._stage.perform(case, repeat, fixture, ask)
        return ask(Call(case.id, repeat, case.input))


def _ask_noting(ask: "Ask", file: str, call: Call) -> Awaitable[Trace | Incident]:
    assert call.scene, "a stage gives every call a scene"
    call.scene.live_calls = file
    return ask(call)
