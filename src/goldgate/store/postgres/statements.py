"""Sends the store's SQL to PostgreSQL, with many rows in few exchanges."""

import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

from psycopg.pq import TransactionStatus

from goldgate.store.database import chunks
from goldgate.store.postgres.connection import Connection

_FEW = 32  # rows that are written sooner one by one
_INSERT = re.compile(
    r"INSERT INTO (?P<into>(?P<table>\w+)(?: \([\w, ]+\))?)\s+VALUES (?P<row>\([?, ]+\))"
    r"(?P<on_conflict>\s+ON CONFLICT.*)?",
    re.DOTALL,
)


@lru_cache(maxsize=64)
def numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)


def table_added_to(sql: str) -> str | None:
    return insert["table"] if (insert := _INSERT.fullmatch(sql)) else None


def write_rows(connection: Connection, sql: str, rows: Iterable[Sequence[Any]]) -> int:
    """All of them or none. Counts the changes."""
    rest = iter(rows)
    first = list(itertools.islice(rest, _FEW + 1))
    if not first:
        return 0
    cursor, rows = connection.cursor(), itertools.chain(first, rest)
    if len(first) <= _FEW or not (insert := _INSERT.fullmatch(sql)):
        cursor.executemany(numbered(sql), list(rows))
        return cursor.rowcount
    if not insert["on_conflict"]:
        with cursor.copy(f"COPY {insert['into']} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return cursor.rowcount
    changes, outside = 0, connection.info.transaction_status == TransactionStatus.IDLE
    with connection.transaction() if outside else nullcontext():
        for chunk in chunks(rows):
            values = ", ".join([insert["row"]] * len(chunk))
            many = f"INSERT INTO {insert['into']} VALUES {values}{insert['on_conflict']}"
            changes += cursor.execute(numbered(many), [*itertools.chain(*chunk)]).rowcount
    return changes
