"""What `--store` may name: a folder, an SQLite file, or a PostgreSQL URL."""

import os
import re
from pathlib import Path

from goldgate.core.plugins import import_extra
from goldgate.core.secrets import read_variable
from goldgate.records.errors import BadInput
from goldgate.store.database import Database
from goldgate.store.postgres.url import malformed_url, without_secrets
from goldgate.store.sqlite import USUAL_FOLDER, Sqlite

Location = str | os.PathLike[str] | None

# Also with a slip in it: as a path, that would make a folder with a password in its name.
_FOR_POSTGRES = (
    r"(?i)\bpostgres(ql)?(\+\w+)?:|^postgres(ql)?//|\b(password|dbname)\s*=|^[^/]*:[^/]*@"
)


def open_database(location: Location, root: Path, *, read_only: bool = False) -> Database:
    """Return the database at this location, by default the one beside the suite in `root`."""
    if location == ":memory:":
        return Sqlite(None)
    if _is_for_postgres(location):
        if not isinstance(location, str):
            raise malformed_url()
        without_secrets(location)
        import_extra("psycopg", "postgres")
        from goldgate.store.postgres.database import Postgres

        return Postgres(location, read_only=read_only)
    if isinstance(location, str) and "://" in location:
        raise BadInput(
            f"a store at a {location.partition(':')[0]}:// address is not supported",
            remedy="Name a folder, a file ending in .db, or a postgresql:// URL.",
        )
    return Sqlite(file_of(location, root), read_only=read_only)


def file_of(location: Location, root: Path) -> Path:
    """Return the SQLite file that a location names, itself or by its folder."""
    path = (root / USUAL_FOLDER if location is None else Path(location)).absolute()
    is_file = path.is_file() or (
        path.suffix in (".db", ".sqlite", ".sqlite3") and not path.is_dir()
    )
    return path if is_file else path / "store.db"


def store_flags(location: Location) -> list[str]:
    """Return the flags that name this store in a command that we suggest, with no password."""
    if not location or location == read_variable("GOLDGATE_STORE"):
        return []
    given = os.fspath(location)
    return ["--store", without_secrets(given) if _is_for_postgres(given) else given]


def _is_for_postgres(location: Location) -> bool:
    return location is not None and bool(re.search(_FOR_POSTGRES, os.fspath(location)))
