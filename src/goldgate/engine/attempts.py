"""Gets one trial's trace from a live agent: on each fixture, with retries and reruns."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING, Any

from goldgate.agents.base import Agent, Call
from goldgate.records.case import Case
from goldgate.records.reported import complete
from goldgate.records.trace import Incident, Trace

if TYPE_CHECKING:
    from goldgate.engine.calls import Ask
    from goldgate.engine.stage import Stage

_FIRST_RETRY_SECONDS = 0.25


def needs_a_stage(case: Case) -> bool:
    return bool(
        case.fixture is not None
        or case.fixtures
        or case.tools
        or case.events
        or case.is_conversation
        or case.clock
        or case.reference
    )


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


class Attempts:
    """Without a stage the agent is simply called, which is all that plain cases need."""

    def __init__(
        self, agent: Agent, stage: "Stage | None" = None, retries: int = 0, *, live: bool = False
    ) -> None:
        self._agent, self._stage, self._retries, self._live = agent, stage, retries, live

    async def trace(self, case: Case, repeat: int) -> Trace:
        if self._stage and isinstance(case.fixtures, dict):
            traces = [await self._settled(case, repeat, name) for name in case.fixtures]
            trace, *others = traces
            trace.others = others or None
            trace.incident = next((each.incident for each in traces if each.incident), None)
        else:
            trace = await self._settled(case, repeat, None)
        return of_case(trace, case)

    async def finish(self) -> None:
        """After the last trial. Only now are all of the agent's `strays` known."""
        await self._agent.close()

    async def _settled(self, case: Case, repeat: int, fixture: str | None) -> Trace:
        retry, wasted = 0, 0.0
        while True:
            result = await self._once(case, repeat, fixture, self._agent.run)
            if isinstance(result, Incident):
                result = await self._once(case, repeat, fixture, partial(self._agent.rerun, result))
            assert isinstance(result, Trace)
            # We wrote a conversation's messages, so their having no tool call proves nothing.
            ours = case.is_conversation and self._live
            trace = result if ours else complete(result, live=self._live)
            # Trying again after an action would repeat it, and after an incident would hide it.
            final = trace.failure != "unavailable" or trace.actions or trace.incident
            if final or retry == self._retries:
                if wasted:  # apart from the agent's usage, which an outage must not count against
                    trace.metadata = _notes(trace) | {"retried": {"usage": {"cost": wasted}}}
                return trace
            if trace.usage:
                wasted += self._agent.surroundings.models.priced(trace.usage).cost or 0
            wasted += sum(cost or 0 for cost in side_costs(trace))
            await asyncio.sleep(_FIRST_RETRY_SECONDS * 2 ** min(retry, 7))
            retry += 1

    def _once(
        self, case: Case, repeat: int, fixture: str | None, ask: "Ask"
    ) -> Awaitable[Trace | Incident]:
        if self._stage:
            return self._stage.perform(case, repeat, fixture, ask)
        return ask(Call(case.id, repeat, case.input))
