"""The calls of the agent that make up one trial, and how they add up to one trace."""

from collections.abc import Awaitable, Callable

import msgspec

from goldgate.agents.base import Call
from goldgate.records.case import Case
from goldgate.records.events import merged, times_of
from goldgate.records.tools import Scene
from goldgate.records.trace import Incident, Trace, Usage
from goldgate.tools.sandboxes.pool import Lease
from goldgate.tracing.reported import normalize_trace

Ask = Callable[[Call], Awaitable[Trace | Incident]]


async def deliver(
    case: Case, repeat: int, scene: Scene, lease: Lease | None, ask: Ask, whole: Trace
) -> Incident | None:
    """Calls the agent once, or once for each event, and adds what it did to `whole`."""
    times = times_of(case)
    for number, event in enumerate(case.events or [None], start=1):
        given = case.input
        if event:
            scene.event, scene.now = event.id or f"event-{number}", times[number]
            given = {"id": scene.event, "type": event.type, "at": scene.now, "data": event.data}
            if event.fixture:
                scene.fixture = merged(scene.fixture, event.fixture)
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
    """Adds one call to the trial's trace, and leaves the scene as the next call will find it."""
    for name in ("messages", "actions", "violations", "gaps"):
        if (more := getattr(part, name)) is not None:
            setattr(whole, name, (getattr(whole, name) or []) + more)
    whole.silent = whole.actions is None and part.silent and (first or whole.silent)
    # A silent call makes the total unknown. A crash keeps what was reported, as in a single call.
    if first:
        whole.usage = part.usage
    elif part.usage or (whole.usage and not part.failure):
        whole.usage = Usage.total([whole.usage or Usage(), part.usage or Usage()])
    if part.seconds is not None:
        whole.seconds = round((whole.seconds or 0) + part.seconds, 6)
    whole.output, whole.error, whole.failure = part.output, part.error, part.failure
    whole.escalated |= part.escalated
    for name in ("escalation_reason", "audit", "incident", "label", "metadata", "withheld"):
        if (value := getattr(part, name)) is not None:
            setattr(whole, name, value)
    scene.fixture = part.state.after if part.state else scene.fixture
    scene.memory = scene.memory if part.memory is None else part.memory
    scene.earlier, scene.audit = whole.actions or [], whole.audit or []
