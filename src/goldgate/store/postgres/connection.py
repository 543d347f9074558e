"""Connects to PostgreSQL, and finds and migrates the schema that holds the store."""

import hashlib
import logging
import os
import re
import select
import time
from collections.abc import Generator
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import DuplicateObject, DuplicateTable
from psycopg.sql import Identifier

from goldgate.core.secrets import read_variable, redact
from goldgate.records.errors import BadInput
from goldgate.store import migrations
from goldgate.store.postgres.url import PASSWORD_VARIABLES, malformed_url

# It warns of errors that it then raises, which Python would print beside our message.
logging.getLogger("psycopg").addHandler(logging.NullHandler())

# The URL's own parameters come first.
_DEFAULTS = {
    "fallback_application_name": "goldgate",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_CONNECT_SECONDS = "10"
_SETTINGS = {
    # So that the server, too, soon misses a machine that is gone, and frees its claims.
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "lock_timeout": "45s",
    # Whatever the server's own defaults are.
    "default_transaction_isolation": "read committed",
    "standard_conforming_strings": "on",
    "extra_float_digits": "3",
    # Pages follow an index, even of a run so new that the planner takes it for small.
    "enable_sort": "off",
    "jit": "off",
}

_OWN_SCHEMA = "Give the store a schema of its own: end the URL in ?options=-csearch_path%3Dgoldgate"


def connect(parameters: dict[str, Any]) -> "PostgresConnection":
    """Open a connection that returns the values that SQLite would."""
    # A prepared statement would keep the plan that suited a table while it was empty.
    connection = PostgresConnection.connect(
        autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **parameters
    )
    try:
        connection.adapters.register_dumper(str, _TextIn)
        connection.adapters.register_loader("text", _TextOut)
        connection.adapters.register_loader("numeric", _WholeNumber)
        connection.execute(";".join(f"SET {name} = '{to}'" for name, to in _SETTINGS.items()))
    except BaseException:
        connection.close()
        raise
    return connection


class PostgresConnection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server."""

    silence_seconds: float = 60  # a limit, since keepalives miss a frozen server, or its proxy

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._with_timeout(gen), *args, **options)

    def _with_timeout(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.silence_seconds:
                    self.close()
                    raise psycopg.OperationalError(
                        f"no answer for {self.silence_seconds:g} seconds"
                    )
                wanted = exchange.send(ready)
        except StopIteration as done:
            return done.value

    def is_stale(self) -> bool:
        """Return whether the server has hung up: between statements it says nothing else."""
        if self.closed:
            return True
        watch = select.poll()
        watch.register(self.fileno(), select.POLLIN)
        return bool(watch.poll(0))


class PostgresSchema:
    """The store's schema: the first of the search path. Tables of others are never seen."""

    def __init__(self, connection: PostgresConnection, store: str) -> None:
        self._connection, self._store = connection, store
        self._version = 0
        sql = "SELECT current_schema(), current_setting('search_path'), getdatabaseencoding()"
        ((found, path, encoding),) = connection.execute(sql)
        if encoding not in ("UTF8", "SQL_ASCII"):
            remedy = "Name a database that was created with ENCODING 'UTF8'."
            raise self._refusal(f"its encoding, {encoding}, cannot hold every text", remedy)
        if not found and not re.fullmatch(r'\w+|"[^"$]+"', path, re.ASCII):
            raise self._refusal(f"no schema of the search path ({path}) is open to us", _OWN_SCHEMA)
        self._name: str = found or (path[1:-1] if path.startswith('"') else path.lower())
        self._quoted = Identifier(self._name).as_string(connection)
        connection.execute(f"SET search_path = {self._quoted}")

    def lock(self, name: str) -> int:
        """Return the number of this schema's advisory lock. Locks belong to the whole database."""
        hashed = hashlib.sha256(f"goldgate\0{self._name}\0{name}".encode()).digest()
        return int.from_bytes(hashed[:8], signed=True)

    def exists(self) -> bool:
        return bool(self._version or self._read_version())

    def bring_up_to_date(self, *, read_only: bool) -> None:
        """Apply the migrations that the store lacks, in one transaction."""
        latest, connection = len(migrations.MIGRATIONS), self._connection
        if self._version == latest or self._read_version() == latest:
            return
        if read_only:
            if not self._version:
                raise migrations.empty_error(self._store)
            return
        try:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock($1)", [self.lock("migrations")])
                if not self._has("pg_namespace WHERE nspname = $1"):
                    connection.execute(f"CREATE SCHEMA {self._quoted}")
                # Whoever had the lock before us may have done the work.
                for statement in migrations.pending_statements(self._read_version(), "postgres"):
                    connection.execute(statement)
        except (DuplicateTable, DuplicateObject) as error:
            cause = f"another program has taken a name that we need ({describe_error(error)})"
            raise self._refusal(cause, _OWN_SCHEMA) from None
        except psycopg.Error as error:
            remedy = "Nothing was changed. Its user needs the right to create tables in the schema."
            raise self._refusal(
                f"its tables cannot be made: {describe_error(error)}", remedy
            ) from None
        self._version = latest

    def _read_version(self) -> int:
        if self._has("pg_tables WHERE schemaname = $1 AND tablename = 'goldgate_migrations'"):
            sql = f"SELECT count(*) FROM {self._quoted}.goldgate_migrations"
            ((version,),) = self._connection.execute(sql)
            self._version = migrations.check_version(version, self._store)
        return self._version

    def _has(self, row: str) -> bool:
        return bool(self._connection.execute(f"SELECT 1 FROM {row}", [self._name]).rowcount)

    def _refusal(self, cause: str, remedy: str) -> BadInput:
        return BadInput(f"the store cannot be used: {cause}", remedy=remedy, file=self._store)


def read_parameters(url: str) -> dict[str, Any]:
    """Return libpq's parameters: the URL's, then the environment's, then our defaults."""
    try:
        given = conninfo_to_dict("postgresql://" + url.strip().partition("://")[2])
    except (psycopg.Error, ValueError):
        raise malformed_url() from None
    timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or _CONNECT_SECONDS}
    # Read now, since they are hidden while an agent runs.
    login = {
        key: found for key, name in PASSWORD_VARIABLES.items() if (found := read_variable(name))
    }
    return {**_DEFAULTS, **timeout, **login, **given, "client_encoding": "utf8"}


def describe_error(error: Exception) -> str:
    """Return the error in one line, without the server's details, which may quote a row."""
    said = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    line = (said or str(error)).strip().partition("\n")[0]
    return redact(" ".join(line.rpartition("failed: ")[2].removeprefix("FATAL:").split()))


class _TextIn(Dumper):
    """Escapes NUL, which PostgreSQL's text cannot hold, in a way that keeps texts in order."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


class _TextOut(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        if "\1" not in text:
            return text
        return "\0".join(part.replace("\1\2", "\1") for part in text.split("\1\1"))


class _WholeNumber(Loader):
    """Reads a sum of integers as an int, where psycopg would give a Decimal."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))
