"""Adds all that one store holds to another, in one transaction."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from operator import itemgetter
from typing import Any, NamedTuple

from goldgate.core.text import format_names
from goldgate.production.store.observed import FACTS, PARTS, Facts
from goldgate.production.store.reviews import Reviews
from goldgate.production.store.rollups import Rollups
from goldgate.production.store.traces import Production
from goldgate.records.errors import BadInput, RunStopped
from goldgate.store.database import Database, chunks, places
from goldgate.store.runs import Store
from goldgate.store_copy.runs import Copied, copy_runs

Rows = Sequence[Sequence[Any]]


class _Table(NamedTuple):
    name: str
    key: str  # columns that mean the same row in any store. An index starts with the first two
    rest: str
    order: str = ""  # where it is not that of the key

    def read(self, database: Database) -> Iterator[list[Any]]:
        everything, columns = f"{self.name} WHERE 1 = 1", f"{self.key}, {self.rest}"
        return chunks(database.stream(columns, everything, self.order or self.key))

    def missing(self, database: Database, rows: Rows) -> Rows:
        """Those that the database has no row for. They share the first column of a longer key."""
        columns = self.key.split(", ")
        if len(columns) == 1:
            where, values = f"{columns[0]} IN ({places(len(rows))})", [row[0] for row in rows]
        else:
            where = f"{columns[0]} = ? AND {columns[1]} IN ({places(len(rows))})"
            values = [rows[0][0], *(row[1] for row in rows)]
        found = set(database.query(f"SELECT {self.key} FROM {self.name} WHERE {where}", *values))
        return [row for row in rows if tuple(row[: len(columns)]) not in found]

    def add(self, database: Database, rows: Rows) -> None:
        columns = f"{self.key}, {self.rest}"
        database.insert(self.name, rows, columns=columns, on_conflict="DO NOTHING")


_REVIEWS = _Table(
    "reviews", "suite, subject, hash", "trace, run, time, dated, cause, latest, body", "number"
)
_DECISIONS = _Table("decisions", "suite, trace, hash", "time, body", "number")
_TRACES = _Table("production", "suite, id", PARTS.removeprefix("id, "), "number")
# What was said of a trace comes before it. Replies come last, since runs may wait for those rows.
_KEYED = (
    _Table("baselines", "hash", "body"),
    _REVIEWS,
    _DECISIONS,
    _TRACES,
    _Table("spans", "suite, trace, id", "time, body"),
    _Table("batches", "endpoint, id", "requests"),
    _Table("replies", "request", "reply"),
)
# The sums by the hour are not among them: each trace that is added adds its share.
TABLES = ("runs", "cases", "trials", "documents", *(table.name for table in _KEYED))


def copy_store(source: Database, store: Store, *, skip_conflicts: bool = False) -> Copied:
    """A conflict is a run or a production trace that the two stores hold differently."""
    target, copied = store.database, Copied(TABLES)
    if source.name == target.name:
        raise BadInput("a store cannot be copied into itself", remedy="Name another as TO.")
    if not source.exists():
        raise BadInput("there is no such store", remedy="Name a store as FROM.", file=source.name)
    source.expect_bulk(long=True)
    with source.snapshot(TABLES), ExitStack() as claims:
        held = {table: next(source.query(f"SELECT count(*) FROM {table}"))[0] for table in TABLES}
        target.expect_bulk(long=True)
        with target.transaction():
            copy_runs(source, target, copied, claims)
            _copy_documents(source, target, copied)
            with _summing_new_traces(target):
                for table in _KEYED:
                    _copy_keyed(table, source, store, copied)
            if copied.conflicts and not skip_conflicts:
                raise BadInput(
                    "nothing was copied, as it has another version of "
                    f"{format_names(copied.conflicts)}",
                    remedy="To keep its versions and copy the rest, add --skip-conflicts.",
                    file=target.name,
                )
            _check_counts(held, copied)
    return copied


@contextmanager
def _summing_new_traces(database: Database) -> Iterator[None]:
    """In one go at the end: PostgreSQL slows with each change to a row within a transaction."""
    ((last,),) = database.query("SELECT coalesce(max(number), 0) FROM production")
    yield
    new = "production WHERE number > ?"
    for (suite,) in list(database.query(f"SELECT DISTINCT suite FROM {new}", last)):
        rows = database.stream(FACTS, f"{new} AND suite = ?", "number", last, suite)
        Rollups(database, suite).change(added=map(Facts._make, rows))


def _check_counts(held: dict[str, int], copied: Copied) -> None:
    for table, rows in held.items():
        if (found := copied.accounted_for(table)) != rows:
            raise RunStopped(
                f"of the {rows:,} rows in '{table}', {found:,} arrived. "
                "Check both stores for damage."
            )


def _copy_keyed(table: _Table, source: Database, store: Store, copied: Copied) -> None:
    target = store.database
    for chunk in table.read(source):
        groups = defaultdict(list)
        for row in chunk:
            groups[row[0] if "," in table.key else None].append(row)
        for rows in groups.values():
            new = table.missing(target, rows)
            differing = 0
            if table is _TRACES:
                differing = _merge_traces(store, rows, new, copied)
            elif table in (_REVIEWS, _DECISIONS):
                _add_what_was_said(table, store, new)
            else:
                table.add(target, new)
            lost = len(table.missing(target, new)) if new else 0
            copied.note(table.name, len(new) - lost, len(rows) - len(new) - differing, differing)


def _add_what_was_said(table: _Table, store: Store, new: Rows) -> None:
    if new:
        suite, at = new[0][0], f"{table.key}, {table.rest}".split(", ").index("trace")
        with Production(store, suite).changing([row[at] for row in new if row[at]]):
            table.add(store.database, new)
            if table is _REVIEWS:
                Reviews(store, suite).mark_latest([row[1] for row in new])


def _merge_traces(store: Store, rows: Rows, new: Rows, copied: Copied) -> int:
    """A trace that is there takes the grades and the case that it lacks. Counts the conflicts."""
    suite, database = rows[0][0], store.database
    production, ours = Production(store, suite), {row[1]: row for row in rows}
    sql = f"SELECT {PARTS} FROM production WHERE suite = ? AND id IN ({places(len(ours))})"
    differing, richer = [], []
    for id, body, grades, promoted in list(database.query(sql, suite, *ours)):
        _, _, our_body, our_grades, our_case = ours[id]
        merged = (grades or our_grades, promoted or our_case)
        if body != our_body:
            differing.append(f"trace {id}")
        elif merged != (grades, promoted):
            richer.append((*merged, suite, id))
    with production.changing([row[-1] for row in richer]):
        sql = "UPDATE production SET grades = ?, promoted = ? WHERE suite = ? AND id = ?"
        database.write(sql, richer)
    production.insert([row[1:] for row in new])
    copied.conflicts += differing
    return len(differing)


def _copy_documents(source: Database, target: Database, copied: Copied) -> None:
    """They are read by number, so those that are there are numbered anew among the older ones."""
    where = "FROM documents WHERE kind = ? AND suite = ?"
    read = f"SELECT time, body, number {where} ORDER BY number"
    for shelf in list(source.query("SELECT DISTINCT kind, suite FROM documents")):
        ours, there = (list(database.query(read, *shelf)) for database in (source, target))
        unmatched, new = Counter(row[:2] for row in there), []
        for row in ours:
            unmatched[row[:2]] -= 1
            if unmatched[row[:2]] < 0:
                new.append(row)
        if new:
            merged = [(*shelf, *row[:2]) for row in heapq.merge(there, new, key=itemgetter(0))]
            target.write("DELETE FROM documents WHERE number = ?", [row[2:] for row in there])
            target.insert("documents", merged, columns="kind, suite, time, body")
        arrived = Counter(target.query(f"SELECT time, body {where}", *shelf))
        lost = (Counter(row[:2] for row in ours) - arrived).total()
        copied.note("documents", len(new) - lost, len(ours) - len(new))
