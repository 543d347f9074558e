"""goldgate copy"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import click

from goldgate.cli.command import Output, subcommand
from goldgate.core.text import printable
from goldgate.records.errors import RunStopped
from goldgate.store.location import open_database
from goldgate.store.runs import Store
from goldgate.store_copy.copying import TABLES, CopyCounts, copy_store


@subcommand(store=False)
@click.argument("origin", metavar="FROM")
@click.argument("destination", metavar="TO")
@click.option(
    "--skip-conflicts",
    is_flag=True,
    help="Where TO has another version of a run or a trace, keep that, and copy the rest.",
)
def command(origin: str, destination: str, skip_conflicts: bool) -> Output:
    """Copy a store, such as from SQLite to PostgreSQL.

    FROM and TO are each a folder, a .db file or a postgresql:// URL. All that TO lacks is added
    to it, or else nothing is. FROM is only read, and copying twice adds nothing.
    """
    if {origin.strip(), destination.strip()} & {"", ":memory:"}:
        raise click.UsageError("FROM and TO are each a folder, a .db file or a postgresql:// URL.")
    source = open_database(origin, Path.cwd(), read_only=True)
    store = Store(destination, Path.cwd())
    with closing(source), closing(store.database):
        try:
            copied = copy_store(source, store, skip_conflicts=skip_conflicts)
        except RunStopped as stop:
            raise RunStopped(f"{stop}\nNo part of a copy is kept. Copy again.") from None
    ends = {"from": source.name, "to": store.database.name}
    counts = {"added": copied.added, "already_there": copied.there, "skipped": copied.skipped}
    record = ends | counts | {"conflicts": copied.conflicts}
    return Output(record, map(printable, _lines(copied, *ends.values())))


def _lines(copied: CopyCounts, source: str, target: str) -> Iterator[str]:
    yield f"Copied {source} to {target}, and checked the counts."
    yield f"{'':12}{'added':>11}{'already there':>15}"
    for table in filter(copied.accounted_for, TABLES):
        yield f"  {table:<10}{copied.added[table]:>11,}{copied.there[table]:>15,}"
    for conflict in copied.conflicts:
        yield f"Skipped {conflict}: the destination has another version."
