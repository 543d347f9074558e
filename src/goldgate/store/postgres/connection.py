"""A connection to PostgreSQL that never waits for ever, and gives back what SQLite would."""

import logging
import os
import select
import time
from collections.abc import Generator
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict

from goldgate.core.own_secrets import read_variable
from goldgate.core.secrets import redact
from goldgate.store.postgres.url import PASSWORD_VARIABLES, malformed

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

# It warns of errors that it then raises, which Python would print beside our message.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class Connection(psycopg.Connection[Any]):
    patience: float = 60  # seconds of silence. Keepalives miss a frozen server, or its proxy

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._impatient(gen), *args, **options)

    def _impatient(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.patience:
                    self.close()
                    raise psycopg.OperationalError(f"no answer for {self.patience:g} seconds")
                wanted = exchange.send(ready)
        except StopIteration as done:
            return done.value

    def is_stale(self) -> bool:
        """Between our statements, all that a server says is goodbye."""
        if self.closed:
            return True
        watch = select.poll()
        watch.register(self.fileno(), select.POLLIN)
        return bool(watch.poll(0))


class _TextIn(Dumper):
    """PostgreSQL's text cannot hold NUL, which an id or a reason may. This keeps their order."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


class _TextOut(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        if "\1" not in text:
            return text
        return "\0".join(part.replace("\1\2", "\1") for part in text.split("\1\1"))


class _WholeNumber(Loader):
    """A sum of integers, which would come as a Decimal."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))


def parameters_of(url: str) -> dict[str, Any]:
    try:
        given = conninfo_to_dict("postgresql://" + url.strip().partition("://")[2])
    except (psycopg.Error, ValueError):
        raise malformed() from None
    timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or _CONNECT_SECONDS}
    # Read now, since they are hidden while an agent runs.
    login = {
        key: found for key, name in PASSWORD_VARIABLES.items() if (found := read_variable(name))
    }
    return {**_DEFAULTS, **timeout, **login, **given, "client_encoding": "utf8"}


def connect(parameters: dict[str, Any]) -> Connection:
    # A prepared statement would keep the plan that suited a table while it was empty.
    connection = Connection.connect(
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


def cause_of(error: Exception) -> str:
    """In one line. The server's details are left out, since they may quote a row."""
    said = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    line = (said or str(error)).strip().partition("\n")[0]
    return redact(" ".join(line.rpartition("failed: ")[2].removeprefix("FATAL:").split()))
