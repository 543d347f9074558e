"""Finds production traces, newest first, a page at a time."""

import re
from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from goldgate.core.values import encode, valid_text
from goldgate.production.records import Observed
from goldgate.production.store.observed import BETWEEN_REASONS, PARTS, observe
from goldgate.records.errors import BadInput, suggest
from goldgate.store.database import Database, Dialect, like_pattern

# A page of a text search looks through this many traces; its cursor leads on to older ones.
SEARCHED = 10_000

Only = Literal["all", "unreviewed", "reviewed", "wrong", "denied", "failed"]

# Spelt as in the partial indexes, or those are not used.
_ONLY = {
    "all": None,
    "unreviewed": "verdict IS NULL",
    "reviewed": "verdict IS NOT NULL",
    "wrong": "verdict = 0",
    "denied": "reasons IS NOT NULL",
    "failed": "failed = 1",
}
_NEWEST_FIRST = "ORDER BY time DESC, number DESC"


class Filters(TypedDict, total=False):
    only: Only
    text: str
    playbook: str | None
    tenant: str | None
    reasons: Sequence[str] | None  # of a denied or modified action; "" is none given
    promoted: bool | None
    since: float | None


def find_page(
    database: Database, suite: str, filters: Filters, after: str | None, limit: int
) -> tuple[list[Observed], str | None]:
    where, values = _conditions(database.dialect, suite, filters)
    if after:
        where += " AND (time, number) < (?, ?)"
        values += _position(after)
    edge = None
    if text := filters.get("text"):
        sql = f"SELECT time, number FROM production WHERE {where} {_NEWEST_FIRST} LIMIT 2 OFFSET ?"
        if len(beyond := list(database.query(sql, *values, SEARCHED - 1))) == 2:
            edge = beyond[0]
            where += " AND (time, number) >= (?, ?)"
            values += edge
        where += f" AND body {database.dialect.like}"
        values.append(like_pattern(encode(valid_text(text[:1000])).decode()[1:-1]))
    sql = f"SELECT {PARTS}, time, number FROM production WHERE {where} {_NEWEST_FIRST} LIMIT ?"
    rows = list(database.query(sql, *values, limit + 1))
    if len(rows) > limit:
        edge = rows[limit - 1][-2:]
    return observe(database, suite, rows[:limit]), edge and f"{edge[0]!r}_{edge[1]}"


def _conditions(dialect: Dialect, suite: str, filters: Filters) -> tuple[str, list[Any]]:
    only = filters.get("only", "all")
    if only not in _ONLY:
        raise BadInput(f"there is no filter '{only}'", remedy=suggest(only, _ONLY))
    conditions = ["suite = ?", _ONLY[only]]
    values: list[Any] = [suite]
    for condition, value in (
        (dialect.equals("playbook"), filters.get("playbook")),
        (dialect.equals("tenant"), filters.get("tenant")),
        ("time >= ?", filters.get("since")),
    ):
        if value is not None:
            conditions.append(condition)
            values.append(value)
    if (reasons := filters.get("reasons")) is not None:
        any_of = " OR ".join([f"reasons {dialect.like}"] * len(reasons))
        conditions += [_ONLY["denied"], f"({any_of or '1 = 0'})"]
        values += [like_pattern(BETWEEN_REASONS + reason + BETWEEN_REASONS) for reason in reasons]
    if (promoted := filters.get("promoted")) is not None:
        conditions.append("promoted IS NOT NULL" if promoted else "promoted IS NULL")
    return " AND ".join(filter(None, conditions)), values


def _position(cursor: str) -> tuple[float, int]:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?(?:e-\d+)?)_(\d{1,18})", cursor)):
        raise BadInput("there is no such page", remedy="Start again from the first page.")
    return float(found[1]), int(found[2])
