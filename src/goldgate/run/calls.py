"""The calls of the agent that make up one trial, and how they add up to one trace."""

from collections.abc import Awaitable, Callable

import msgspec

from goldgate.agents.base import Call
from goldgate.records.case import Case, compute_clock_times, deep_merge
from goldgate.records.tools import Scene
from goldgate.records.trace import Incident, Trace
from goldgate.run.finished_trace import add_call
from goldgate.tools.sandboxes.pool import Lease
from goldgate.tracing.reported import normalize_trace

Ask = Callable[[Call], Awaitable[Trace | Incident]]


async def deliver(
    case: Case, repeat: int, scene: Scene, lease: Lease | None, ask: Ask, whole: Trace
) -> Incident | None:
    """Call the agent once, or once for each event, and add what it did to `whole`."""
    times = compute_clock_times(case)
    for number, event in enumerate(case.events or [None], start=1):
        given = case.input
        if event:
            scene.event, scene.now = event.id or f"event-{number}", times[number]
            given = {"id": scene.event, "type": event.type, "at": scene.now, "data": event.data}
            if event.fixture:
                scene.fixture = deep_merge(scene.fixture, event.fixture)
                if lease:
                    await lease.load(event.fixture)
            whole.input = [*(whole.input or ()), given]
        part = await ask(Call(case.id, repeat, given, msgspec.structs.replace(scene)))
        if isinstance(part, Incident):
            return part
        carry_over(normalize_trace(part, live=True), whole, scene, first=number == 1)
        if part.failure:
            break
    return None


def carry_over(part: Trace, whole: Trace, scene: Scene, *, first: bool) -> None:
    """Add one call to the trial's trace, and leave the scene as the next call will find it."""
    add_call(whole, part, first=first)
    scene.fixture = part.state.after if part.state else scene.fixture
    scene.memory = scene.memory if part.memory is None else part.memory
    scene.earlier, scene.audit = whole.actions or [], whole.audit or []
