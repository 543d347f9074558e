"""Puts on one trial: sets up its world, delivers its input or events, and reads what is left."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec

from goldgate.agents.base import Call
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.code import last_line_of
from goldgate.records.errors import describe
from goldgate.records.events import merged, times_of
from goldgate.records.reported import add_usage, complete
from goldgate.records.text import shorten
from goldgate.records.threads import Threads
from goldgate.records.tools import Scene
from goldgate.records.trace import Incident, State, Trace
from goldgate.records.values import same, to_json
from goldgate.tools.audit_log import without_secrets
from goldgate.tools.sandboxes.base import SandboxError
from goldgate.tools.sandboxes.pool import Lease, Sandboxes

Ask = Callable[[Call], Awaitable[Trace | Incident]]


class _NoReference(Exception):
    pass


class Stage:
    def __init__(
        self, sandboxes: Sandboxes | None, grading: Grading, *, root: Path, timeout: float
    ) -> None:
        self._sandboxes, self._grading = sandboxes, grading
        self._root, self._timeout = root, timeout
        self._threads = Threads()

    def close(self) -> None:
        self._threads.close()

    async def perform(
        self, case: Case, repeat: int, name: str | None, ask: Ask
    ) -> Trace | Incident:
        """Every call starts from a fresh world, so a rerun never meets its own earlier effects."""
        trace = Trace(fixture=name)
        fixture = case.fixtures[name] if name and isinstance(case.fixtures, dict) else case.fixture
        try:
            async with AsyncExitStack() as held:
                scene = Scene(to_json(fixture), case.tools or {}, now=times_of(case)[0])
                scene.case, scene.fixture_name = case.id, name
                lease = await self._sandboxes.lease(fixture) if self._sandboxes else None
                if lease:
                    held.push_async_callback(lease.release)
                    scene.sandboxes, scene.environment = lease.addresses, lease.environment
                read = partial(_state, scene, lease) if self._grading.reads_state(case) else None
                references = await self._reference(case, scene)
                before = await read() if read else None
                if incident := await _deliver(case, repeat, scene, lease, ask, trace):
                    return incident
                if lease:
                    await lease.check()
                trace.state = State(before, await read()) if read else None
                if references and trace.failure is None:
                    (after,) = await self._reference(case, scene)
                    trace.references = references + [after] * (not same(references[0], after))
        except (SandboxError, _NoReference) as error:
            # Whatever the agent made of a broken world says nothing about the agent.
            trace.failure, trace.error = "harness", shorten(str(error), 2000)
        if trace.audit:  # this process knows secrets that a worker does not
            trace.audit = without_secrets(trace.audit)
        return trace

    async def _reference(self, case: Case, scene: Scene) -> list[Any]:
        if case.reference is None:
            return []
        function = self._grading.references.function(case.reference)
        context = SimpleNamespace(
            input=to_json(case.input),
            fixture=to_json(scene.fixture),
            sandboxes=to_json(scene.sandboxes),
            now=scene.time(),
        )
        name = f"the reference function {getattr(function, '__name__', '')}"
        try:
            async with asyncio.timeout(self._timeout) as limit:
                arguments = [context] if inspect.signature(function).parameters else []
                value = await self._threads.call(function, *arguments)
                value = to_json(await value if inspect.isawaitable(value) else value)
        except (Exception, SystemExit) as error:
            if limit.expired():
                raise _NoReference(f"{name} timed out after {self._timeout:g} s") from None
            where = last_line_of(error, self._root)
            raise _NoReference(f"{name} raised {describe(error)}{where}") from None
        if value is None:
            raise _NoReference(f"{name} returned nothing")
        return [value]


async def _state(scene: Scene, lease: Lease | None) -> Any:
    fixture = to_json(scene.fixture)
    if lease is None:
        return fixture
    return (fixture if isinstance(fixture, dict) else {}) | await lease.state()


async def _deliver(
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
        _join(whole, complete(part))
        scene.fixture = part.state.after if part.state else scene.fixture
        scene.memory = scene.memory if part.memory is None else part.memory
        scene.earlier, scene.audit = whole.actions or [], whole.audit or []
        if part.failure:
            break
    return None


def _join(whole: Trace, part: Trace) -> None:
    for name in ("messages", "actions", "violations", "gaps"):
        if (more := getattr(part, name)) is not None:
            setattr(whole, name, (getattr(whole, name) or []) + more)
    if part.usage:
        whole.usage = add_usage(whole.usage, part.usage)
    if part.seconds is not None:
        whole.seconds = round((whole.seconds or 0) + part.seconds, 6)
    whole.output, whole.error, whole.failure = part.output, part.error, part.failure
    whole.escalated |= part.escalated
    for name in ("escalation_reason", "audit", "incident", "label", "metadata"):
        if (value := getattr(part, name)) is not None:
            setattr(whole, name, value)
