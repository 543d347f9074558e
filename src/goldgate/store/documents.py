"""Keeps small records that belong to a suite and to no run, such as the red team's findings."""

from typing import TypeVar

import msgspec

from goldgate.core.masking import mask_json
from goldgate.core.values import encode
from goldgate.store.runs import Store

T = TypeVar("T")


class Documents:
    """A store's documents, by kind and suite."""

    def __init__(self, store: Store) -> None:
        self._database = store.database

    def add(self, kind: str, suite: str, time: str, body: object) -> None:
        row = (kind, suite, time, mask_json(encode(body).decode()))
        self._database.insert("documents", [row], columns="kind, suite, time, body")

    def read(self, kind: str, suite: str, shape: type[T]) -> list[T]:
        """Return the suite's documents of this kind, newest first."""
        if not self._database.exists():
            return []
        sql = "SELECT body FROM documents WHERE kind = ? AND suite = ? ORDER BY number DESC"
        rows = self._database.query(sql, kind, suite)
        return [msgspec.json.decode(body, type=shape) for (body,) in rows]
