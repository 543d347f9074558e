"""The first step of a run: opens a suite's store and models, and later closes all that it used."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import msgspec

from goldgate.agents.base import Agent
from goldgate.graders.base import Earlier
from goldgate.graders.grading import Grading
from goldgate.llm.models import Models
from goldgate.records.errors import RunStopped
from goldgate.records.tools import ToolboxSettings
from goldgate.store.runs import Location, Store
from goldgate.suite.config import SuiteConfig

MakeModels = Callable[[SuiteConfig, Store], Models]


class OpenSuite(msgspec.Struct, frozen=True):
    """A suite that is in use. What is opened through it closes with it, newest first."""

    config: SuiteConfig
    store: Store
    models: Models
    cleanup: AsyncExitStack
    opened_at: float = msgspec.field(default_factory=time.perf_counter)

    def open_agent(
        self, concurrency: int | None = None, toolbox: ToolboxSettings | None = None
    ) -> Agent:
        """Return the suite's agent, not yet started."""
        self._redirect_clients()
        agent = self.config.agent(concurrency, toolbox, self.models)
        self.cleanup.callback(agent.runtime.close)
        self.cleanup.push_async_callback(agent.close)
        return agent

    def open_grading(
        self, earlier: Earlier | None = None, graders: Sequence[Any] | None = None
    ) -> Grading:
        """Return the suite's graders, or these in their place.

        `earlier` supplies another version's answers to the graders that compare with them.
        """
        self._redirect_clients()
        config = self.config if graders is None else self.config.with_settings(graders=graders)
        grading = config.grading(self.models, earlier)
        self.cleanup.callback(grading.close)
        return grading

    def raise_if_models_failed(self) -> None:
        """Raise `RunStopped` if no model can be asked any more, as with a bad key."""
        if self.models.fatal:
            raise RunStopped(self.models.fatal)

    def _redirect_clients(self) -> None:
        """Keep users' code in this process from the real services that have sandboxes."""
        if sandboxes := self.config.settings.sandboxes:
            from goldgate.tools.sandboxes.clients import redirect_clients

            self.cleanup.enter_context(redirect_clients(sandboxes))


@asynccontextmanager
async def open_suite(
    config: SuiteConfig,
    *,
    store: Location | Store = None,
    make_models: MakeModels = SuiteConfig.models,
) -> AsyncIterator[OpenSuite]:
    """Open the suite's store and models. By default, judges' replies are cached in the store."""
    async with AsyncExitStack() as cleanup:
        if not isinstance(store, Store):
            store = config.open_store(store)
        cleanup.callback(store.database.close)
        models = make_models(config, store)
        cleanup.push_async_callback(models.close)
        yield OpenSuite(config, store, models, cleanup)


def uncached_models(config: SuiteConfig, store: Store) -> Models:
    """Return models that neither read nor write the store's cache of replies."""
    return config.models()
