"""Keeps a suite's production traces. Times are seconds since 1970, and ranges are half open."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.times import epoch
from goldgate.core.values import encode, fingerprint
from goldgate.production.records import Decision, Observed, Requests, Totals
from goldgate.production.store.observed import (
    FACTS,
    PARTS,
    Facts,
    by_ids,
    facts_of,
    observe,
    redacted,
    safe_id,
)
from goldgate.production.store.pages import Filters, find_page
from goldgate.production.store.rollups import Rollups, summed
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade
from goldgate.store.database import placeholders
from goldgate.store.runs import Store

_PLACES = placeholders(len(Facts._fields))
_ONE = "WHERE suite = ? AND id = ?"
_SOME = "WHERE suite = ? AND id IN ({})"
_ATTACHED = ("reviews", "decisions", "spans")


class Production:
    def __init__(self, store: Store, suite: str) -> None:
        self._database = store.database
        self._suite = suite
        self._rollups = Rollups(store.database, suite)

    def add(self, traces: Sequence[Trace]) -> int:
        """Adds those whose ids are new, in one transaction, and says how many."""
        return self._put(traces, overwrite=False)

    def replace(self, traces: Sequence[Trace]) -> int:
        """Adds or overwrites, keeping reviews and decisions but not grades. Counts the new."""
        return self._put(traces, overwrite=True)

    def find_conflicts(self, traces: Sequence[Trace]) -> set[int]:
        """Returns the positions of those whose id another trace has in the store."""
        safe = redacted(traces, "id")
        ids = sorted({trace.id or "" for trace, _ in safe})
        sql = f"SELECT id, body FROM production {_SOME}"
        kept = dict(by_ids(self._database, sql, self._suite, ids))
        return {
            position
            for position, (trace, body) in enumerate(safe)
            if kept.get(trace.id, body) != body and not _is_same(kept[trace.id], body)
        }

    def _put(self, traces: Sequence[Trace], *, overwrite: bool) -> int:
        bodies: dict[str, str] = {}
        for trace, body in redacted(traces, "id"):
            if not trace.id or not trace.time:
                raise ValueError("a production trace needs an id and a time")
            if overwrite or trace.id not in bodies:
                bodies[trace.id] = body
        database, suite = self._database, self._suite
        with database.transaction():
            sql = f"SELECT id FROM production {_SOME}"
            known = {id for (id,) in by_ids(database, sql, suite, list(bodies))}
            new = [(id, body, None, None) for id, body in bodies.items() if id not in known]
            self._rollups.change(added=self.insert(new))
            if overwrite:
                with self.changing(list(known)):
                    sql = f"UPDATE production SET body = ?, grades = NULL {_ONE} AND body <> ?"
                    database.write(sql, [(bodies[id], suite, id, bodies[id]) for id in known])
        return len(new)

    def insert(self, new: Sequence[Sequence[Any]]) -> list[Facts]:
        """Takes new rows of `PARTS`. Add what it returns to the sums, in the same transaction."""
        facts = list(map(facts_of, observe(self._database, self._suite, new)))
        rows = [(self._suite, *row, *of) for row, of in zip(new, facts, strict=True)]
        self._database.insert("production", rows, columns=f"suite, {PARTS}, {FACTS}")
        return facts

    @contextmanager
    def changing(self, ids: Sequence[str]) -> Iterator[None]:
        """A transaction, which ends by bringing these traces' columns and sums up to date."""
        database, suite = self._database, self._suite
        with database.transaction():
            yield
            sql = f"SELECT {PARTS}, {FACTS} FROM production {_SOME}"
            rows = list(by_ids(database, sql, suite, sorted(set(ids))))
            facts = list(map(facts_of, observe(database, suite, rows)))
            changed = [(*of, suite, row[0]) for row, of in zip(rows, facts, strict=True)]
            database.write(f"UPDATE production SET ({FACTS}) = ({_PLACES}) {_ONE}", changed)
            before = [Facts(*row[-len(Facts._fields) :]) for row in rows]
            self._rollups.change(added=facts, removed=before)

    def add_decisions(self, decisions: Sequence[Decision]) -> int:
        """Says how many are new. A decision may come before its trace."""
        now = time.time()
        rows = [
            (self._suite, one.trace, fingerprint(one), epoch(one.time) if one.time else now, body)
            for one, body in redacted(decisions, "trace")
        ]
        columns = "suite, trace, hash, time, body"
        with self.changing([row[1] for row in rows]):
            return self._database.insert(
                "decisions", rows, columns=columns, on_conflict="DO NOTHING"
            )

    def set_grades(self, id: str, grades: Sequence[Grade]) -> None:
        row = (redact(encode(grades).decode()), self._suite, safe_id(id))
        with self.changing([safe_id(id)]):
            self._database.write(f"UPDATE production SET grades = ? {_ONE}", [row])

    def mark_promoted(self, id: str, case_id: str) -> None:
        row = (redact(case_id), self._suite, safe_id(id))
        self._database.write(f"UPDATE production SET promoted = ? {_ONE}", [row])

    def get(self, id: str) -> Observed | None:
        rows = self._read(f"SELECT {PARTS} FROM production {_ONE}", safe_id(id))
        return observe(self._database, self._suite, rows)[0] if rows else None

    def ungraded(self, ids: Sequence[str]) -> list[Observed]:
        """Those of these traces that no grader has seen."""
        sql = f"SELECT {PARTS} FROM production {_SOME} AND grades IS NULL"
        rows = list(by_ids(self._database, sql, self._suite, sorted(set(map(safe_id, ids)))))
        return observe(self._database, self._suite, rows)

    def page(
        self, *, after: str | None = None, limit: int = 50, **filters: Unpack[Filters]
    ) -> tuple[list[Observed], str | None]:
        """Newest first, with the next page's cursor. A page of a text search may be short."""
        if not self._database.exists() or limit < 1:
            return [], None
        return find_page(self._database, self._suite, filters, after, limit)

    def each(self, **filters: Unpack[Filters]) -> Iterator[Observed]:
        after = None
        while True:
            found, after = self.page(after=after, limit=500, **filters)
            yield from found
            if after is None:
                return

    def totals(self, start: float, end: float) -> Totals:
        return summed(self.daily(start, end).values())

    def daily(self, start: float, end: float) -> dict[str, Totals]:
        """By the day in UTC, as in 2026-01-17, oldest first. Days with no trace are left out."""
        return self._rollups.daily(start, end) if self._database.exists() else {}

    def requests(self, start: float, end: float) -> list[Requests]:
        """A playbook or a reason that was not given is empty."""
        return self._rollups.requests(start, end) if self._database.exists() else []

    def last_trace(self, before: float) -> float | None:
        return self._last("production", "1 = 1", before)

    def last_review(self, before: float) -> float | None:
        """A label, or a review with no time, counts as given at the time of its trace."""
        its_trace = "SELECT 1 FROM production p WHERE (p.suite, p.id) = (reviews.suite, trace)"
        times = (
            self._last("production", "labelled = 1", before),
            self._last("reviews", f"dated = 1 AND EXISTS ({its_trace})", before),
        )
        return max((moment for moment in times if moment is not None), default=None)

    def _last(self, table: str, condition: str, before: float) -> float | None:
        sql = f"""SELECT time FROM {table} WHERE suite = ? AND {condition} AND time < ?
            ORDER BY time DESC LIMIT 1"""
        rows = self._read(sql, before)
        return float(rows[0][0]) if rows else None

    def purge(self, *, before: float | None = None, tenant: str | None = None) -> int:
        """Erases the traces that fit all that is given, and all that was said of them."""
        given = {"time < ?": before, "tenant = ?": tenant}
        given = {condition: value for condition, value in given.items() if value is not None}
        if not given:
            raise ValueError("purge needs an age or a tenant")
        database, suite = self._database, self._suite
        if not database.exists():
            return 0
        chosen = f"production WHERE suite = ? AND {' AND '.join(given)}"
        values = (suite, *given.values())
        database.expect_bulk(long=True)
        with database.transaction():
            rows = database.stream(FACTS, chosen, "time, number", *values)
            self._rollups.change(removed=map(Facts._make, rows))
            for table in _ATTACHED:
                attached = f"DELETE FROM {table} WHERE suite = ? AND trace"
                database.execute(f"{attached} IN (SELECT id FROM {chosen})", suite, *values)
                if tenant is None:  # what still waits for its trace grows old too
                    waiting = f"""{attached} IS NOT NULL AND time < ? AND NOT EXISTS (
                        SELECT 1 FROM production WHERE suite = ? AND id = {table}.trace)"""
                    database.execute(waiting, suite, before, suite)
            purged = database.execute(f"DELETE FROM {chosen}", *values)
        database.scrub(("production", "production_requests", *_ATTACHED))
        return purged

    def add_spans(self, rows: Sequence[tuple[str, str, bytes]]) -> None:
        """Each is a trace's id, a span's id and the span as JSON."""
        now = time.time()
        safe = [(self._suite, *ids, now, redact(body.decode()).encode()) for *ids, body in rows]
        self._database.insert("spans", safe, on_conflict="DO NOTHING")

    def spans(self, trace_id: str) -> list[bytes]:
        sql = "SELECT body FROM spans WHERE suite = ? AND trace = ? ORDER BY id"
        return [body for (body,) in self._read(sql, trace_id)]

    def _read(self, sql: str, *values: Any) -> list[Any]:
        if not self._database.exists():
            return []
        return list(self._database.query(sql, self._suite, *values))


def _is_same(*bodies: str) -> bool:
    """Compares two traces. One may have been stored with its secrets, or without its seconds."""
    decoded = [msgspec.json.decode(body, type=Trace) for body in bodies]
    (one, _), (other, _) = redacted(decoded, "id")
    if one.seconds is None or other.seconds is None:
        one.seconds = other.seconds = None
    return one == other
