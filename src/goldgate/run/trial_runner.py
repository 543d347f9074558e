"""One trial: sets up its fixture and sandboxes, delivers its input, and reads the final state."""

import asyncio
import inspect
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Protocol

from goldgate.core.text import shorten
from goldgate.core.threads import Threads
from goldgate.core.user_code import locate_exception
from goldgate.core.values import json_equal, to_json
from goldgate.graders.bound import References
from goldgate.records.case import ADVERSARIAL, Case, compute_clock_times
from goldgate.records.errors import describe
from goldgate.records.models import ModelSettings
from goldgate.records.tools import Scene
from goldgate.records.trace import Incident, State, Trace
from goldgate.run.delivery import Ask, SimulatedUser, converse, deliver
from goldgate.run.finished_trace import mask_audit
from goldgate.tools.sandboxes.base import SandboxError
from goldgate.tools.sandboxes.pool import Lease, Sandboxes
from goldgate.tools.sandboxes.redirect import inside, open_trial, trial_of

if TYPE_CHECKING:
    from goldgate.llm.models import Models


class GradingNeeds(Protocol):
    """Says what must be recorded during a trial, for it to be graded afterwards."""

    references: References

    def reads_state(self, case: Case) -> bool: ...


class _NoReference(Exception):
    """A case's reference function gave no right answer."""


class TrialRunner:
    """Runs trials that need a scene: a fixture, tools, a clock, events or a conversation."""

    def __init__(
        self,
        sandboxes: Sandboxes | None,
        grading: GradingNeeds,
        *,
        root: Path,
        timeout: float,
        user: ModelSettings | None = None,
        models: "Models | None" = None,
    ) -> None:
        self._user, self._models = user, models
        self._sandboxes, self._grading = sandboxes, grading
        self._root, self._timeout = root, timeout
        self._threads = Threads()

    def close(self) -> None:
        self._threads.close()

    async def perform(
        self, case: Case, repeat: int, name: str | None, ask: Ask
    ) -> Trace | Incident:
        """Return the trace of one attempt on the fixture with that name.

        Every attempt starts afresh, so a rerun never meets its own earlier effects.
        """
        trace = Trace(fixture=name)
        fixture = case.fixtures[name] if name and isinstance(case.fixtures, dict) else case.fixture
        try:
            async with AsyncExitStack() as cleanup:
                scene = Scene(to_json(fixture), case.tools or {}, now=compute_clock_times(case)[0])
                scene.case, scene.fixture_name = case.id, name
                scene.hostile, scene.timeout = ADVERSARIAL in case.tags, case.timeout
                lease, gaps = None, list[str]()
                if self._sandboxes:
                    lease = await self._sandboxes.lease(fixture)
                    cleanup.push_async_callback(lease.release)
                    scene.sandboxes, scene.environment = lease.addresses, lease.environment
                    scene.confinement = lease.confinement
                    gaps = cleanup.enter_context(open_trial(scene))
                if incident := await self._observe(case, repeat, scene, lease, gaps, ask, trace):
                    return incident
        except (SandboxError, _NoReference) as error:
            # Whatever the agent made of a broken sandbox says nothing about the agent.
            trace.failure, trace.error = "harness", shorten(str(error), 2000)
        mask_audit(trace)
        return trace

    async def _observe(
        self,
        case: Case,
        repeat: int,
        scene: Scene,
        lease: Lease | None,
        gaps: list[str],
        ask: Ask,
        trace: Trace,
    ) -> Incident | None:
        """Call the agent, and add to `trace` the state and the right answer before and after."""
        reads_state = self._grading.reads_state(case)
        expected = await self.compute_expected(case, scene) if case.reference is not None else None
        before: Any = await _read_state(scene, lease) if reads_state else None
        if case.is_conversation:
            incident = await converse(case, repeat, scene, self._make_user(case), ask, trace)
        else:
            incident = await deliver(case, repeat, scene, lease, ask, trace)
        if incident:
            return incident
        started, trace.state = trace.state, None
        if started and reads_state:
            before = started.before | {name: before[name] for name in scene.sandboxes}
        if lease:
            await lease.check()
            trace.changes = await lease.changes()
            trace.gaps = [*(trace.gaps or ()), *gaps] or None
        if reads_state:
            trace.state = State(before, await _read_state(scene, lease))
        if case.reference is not None and trace.failure is None:
            expected_after = await self.compute_expected(case, scene)
            trace.references = [expected]
            if not json_equal(expected, expected_after):  # it moved during the trial: accept both
                trace.references.append(expected_after)
        return None

    def _make_user(self, case: Case) -> SimulatedUser | None:
        if case.user is None:
            return None
        assert self._user and self._models, "such a case is refused before the run"
        return SimulatedUser(case.user, self._user, self._models, self._timeout)

    async def compute_expected(self, case: Case, scene: Scene) -> Any:
        """Return what the case's reference function gives in the scene as it is now."""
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
                with inside(trial_of(scene)):
                    value = await self._threads.call(function, *arguments)
                    value = to_json(await value if inspect.isawaitable(value) else value)
        except (Exception, SystemExit) as error:
            if limit.expired():
                raise _NoReference(f"{name} timed out after {self._timeout:g} s") from None
            where = locate_exception(error, self._root)
            raise _NoReference(f"{name} raised {describe(error)}{where}") from None
        if value is None:
            raise _NoReference(f"{name} returned nothing")
        return value


async def _read_state(scene: Scene, lease: Lease | None) -> Any:
    fixture = to_json(scene.fixture)
    if lease is None:
        return fixture
    return (fixture if isinstance(fixture, dict) else {}) | await lease.state()
