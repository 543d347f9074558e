"""Each vendor's batch API: submit requests, ask whether they are done, read the replies."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol
from urllib.parse import quote

from goldgate.core.values import encode
from goldgate.llm.faults import Fault
from goldgate.llm.sdk import Sdk, decoded
from goldgate.llm.wire import Json

_TRANSFER_SECONDS = 3600  # a batch may be hundreds of megabytes


class BatchApi(Protocol):
    most_requests: int
    most_bytes: int

    def line(self, key: str, request: Json) -> bytes: ...

    async def submit(self, lines: list[bytes]) -> str: ...

    async def replies(self, batch: str) -> dict[str, Any] | None:
        """The body of each request that succeeded, by key. None until the batch has ended."""


class OpenAiBatches:
    most_requests = 50_000
    most_bytes = 199_000_000
    _URL = "/v1/chat/completions"

    def __init__(self, sdk: Sdk) -> None:
        self._sdk, self._client = sdk, sdk.client

    def line(self, key: str, request: Json) -> bytes:
        return encode({"custom_id": key, "method": "POST", "url": self._URL, "body": request})

    async def submit(self, lines: list[bytes]) -> str:
        content = ("goldgate.jsonl", b"\n".join(lines) + b"\n")
        upload = self._client.files.create(file=content, purpose="batch")
        file = _field(await self._sdk.call(upload, _TRANSFER_SECONDS), "id")
        create = self._client.batches.create(
            input_file_id=file, endpoint=self._URL, completion_window="24h"
        )
        return _field(await self._sdk.call(create), "id")

    async def replies(self, batch: str) -> dict[str, Any] | None:
        found = await self._sdk.call(self._client.batches.retrieve(batch))
        if _field(found, "status") not in ("completed", "failed", "expired", "cancelled"):
            return None
        bodies = {}
        # Even a batch that expired has replies, which were paid for.
        for file in filter(None, (found.output_file_id, found.error_file_id)):
            lines = await _download(self._sdk, f"/files/{quote(file, safe='')}/content")
            for key, response in _entries(lines, "response"):
                if response.get("status_code") == 200:
                    bodies[key] = response.get("body")
        return bodies


class AnthropicBatches:
    most_requests = 100_000
    most_bytes = 255_000_000
    _PATH = "/v1/messages/batches"

    def __init__(self, sdk: Sdk) -> None:
        self._sdk, self._client = sdk, sdk.client

    def line(self, key: str, request: Json) -> bytes:
        return encode({"custom_id": key, "params": request})

    async def submit(self, lines: list[bytes]) -> str:
        body = b'{"requests":[' + b",".join(lines) + b"]}"
        return _field(await self._sdk.post_bytes(self._PATH, body, _TRANSFER_SECONDS), "id")

    async def replies(self, batch: str) -> dict[str, Any] | None:
        found = await self._sdk.call(self._client.messages.batches.retrieve(batch))
        if _field(found, "processing_status") != "ended":
            return None
        # Not from its results_url: the key goes to no address but the suite's.
        lines = await _download(self._sdk, f"{self._PATH}/{quote(batch, safe='')}/results")
        return {
            key: result.get("message")
            for key, result in _entries(lines, "result")
            if result.get("type") == "succeeded"
        }


APIS: Mapping[str, type[OpenAiBatches | AnthropicBatches]] = {
    "openai": OpenAiBatches,
    "anthropic": AnthropicBatches,
}


async def _download(sdk: Sdk, path: str) -> list[bytes]:
    content: bytes = await sdk.call(sdk.client.get(path, cast_to=bytes), _TRANSFER_SECONDS)
    return content.splitlines()


def _entries(lines: list[bytes], name: str) -> Iterator[tuple[str, Json]]:
    for line in lines:
        try:
            entry = decoded(line)
        except Fault:  # its request is asked again, like one that failed
            continue
        if isinstance(entry, dict) and isinstance(entry.get(name), dict):
            yield str(entry.get("custom_id")), entry[name]


def _field(found: Any, name: str) -> str:
    value = found.get(name) if isinstance(found, dict) else getattr(found, name, None)
    if not isinstance(value, str):
        raise Fault("passing", f"the reply has no {name}")
    return value
