"""Starts and stops what a live run's trials take place in: sandboxes, tools and cassettes."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from goldgate.agents.base import Agent
from goldgate.agents.equipment import checked_proxy
from goldgate.core.own_secrets import hide_own_variables
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.events import check_conversation
from goldgate.records.tools import ToolboxSettings
from goldgate.records.trace import Trace
from goldgate.run.choice import cluster_named
from goldgate.run.executor import LocalExecutor
from goldgate.suite.config import SuiteConfig

if TYPE_CHECKING:
    from goldgate.run.inputs import Inputs
    from goldgate.run.trial_runner import GradingNeeds
    from goldgate.store.runs import Location

OnTrace = Callable[[Trace, Case], None]


def redirecting(config: SuiteConfig) -> AbstractContextManager[None]:
    """Keeps users' code in this process from the real services that the suite has sandboxes for."""
    if not config.settings.sandboxes:
        return nullcontext()
    from goldgate.tools.sandboxes.clients import redirect_clients

    return redirect_clients(config.settings.sandboxes)


def _text_options(sandboxes: dict[str, Any]) -> dict[str, dict[str, str]]:
    return {
        name: {key: str(value) for key, value in (spec or {}).items() if isinstance(value, str)}
        for name, spec in sandboxes.items()
    }


class Environment:
    """Made before the agent, which is told what its tools run against."""

    def __init__(
        self,
        config: SuiteConfig,
        *,
        concurrency: int,
        read_only: bool,
        record: bool,
        engine: str | None = None,
        store: "Location" = None,
    ) -> None:
        self._config, self._store = config, store
        self._cluster = cluster_named(engine)
        settings = config.settings
        self._sandboxes = None
        if settings.sandboxes:
            from goldgate.tools.sandboxes.pool import Sandboxes

            with config.locate_errors():
                self._sandboxes = Sandboxes(
                    settings.sandboxes,
                    root=config.root,
                    concurrency=concurrency,
                    timeout=settings.timeout,
                )
        with config.locate_errors("proxy"):
            proxy = checked_proxy(settings.proxy)
        self.toolbox = ToolboxSettings(
            settings.tools,
            settings.approval,
            read_only=read_only or settings.read_only,
            recording=record,
            proxy=proxy,
            prices=settings.prices,
            sandboxes=_text_options(settings.sandboxes),
            sandbox_levels=dict(self._sandboxes.levels) if self._sandboxes else {},
        )
        self.on_trace: OnTrace | None = None
        self.warnings: list[str] = []

    def check(self, agent: Agent) -> None:
        """Loads the tools here too, where an error can be given its place in the suite."""
        self._check_conversations(agent)
        loaded = self._config.cases()
        own = [(index, case.tools) for index, case in enumerate(loaded.cases) if case.tools]
        if self.toolbox == ToolboxSettings() and not own:
            return
        with self._config.locate_errors():
            toolbox = agent.toolbox
            for index, tools in own:
                try:
                    toolbox.check(tools)
                except BadInput as error:
                    raise loaded.locate_errors(index, error) from None

    def _check_conversations(self, agent: Agent) -> None:
        loaded, user = self._config.cases(), self._config.settings.user
        with self._config.locate_errors():
            for index, case in enumerate(loaded.cases):
                try:
                    if case.is_conversation:
                        check_conversation(case, has_user_model=user is not None)
                except BadInput as error:
                    raise loaded.locate_errors(index, error) from None
        if user and any(case.user for case in loaded.cases):
            with self._config.locate_errors("user"):
                agent.surroundings.models.check(user)

    @property
    def takes_turns(self) -> bool:
        """Whether trials wait for each other at a sandbox. Known once that has started."""
        return bool(self._sandboxes and self._sandboxes.takes_turns)

    @asynccontextmanager
    async def attempts(
        self, agent: Agent, inputs: "Inputs", *, staged: bool = False
    ) -> AsyncIterator[LocalExecutor]:
        """On the engine that was asked for. `staged` allows for cases beyond the inputs."""
        config = self._config
        staged |= bool(self._sandboxes or config.settings.tools)
        staged = staged or any(case.is_staged for case in inputs.cases)
        async with AsyncExitStack() as held:
            held.enter_context(hide_own_variables())
            if self._cluster:
                from goldgate.cluster.executor import DaskExecutor

                remote = DaskExecutor(agent, config, inputs.grading, self.warnings)
                running = remote.running(self._cluster, staged=staged, store=self._store)
            else:
                running = self.here(agent, inputs.grading, staged=staged)
            attempts = await held.enter_async_context(running)
            if self.toolbox.recording:
                from goldgate.run.cassette_recorder import CassetteRecorder

                with config.locate_errors():
                    recorder = CassetteRecorder(self.toolbox, config.root)
                held.callback(recorder.save)
                self.on_trace = recorder.add
            yield attempts

    @asynccontextmanager
    async def here(
        self, agent: Agent, grading: "GradingNeeds", *, staged: bool
    ) -> AsyncIterator[LocalExecutor]:
        """In this process, which may be a cluster's."""
        config, settings = self._config, self._config.settings
        async with AsyncExitStack() as held:
            held.enter_context(hide_own_variables())
            stage = None
            if self._sandboxes:
                held.push_async_callback(self._sandboxes.close)
                with config.locate_errors():
                    await self._sandboxes.start()
            if staged:
                from goldgate.run.trial_runner import TrialRunner

                stage = TrialRunner(
                    self._sandboxes,
                    grading,
                    root=config.root,
                    timeout=settings.timeout,
                    user=settings.user,
                    models=agent.surroundings.models,
                )
                held.callback(stage.close)
            yield LocalExecutor(
                agent, stage, 0 if settings.isolate else settings.retries, live=True
            )
