"""Sums of production by the hour, so that a month's figures need not read a month's traces."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import add

import msgspec

from goldgate.core.times import DAY, HOUR, iso
from goldgate.production.records import RequestCount, Totals
from goldgate.production.store.observed import TraceColumns
from goldgate.store.database import Database

_SUMS = Totals.__struct_fields__
_SQUARES = "sum(CASE WHEN abs({0}) > 1e-150 THEN {0} * {0} END)"  # PostgreSQL refuses an underflow
_FROM_TRACES = f"""count(*), count(verdict), sum(verdict * weight), sum(wrong * weight),
    sum(escalated), count(seconds), sum(seconds), {_SQUARES.format("seconds")}, count(cost),
    sum(cost), {_SQUARES.format("cost")}, sum(requests), sum(approved), sum(weight - 1),
    sum(weight * weight - 1)"""
_ADD_TOTALS = "(suite, start) DO UPDATE SET " + ", ".join(
    f"{name} = production_totals.{name} + excluded.{name}" for name in _SUMS
)
_KIND = "playbook, tool, decision, reason"
_ADD_REQUESTS = """(suite, length, start, {})
    DO UPDATE SET count = production_requests.count + excluded.count"""
_DROP_REQUESTS = f"""DELETE FROM production_requests
    WHERE (suite, length, start, {_KIND}) = (?, ?, ?, ?, ?, ?, ?) AND count = 0"""
_DROP_TOTALS = "DELETE FROM production_totals WHERE suite = ? AND start = ? AND traces = 0"
_FAR = 2.0**40  # beyond any date, for ranges with no end

_decode_answers = msgspec.json.Decoder(list[tuple[str, str, str]]).decode


class Rollups:
    """One suite's sums, kept in step with its traces."""

    def __init__(self, database: Database, suite: str) -> None:
        self._database = database
        self._suite = suite
        kind = map(database.dialect.indexed.format, _KIND.split(", "))
        self._add_requests = _ADD_REQUESTS.format(", ".join(kind))

    def change(
        self, *, added: Iterable[TraceColumns] = (), removed: Iterable[TraceColumns] = ()
    ) -> None:
        """Add and subtract traces. Call it in the transaction that changes them."""
        hours: dict[int, list[float]] = {}
        requests: Counter[tuple[int | str, ...]] = Counter()
        for sign, group in ((1, added), (-1, removed)):
            for row in group:
                hour = int(row.time // HOUR) * HOUR
                share = _contribution(row) if sign > 0 else [-part for part in _contribution(row)]
                hours[hour] = list(map(add, hours[hour], share)) if hour in hours else share
                for answer in _decode_answers(row.answers) if row.answers else ():
                    # By the day too: an hour can have hundreds of kinds of request.
                    requests[HOUR, hour, row.playbook or "", *answer] += sign
                    requests[DAY, hour - hour % DAY, row.playbook or "", *answer] += sign
        database, suite = self._database, self._suite
        totals = [(suite, hour, *sums) for hour, sums in hours.items()]
        database.insert("production_totals", totals, on_conflict=_ADD_TOTALS)
        database.write(_DROP_TOTALS, [(suite, hour) for hour, sums in hours.items() if sums[0] < 0])
        counts = [(suite, *key, n) for key, n in requests.items() if n]
        database.insert("production_requests", counts, on_conflict=self._add_requests)
        database.write(_DROP_REQUESTS, [(suite, *key) for key, n in requests.items() if n < 0])

    def daily(self, start: float, end: float) -> dict[str, Totals]:
        days: dict[str, list[Totals]] = {}
        for length, first, last in _split_range(start, end, (HOUR,)):
            if length:
                sql = f"""SELECT min(start), {", ".join(f"sum({name})" for name in _SUMS)}
                    FROM production_totals WHERE suite = ? AND start >= ? AND start < ?
                    GROUP BY start / {DAY}"""
            else:
                sql = f"""SELECT min(time), {_FROM_TRACES}
                    FROM production WHERE suite = ? AND time >= ? AND time < ?"""
            for time, *sums in self._database.query(sql, self._suite, first, last):
                if time is not None:
                    # Taking a float away again can leave a hair under zero.
                    part = Totals(*(max(value or 0, 0) for value in sums))
                    days.setdefault(_format_day(time // DAY), []).append(part)
        return {day: sum_totals(days[day]) for day in sorted(days)}

    def requests(self, start: float, end: float) -> list[RequestCount]:
        counts: dict[tuple[str, str, str, str, str], int] = {}
        for time, playbook, tool, decision, reason, count in self._requests(start, end):
            key = (_format_day(time // DAY), playbook, tool, decision, reason)
            counts[key] = counts.get(key, 0) + count
        return [RequestCount(*key, counts[key]) for key in sorted(counts)]

    def _requests(self, start: float, end: float) -> Iterator[tuple[int, str, str, str, str, int]]:
        query = self._database.query
        for length, first, last in _split_range(start, end, (DAY, HOUR)):
            if length:
                sql = f"""SELECT start, {_KIND}, count FROM production_requests
                    WHERE suite = ? AND length = ? AND start >= ? AND start < ?"""
                yield from query(sql, self._suite, length, first, last)
                continue
            sql = """SELECT playbook, answers, count(*) FROM production
                WHERE suite = ? AND time >= ? AND time < ? AND answers IS NOT NULL
                GROUP BY playbook, answers"""
            for playbook, answers, count in query(sql, self._suite, first, last):
                for answer in _decode_answers(answers):
                    yield int(first), playbook or "", *answer, count


def sum_totals(parts: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*map(msgspec.structs.astuple, parts), strict=True)))


def _contribution(row: TraceColumns) -> list[float]:
    """Return what one trace adds to each field of `Totals`."""
    seconds, cost, weight = row.seconds or 0, row.cost or 0, row.weight
    return [
        1,
        int(row.verdict is not None),
        (row.verdict or 0) * weight,
        row.wrong * weight,
        row.escalated,
        *(int(row.seconds is not None), seconds, seconds * seconds),
        *(int(row.cost is not None), cost, cost * cost),
        *(row.requests, row.approved, weight - 1, weight * weight - 1),
    ]


def _split_range(
    start: float, end: float, lengths: tuple[int, ...]
) -> list[tuple[int, float, float]]:
    """Split a range into runs of whole periods, and edges (of length 0) within an hour."""
    start, end = max(start, 0), min(end, _FAR)
    if start >= end:
        return []
    if not lengths:
        return [(0, start, end)]
    length, finer = lengths[0], lengths[1:]
    first, last = math.ceil(start / length) * length, math.floor(end / length) * length
    if first > last:
        return _split_range(start, end, finer)
    return [
        *_split_range(start, first, finer),
        (length, first, last),
        *_split_range(last, end, finer),
    ]


@lru_cache(maxsize=1024)
def _format_day(number: float) -> str:
    return iso(number * DAY)[:10]
