import asyncio

import pytest

from goldgate.llm import connection
from goldgate.llm.models import Models
from goldgate.records.models import ModelFailed, ModelSettings, Prompt
from goldgate.store.replies import Replies
from goldgate.store.runs import Store


class Client:
    """Models on an event loop that lasts for the test."""

    def __init__(self, vendor, runner, root):
        self.vendor, self.run = vendor, runner.run
        self.model = "openai/gpt-4o"
        self.replies = Replies(Store(None, root))
        self.models = Models(prices={}, cache=self.replies, timeout=30)

    def settings(self, **keys):
        return ModelSettings(**{"model": self.model, "base_url": self.vendor.url} | keys)

    def asking(self, prompt="Hi", *, cache=False, accept=None, **keys):
        if isinstance(prompt, str):
            prompt = Prompt([{"role": "user", "content": prompt}])
        return self.models.ask(self.settings(**keys), prompt, cache=cache, accept=accept)

    def ask(self, *args, **keys):
        return self.run(self.asking(*args, **keys))

    def failure(self, *args, **keys):
        with pytest.raises(ModelFailed) as caught:
            self.ask(*args, **keys)
        return caught.value

    def ask_all(self, prompts, lanes=None, **keys):
        async def together():
            places = asyncio.Semaphore(lanes or len(prompts))

            async def one(prompt):
                async with places:
                    return await self.asking(prompt, **keys)

            return await asyncio.gather(*map(one, prompts), return_exceptions=True)

        return self.run(together())


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0.0005)


@pytest.fixture
def client(vendor, tmp_path):
    with asyncio.Runner() as runner:
        client = Client(vendor, runner, tmp_path)
        yield client
        runner.run(client.models.close())


@pytest.fixture(params=["openai/gpt-4o", "anthropic/claude-sonnet-4-5"])
def either(client, request):
    client.model = request.param
    return client
