"""Fixtures that run a test on each kind of store. A conftest.py imports those that it needs."""

import secrets
import selectors
import socket
import threading
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from goldgate.store.runs import Store

KINDS = ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)]
_COMMITTED = b"Z\0\0\0\5I"  # the server is ready, and in no transaction


def on_server(url, *statements):
    """Runs SQL past goldgate, and gives the last statement's rows."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = [connection.execute(statement) for statement in statements][-1]
        return cursor.fetchall() if cursor.description else None


@contextmanager
def empty_schema(server):
    """Its URL. The schema itself is goldgate's to create."""
    name = f"store_{secrets.token_hex(6)}"
    try:
        yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{name}"
    finally:
        on_server(server, f"DROP SCHEMA IF EXISTS {name} CASCADE")


@contextmanager
def empty_location(kind, request, folder):
    if kind == "sqlite":
        yield str(folder)
    else:
        with empty_schema(request.getfixturevalue("postgres_url")) as url:
            yield url


@pytest.fixture
def shared(postgres_url):
    with empty_schema(postgres_url) as url:
        yield url


@pytest.fixture(params=KINDS)
def location(request, tmp_path, monkeypatch):
    """An empty store, which is also where the test's commands keep their runs."""
    with empty_location(request.param, request, tmp_path / ".goldgate") as where:
        if request.param == "postgres":
            monkeypatch.setenv("GOLDGATE_STORE", where)
        yield where


@pytest.fixture
def store(location, tmp_path):
    opened = Store(location, tmp_path)
    with closing(opened.database):
        yield opened


def on_disk(store):
    """The bytes of the store's tables and indexes, deleted rows included."""
    database = store.database
    if database.path:
        return b"".join(file.read_bytes() for file in database.path.parent.iterdir())
    database.execute("CHECKPOINT")
    files = """SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class
        WHERE relnamespace = current_schema()::regnamespace"""
    return b"".join(content for (content,) in database.query(files))


class Relay:
    """Stands between goldgate and the server, on loopback, and fails as a network does."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._server = (parts.hostname, parts.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        self.url = url.replace(f"{parts.hostname}:{parts.port}", f"127.0.0.1:{port}")
        self.password = parts.password
        self.down = False  # new connections are turned away
        self.frozen = False  # nothing is passed on
        self.trip = None  # (bytes, n): cut everything at the nth request that holds these
        self.delivers = False  # the server still gets that request; only its answer is lost
        self._clients, self._peers = set(), {}
        self._lock = threading.RLock()
        self._watch = selectors.DefaultSelector()
        self._watch.register(self._listener, selectors.EVENT_READ)
        self._running = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def cut(self):
        with self._lock:
            while self._peers:
                self._drop(next(iter(self._peers)))

    def close(self):
        self._running = False
        self._thread.join()
        self.cut()
        self._listener.close()
        self._watch.close()

    def _serve(self):
        while self._running:
            for key, _ in self._watch.select(0.02):
                with self._lock:
                    if key.fileobj is self._listener:
                        self._accept()
                    elif key.fileobj in self._peers:
                        self._pass_on(key.fileobj)

    def _accept(self):
        client, _ = self._listener.accept()
        if self.down:
            client.close()
            return
        server = socket.create_connection(self._server)
        self._clients.add(client)
        self._peers |= {client: server, server: client}
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._watch.register(end, selectors.EVENT_READ)

    def _pass_on(self, end):
        with suppress(OSError):
            if data := end.recv(2**16):
                if self.trip and end in self._clients and self.trip[0] in data:
                    self.trip = (self.trip[0], self.trip[1] - 1)
                tripped = self.trip and self.trip[1] <= 0
                if tripped and (not self.delivers or _COMMITTED in data):
                    self.trip = None
                    self.cut()
                elif not self.frozen:
                    self._peers[end].sendall(data)
                return
        self._drop(end)

    def _drop(self, end):
        for each in (end, self._peers[end]):
            del self._peers[each]
            self._watch.unregister(each)
            each.close()


@pytest.fixture
def relay(shared):
    with closing(Relay(f"{shared}&sslmode=disable")) as between:
        yield between
