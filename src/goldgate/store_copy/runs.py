"""Adds one store's runs to another. The trials of two resumptions of a run are never mixed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from goldgate.store.database import Database, chunks
from goldgate.store.runs import add_run


class Copied:
    """What became of the source's rows, by table."""

    def __init__(self, tables: Sequence[str]) -> None:
        self.added = Counter(dict.fromkeys(tables, 0))  # as counted afterwards, where they went
        self.there = self.added.copy()
        self.skipped = self.added.copy()
        self.conflicts: list[str] = []

    def note(self, table: str, added: int = 0, there: int = 0, skipped: int = 0) -> None:
        self.added[table] += added
        self.there[table] += there
        self.skipped[table] += skipped

    def accounted_for(self, table: str) -> int:
        return self.added[table] + self.there[table] + self.skipped[table]


class _Run:
    def __init__(self, database: Database, number: int) -> None:
        self.database, self.number = database, number

    def head(self) -> tuple[str, str | None]:
        sql = "SELECT record, results FROM runs WHERE number = ?"
        ((record, results),) = self.database.query(sql, self.number)
        return record, results

    def counts(self) -> Counter[str]:
        sql = "SELECT count(*) FROM {} WHERE run = ?"
        query, number = self.database.query, self.number
        counts = {table: next(query(sql.format(table), number))[0] for table in ("cases", "trials")}
        return Counter(counts | {"runs": 1})

    def cases(self) -> Iterator[Any]:
        source = "cases WHERE run = ?"
        return self.database.stream("position, hash, body", source, "position", self.number)

    def trials(self, columns: str = "trial, trace") -> Iterator[Any]:
        key = "position, repeat"
        return self.database.stream(f"{key}, {columns}", "trials WHERE run = ?", key, self.number)

    def has_all_trials_of(self, other: "_Run") -> bool:
        ours = self.trials("trial")
        return all(trial in ours for trial in other.trials("trial"))  # both are in order

    def add(self, table: str, rows: Iterator[Any], on_conflict: str = "") -> None:
        for chunk in chunks(rows):
            numbered = [(self.number, *row) for row in chunk]
            self.database.insert(table, numbered, on_conflict=on_conflict)


def copy_runs(source: Database, target: Database, copied: Copied, claims: ExitStack) -> None:
    """A run that grows is claimed until `claims` ends, so that nobody resumes it meanwhile."""
    for number, id, suite in list(source.query("SELECT number, id, suite FROM runs ORDER BY 1")):
        run, before = _Run(source, number), Counter[str]()
        (record, results), held = run.head(), run.counts()
        if found := list(target.query("SELECT number FROM runs WHERE id = ?", id)):
            twin = _Run(target, found[0][0])
            if _is_within(run, twin):
                copied.there.update(held)
                continue
            if not (claims.enter_context(target.claim(id)) and _is_within(twin, run)):
                copied.skipped.update(held)
                copied.conflicts.append(f"run {id}")
                continue
            before = twin.counts()
            twin.add("trials", run.trials(), on_conflict="DO NOTHING")
        else:
            twin = _Run(target, add_run(target, id, suite, record))
            twin.add("cases", run.cases())
            twin.add("trials", run.trials())
        target.execute("UPDATE runs SET results = ? WHERE number = ?", results, twin.number)
        copied.there.update(before)
        copied.added.update(twin.counts() - before)


def _is_within(earlier: _Run, later: _Run) -> bool:
    """Whether it is the other run, as that is now or as it was before it went on."""
    (record, results), then = later.head(), earlier.head()
    return then in ((record, results), (record, None)) and later.has_all_trials_of(earlier)
