"""The schema that holds a store in PostgreSQL: finding it, checking it, and migrating it."""

import hashlib
import re

import psycopg
from psycopg.errors import DuplicateObject, DuplicateTable
from psycopg.sql import Identifier

from goldgate.records.errors import BadInput
from goldgate.store import migrations
from goldgate.store.postgres.connection import Connection, cause_of

_OWN_SCHEMA = "Give the store a schema of its own: end the URL in ?options=-csearch_path%3Dgoldgate"


class Schema:
    """The first of the search path. Tables of other schemas are never seen."""

    def __init__(self, connection: Connection, store: str) -> None:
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
        """The number of an advisory lock. Those belong to the whole database."""
        hashed = hashlib.sha256(f"goldgate\0{self._name}\0{name}".encode()).digest()
        return int.from_bytes(hashed[:8], signed=True)

    def exists(self) -> bool:
        return bool(self._version or self._read_version())

    def bring_up_to_date(self, *, read_only: bool) -> None:
        latest, connection = len(migrations.STEPS), self._connection
        if self._version == latest or self._read_version() == latest:
            return
        if read_only:
            raise migrations.outdated(self._store)
        try:
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock($1)", [self.lock("migrations")])
                if not self._has("pg_namespace WHERE nspname = $1"):
                    connection.execute(f"CREATE SCHEMA {self._quoted}")
                # Whoever had the lock before us may have done the work.
                for statement in migrations.after(self._read_version(), "postgres"):
                    connection.execute(statement)
        except (DuplicateTable, DuplicateObject) as error:
            cause = f"another program has taken a name that we need ({cause_of(error)})"
            raise self._refusal(cause, _OWN_SCHEMA) from None
        except psycopg.Error as error:
            remedy = "Nothing was changed. Its user needs the right to create tables in the schema."
            raise self._refusal(f"its tables cannot be made: {cause_of(error)}", remedy) from None
        self._version = latest

    def _read_version(self) -> int:
        if self._has("pg_tables WHERE schemaname = $1 AND tablename = 'goldgate_migrations'"):
            sql = f"SELECT count(*) FROM {self._quoted}.goldgate_migrations"
            ((version,),) = self._connection.execute(sql)
            self._version = migrations.known(version, self._store)
        return self._version

    def _has(self, row: str) -> bool:
        return bool(self._connection.execute(f"SELECT 1 FROM {row}", [self._name]).rowcount)

    def _refusal(self, cause: str, remedy: str) -> BadInput:
        return BadInput(f"the store cannot be used: {cause}", remedy=remedy, file=self._store)
