"""Gets replies through the vendors' batch APIs, in a way that a crash does not pay for twice."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

from goldgate.core.text import pluralize, printable
from goldgate.core.values import fingerprint
from goldgate.llm.batch_apis import APIS, BatchApi
from goldgate.llm.collecting import Question
from goldgate.llm.connection import Connection
from goldgate.llm.faults import Fault, NoReply, Refused
from goldgate.llm.models import Models
from goldgate.records.errors import RunStopped
from goldgate.records.models import ModelFailed, Prompt, Reply

FIRST_POLL = 0.25
LONGEST_POLL = 60
OUTAGE_SECONDS = 600  # how long polling goes on while the server does not answer


class BatchStore(Protocol):
    """The batches that are out, by their endpoint."""

    def batches(self, endpoint: str) -> dict[str, list[str]]: ...

    def open_batch(self, endpoint: str, batch: str, keys: Sequence[str]) -> None: ...

    def close_batch(self, endpoint: str, batch: str, replies: Mapping[str, Reply]) -> None: ...


async def fill_cache(
    questions: Mapping[str, Question],
    models: Models,
    store: BatchStore,
    note: Callable[[str], None],
) -> None:
    """Returns when every question's batch has ended. One that failed there stays a cache miss."""
    by_model: dict[Connection, dict[str, Question]] = {}
    for key, question in questions.items():
        by_model.setdefault(models.connection(question.settings), {})[key] = question
    queues = [_Queue(connection, asked, store, note) for connection, asked in by_model.items()]
    try:
        for queue in queues:
            await queue.submit()
        for queue in queues:
            await queue.wait()
    except ModelFailed as failure:
        raise RunStopped(
            f"{failure}\nThe answers and any submitted batch are safe in the store. Go on with "
            "`goldgate regrade --batch`, or, if the server takes no batches, `goldgate regrade`."
        ) from None


class _Queue:
    """One model's batches."""

    def __init__(
        self,
        connection: Connection,
        questions: dict[str, Question],
        store: BatchStore,
        note: Callable[[str], None],
    ) -> None:
        self._connection, self._questions = connection, questions
        self._store, self._note = store, note
        endpoint = connection.endpoint
        self._api: BatchApi = APIS[endpoint.vendor](connection.sdk)
        self._name = fingerprint([endpoint.vendor, endpoint.name, endpoint.url])
        self._out = {
            batch: keys
            for batch, keys in store.batches(self._name).items()
            if not questions.keys().isdisjoint(keys)
        }

    async def submit(self) -> None:
        for batch, keys in self._out.items():
            self._say(batch, f"picked up again, with {pluralize(len(keys), 'request')}")
        sent = {key for keys in self._out.values() for key in keys}
        for lines in self._chunks([key for key in self._questions if key not in sent]):
            batch = await self._submit(list(lines.values()))
            self._out[batch] = list(lines)
            self._store.open_batch(self._name, batch, self._out[batch])
            self._say(batch, f"submitted, with {pluralize(len(lines), 'request')}")

    async def wait(self) -> None:
        for batch, keys in self._out.items():
            replies = self._replies(await self._ended(batch), keys)
            self._store.close_batch(self._name, batch, replies)
            rest = "" if len(replies) == len(keys) else "; the rest are asked directly"
            self._say(batch, f"ended, with {len(replies):,} of {len(keys):,} answered{rest}")

    def _chunks(self, keys: list[str]) -> Iterator[dict[str, bytes]]:
        lines: dict[str, bytes] = {}
        size = 0
        for key in keys:
            line = self._api.line(key, self._connection.request(*self._questions[key]))
            full = len(lines) == self._api.most_requests or size + len(line) > self._api.most_bytes
            if lines and full:
                yield lines
                lines, size = {}, 0
            lines[key] = line
            size += len(line) + 1
        if lines:
            yield lines

    async def _submit(self, lines: list[bytes]) -> str:
        async def send() -> str:
            try:
                return await self._api.submit(lines)
            except Fault as fault:
                # It may have been accepted all the same, and a second one would be paid for too.
                if fault.kind in ("passing", "timeout"):
                    raise NoReply(f"{self._connection.endpoint} took no batch: {fault}") from None
                raise

        return await self._connection.persist(send)

    async def _ended(self, batch: str) -> dict[str, Any]:
        pause, heard = FIRST_POLL, time.monotonic()
        while True:
            try:
                bodies = await self._connection.persist(lambda: self._poll(batch))
            except ModelFailed as failure:
                hopeless = isinstance(failure, Refused) or self._connection.halt.reason
                if hopeless or time.monotonic() - heard > OUTAGE_SECONDS:
                    raise
                self._say(batch, f"{failure}; still waiting")
            else:
                if bodies is not None:
                    return bodies
                heard = time.monotonic()
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, LONGEST_POLL)

    async def _poll(self, batch: str) -> dict[str, Any] | None:
        try:
            return await self._api.replies(batch)
        except Fault as fault:
            if fault.status == 404:  # vendors keep results for about a month
                return {}
            raise

    def _replies(self, bodies: dict[str, Any], keys: list[str]) -> dict[str, Reply]:
        # A batch that was picked up may hold questions that this run no longer asks.
        other = Question(next(iter(self._questions.values())).settings, Prompt([]))
        replies = {}
        for key in bodies.keys() & keys:
            settings, prompt = self._questions.get(key, other)
            with suppress(Fault):
                reply = self._connection.reply(bodies[key], settings.model, prompt, batch=True)
                if key in self._questions or reply.stop != "tools":
                    replies[key] = reply
        return replies

    def _say(self, batch: str, news: str) -> None:
        self._note(printable(f"Batch {batch} for {self._connection.endpoint}: {news}."))
