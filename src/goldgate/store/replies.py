"""Keeps models' replies by their request's hash, and the batches that are still out."""

from collections.abc import Mapping, Sequence

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.values import encode
from goldgate.records.models import Reply
from goldgate.store.runs import Store

_decode = msgspec.json.Decoder(Reply).decode


class Replies:
    """A store's cache of replies, and its record of open batches."""

    def __init__(self, store: Store) -> None:
        self._database = store.database

    def get(self, key: str) -> Reply | None:
        if not self._database.exists():
            return None
        found = list(self._database.query("SELECT reply FROM replies WHERE request = ?", key))
        try:
            return _decode(found[0][0]) if found else None
        except msgspec.DecodeError:  # it can be asked for again
            return None

    def put(self, key: str, reply: Reply) -> None:
        row = (key, _encode_reply(msgspec.structs.replace(reply, cached=True)))
        overwrite = "(request) DO UPDATE SET reply = excluded.reply"
        self._database.insert("replies", [row], on_conflict=overwrite)

    def drop(self, key: str) -> None:
        self._database.execute("DELETE FROM replies WHERE request = ?", key)

    def batches(self, endpoint: str) -> dict[str, list[str]]:
        """Return the keys in each batch that was submitted and not yet read, by its id."""
        rows = self._database.query("SELECT id, requests FROM batches WHERE endpoint = ?", endpoint)
        return {batch: keys.split() for batch, keys in rows}

    def awaited(self) -> set[str]:
        """Return the keys in all open batches."""
        rows = self._database.query("SELECT requests FROM batches")
        return {key for (keys,) in rows for key in keys.split()}

    def open_batch(self, endpoint: str, batch: str, keys: Sequence[str]) -> None:
        self._database.insert("batches", [(endpoint, batch, " ".join(keys))])

    def close_batch(self, endpoint: str, batch: str, replies: Mapping[str, Reply]) -> None:
        """Store a batch's replies and forget the batch, at once, so that a crash loses neither."""
        # In order, or two writers might each wait for a row that the other has added.
        rows = [(key, _encode_reply(replies[key])) for key in sorted(replies)]
        database = self._database
        with database.transaction(alone=False):
            database.insert("replies", rows, on_conflict="(request) DO NOTHING")
            database.execute("DELETE FROM batches WHERE endpoint = ? AND id = ?", endpoint, batch)


def _encode_reply(reply: Reply) -> str:
    return redact(encode(reply).decode())
