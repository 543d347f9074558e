"""Starts and stops what a live run's trials take place in: sandboxes, tools and cassettes."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from goldgate.agents.base import Agent
from goldgate.agents.equipment import checked_proxy
from goldgate.api.inputs import Inputs
from goldgate.api.source import Source
from goldgate.engine.attempts import Attempts, needs_a_stage
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.events import check_conversation
from goldgate.records.tools import ToolboxSettings
from goldgate.records.trace import Trace

OnTrace = Callable[[Trace, Case], None]


class World:
    """Made before the agent, which is told what its tools run against."""

    def __init__(
        self,
        source: Source,
        *,
        concurrency: int,
        read_only: bool,
        record: bool,
        engine: str | None = None,
    ) -> None:
        self._source = source
        settings = source.settings
        self._sandboxes = None
        if settings.sandboxes:
            from goldgate.tools.sandboxes.pool import Sandboxes

            with source.blame():
                self._sandboxes = Sandboxes(
                    settings.sandboxes,
                    root=source.root,
                    concurrency=concurrency,
                    timeout=settings.timeout,
                )
        with source.blame("proxy"):
            proxy = checked_proxy(settings.proxy)
        self.toolbox = ToolboxSettings(
            settings.tools,
            settings.approval,
            read_only=read_only or settings.read_only,
            recording=record,
            proxy=proxy,
            prices=settings.prices if proxy else {},
            sandbox_levels=dict(self._sandboxes.levels) if self._sandboxes else {},
        )
        self.on_trace: OnTrace | None = None

    def check(self, agent: Agent) -> None:
        """Loads the tools here too, where an error can be given its place in the suite."""
        self._check_conversations(agent)
        loaded = self._source.cases()
        own = [(index, case.tools) for index, case in enumerate(loaded.cases) if case.tools]
        if self.toolbox == ToolboxSettings() and not own:
            return
        with self._source.blame():
            toolbox = agent.toolbox
            for index, tools in own:
                try:
                    toolbox.check(tools)
                except BadInput as error:
                    raise loaded.blame(index, error) from None

    def _check_conversations(self, agent: Agent) -> None:
        loaded, user = self._source.cases(), self._source.settings.user
        with self._source.blame():
            for index, case in enumerate(loaded.cases):
                try:
                    if case.is_conversation:
                        check_conversation(case, has_user_model=user is not None)
                except BadInput as error:
                    raise loaded.blame(index, error) from None
        if user and any(case.user for case in loaded.cases):
            with self._source.blame("user"):
                agent.surroundings.models.check(user)

    @asynccontextmanager
    async def attempts(self, agent: Agent, inputs: Inputs) -> AsyncIterator[Attempts]:
        source, settings = self._source, self._source.settings
        async with AsyncExitStack() as held:
            stage = None
            if self._sandboxes:
                held.push_async_callback(self._sandboxes.close)
                with source.blame():
                    await self._sandboxes.start()
            if self._sandboxes or settings.tools or any(map(needs_a_stage, inputs.cases)):
                from goldgate.engine.stage import Stage

                stage = Stage(
                    self._sandboxes,
                    inputs.grading,
                    root=source.root,
                    timeout=settings.timeout,
                    user=settings.user,
                    models=agent.surroundings.models,
                )
                held.callback(stage.close)
            if self.toolbox.recording:
                from goldgate.tools.cassette import Recorder

                with source.blame():
                    recorder = Recorder(self.toolbox, source.root)
                held.callback(recorder.save)
                self.on_trace = recorder.add
            yield Attempts(agent, stage, 0 if settings.isolate else settings.retries)
