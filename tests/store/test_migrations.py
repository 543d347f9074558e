import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from stores import empty_schema, on_server

from goldgate.records.errors import BadInput
from goldgate.store import migrations
from goldgate.store.migrations import MIGRATIONS, Migration
from goldgate.store.runs import Store
from goldgate.store_copy.copying import TABLES

LEDGER = "SELECT version, name FROM goldgate_migrations ORDER BY version"


def ask(location, sql):
    with closing(Store(location, Path()).database) as database:
        return list(database.query(sql))


def step(name, *statements):
    return Migration(name, list(statements), list(statements))


LATER = [
    step("notes", "CREATE TABLE notes (text TEXT)", "INSERT INTO notes SELECT id FROM runs"),
    step("a note's mood", "ALTER TABLE notes ADD mood TEXT DEFAULT 'calm'"),
]


@pytest.fixture
def in_use(location):
    with closing(Store(location, Path()).database) as database:
        database.write("INSERT INTO runs (id, suite, record) VALUES (?, 's', '{}')", [("old",)])
    return location


def test_what_was_released_is_not_edited():
    statements = "\n".join(sorted("".join(sql.split()) for sql in MIGRATIONS[0].sqlite))
    assert hashlib.sha256(statements.encode()).hexdigest()[:16] == "76a31a3d146fe1cd"


def test_both_databases_have_the_same_columns_and_copy_knows_each_table(shared):
    in_sqlite = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' ORDER BY t.name, c.cid"""
    in_postgres = """SELECT table_name, column_name FROM information_schema.columns
        WHERE table_schema = current_schema() ORDER BY table_name, ordinal_position"""
    columns = ask(":memory:", in_sqlite)
    assert columns == ask(shared, in_postgres)
    derived = {
        "goldgate_migrations",
        "production_totals",
        "production_requests",
        "production_signals",
    }
    assert {table for table, _ in columns} == {
        *TABLES,
        *derived,
        "review_holds",
    }  # holds last minutes


def test_later_steps_run_in_order_and_once(in_use, monkeypatch):
    monkeypatch.setattr(migrations, "MIGRATIONS", [*MIGRATIONS, *LATER])
    for _ in range(2):
        assert ask(in_use, "SELECT * FROM notes") == [("old", "calm")]
    assert ask(in_use, LEDGER) == [
        (n, each.name) for n, each in enumerate([*MIGRATIONS, *LATER], 1)
    ]


def test_a_step_that_fails_leaves_the_store_as_it_was(in_use, monkeypatch):
    broken = step("broken", "DELETE FROM runs", "DROP TABLE missing")
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", [*MIGRATIONS, *LATER, broken])
        with pytest.raises(BadInput, match="missing"):
            ask(in_use, LEDGER)
    assert (len(ask(in_use, LEDGER)), ask(in_use, "SELECT id FROM runs")) == (
        len(MIGRATIONS),
        [("old",)],
    )
    monkeypatch.setattr(migrations, "MIGRATIONS", [*MIGRATIONS, *LATER])
    assert ask(in_use, "SELECT * FROM notes") == [("old", "calm")]


def test_a_newer_store_is_refused_untouched(in_use, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", [*MIGRATIONS, *LATER])
        before = ask(in_use, LEDGER)
    with closing((store := Store(in_use, Path())).database):
        for use in (store.runs, lambda: store.database.execute("DELETE FROM runs")):
            with pytest.raises(BadInput, match="a newer goldgate wrote this store"):
                use()
    monkeypatch.setattr(migrations, "MIGRATIONS", [*MIGRATIONS, *LATER])
    assert (ask(in_use, LEDGER), ask(in_use, "SELECT id FROM runs")) == (before, [("old",)])


def test_eight_first_users_migrate_once(location):
    together = threading.Barrier(8)

    def first_use(_):
        together.wait()
        return len(ask(location, LEDGER))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(first_use, range(8))) == [len(MIGRATIONS)] * 8


def test_another_programs_tables_are_left_alone(shared, postgres_url):
    theirs = shared.rpartition("%3D")[2]
    on_server(shared, f"CREATE SCHEMA {theirs}", "CREATE TABLE reviews AS SELECT 5 AS stars")
    with pytest.raises(BadInput, match=r'(?s)"reviews" already exists.*schema of its own'):
        ask(shared, LEDGER)
    with empty_schema(postgres_url) as ours:
        on_server(ours, f"CREATE SCHEMA {ours.rpartition('%3D')[2]}", "CREATE TABLE orders ()")
        assert ask(f"{ours},{theirs}", "SELECT * FROM reviews") == []
    tables = f"SELECT tablename FROM pg_tables WHERE schemaname = '{theirs}'"
    assert on_server(shared, tables) == [("reviews",)]
    assert on_server(shared, "SELECT * FROM reviews") == [(5,)]
