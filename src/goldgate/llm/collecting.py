"""Models that note what a judge would ask, so that it can go out in a batch."""

from collections.abc import Mapping
from typing import NamedTuple

from goldgate.llm.cache import ReplyCache, cache_key
from goldgate.llm.faults import NoReply
from goldgate.llm.models import Accept, Models, free
from goldgate.records.models import ModelSettings, Price, Prompt, Reply


class Question(NamedTuple):
    settings: ModelSettings
    prompt: Prompt


class CollectingModels(Models):
    """Leaves the cache as it is. What is never cached, such as an agent's call, is sent."""

    def __init__(self, *, prices: Mapping[str, Price], cache: ReplyCache, timeout: float) -> None:
        super().__init__(prices=prices, cache=None, timeout=timeout)
        self._kept = cache
        self.missing: dict[str, Question] = {}
        self.deferred = False  # something is left for a regrade to ask, or to count

    async def ask(
        self,
        settings: ModelSettings,
        prompt: Prompt,
        *,
        cache: bool = False,
        accept: Accept | None = None,
    ) -> Reply:
        if not cache:
            return await super().ask(settings, prompt, accept=accept)
        key = cache_key(self.connection(settings).endpoint, settings, prompt)
        kept = self._kept.get(key)
        usable = kept is not None and not (accept and accept(kept))
        self.deferred |= not (usable and kept and kept.cached)
        if kept is None:
            self.missing[key] = Question(settings, prompt)
        elif usable:
            return free(kept, settings)
        raise NoReply("it waits for a batch; finish it with: goldgate regrade --batch")
