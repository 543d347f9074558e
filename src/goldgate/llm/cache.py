"""What the clients need of a store of replies."""

import hashlib
from typing import Protocol

from goldgate.core.values import encode
from goldgate.llm.endpoint import Endpoint
from goldgate.records.models import ModelSettings, Prompt, Reply


class ReplyCache(Protocol):
    def get(self, key: str) -> Reply | None:
        """`cached` is false only for a batch's reply whose cost no run has counted yet."""

    def put(self, key: str, reply: Reply) -> None:
        """Keeps a reply whose cost has been counted."""

    def drop(self, key: str) -> None: ...


def cache_key(endpoint: Endpoint, settings: ModelSettings, prompt: Prompt) -> str:
    """Covers all that decides the reply, down to the order of a schema's keys."""
    model = (endpoint.vendor, endpoint.name, endpoint.url)
    request = (model, settings.temperature, settings.max_tokens, prompt)
    return hashlib.sha256(encode(request)).hexdigest()
