"""The store's format, as ordered steps. A released step is never edited: add another."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from goldgate.records.errors import BadInput
from goldgate.store.tables import postgres_statements, sqlite_statements


class Step(NamedTuple):
    name: str
    sqlite: list[str]
    postgres: list[str]


# The store's version is the number of steps applied.
STEPS = [
    Step(
        "runs, with their cases, trials and baselines, models' replies, documents, and production",
        sqlite_statements(),
        postgres_statements(),
    ),
]
_LEDGER = "CREATE TABLE IF NOT EXISTS goldgate_migrations (version INTEGER PRIMARY KEY, name TEXT)"


def after(version: int, database: Literal["sqlite", "postgres"]) -> Iterator[str]:
    """The statements that bring a store up to date. Run them in one transaction."""
    if not version:
        yield _LEDGER
    for number, step in enumerate(STEPS[version:], start=version + 1):
        yield from getattr(step, database)
        name = step.name.replace("'", "''")
        yield f"INSERT INTO goldgate_migrations VALUES ({number}, '{name}')"


def known(version: int, store: str) -> int:
    if version > len(STEPS):
        raise BadInput(
            f"a newer goldgate wrote this store: format {version}, and we read {len(STEPS)}",
            remedy="Upgrade goldgate, or name another store with --store.",
            file=store,
        )
    return version


def outdated(store: str) -> BadInput:
    """For a store that we may only read."""
    return BadInput(
        "this store is empty, or in an earlier format",
        remedy="To bring it up to date, name it as the --store of: goldgate report --list",
        file=store,
    )
