import contextlib
import os
import sqlite3
from urllib.parse import urlsplit

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.sql import Identifier

from goldgate.records.errors import BadInput, RunStopped
from goldgate.tools.sandboxes.base import SandboxError

TABLE = "CREATE TABLE invoices (id integer PRIMARY KEY, note text)"


@pytest.fixture(scope="module", params=["sqlite", "database", "schema"])
def pool(request, start_sandboxes):
    if request.param == "sqlite":
        return start_sandboxes({"sql": {}})
    url = request.getfixturevalue("postgres_url")
    return start_sandboxes({"sql": {"url": url, "private": request.param}})


def connect(lease):
    address = lease.addresses["sql"]
    if "path" in address:
        return contextlib.closing(sqlite3.connect(address["path"], isolation_level=None))
    return psycopg.connect(address["url"], autocommit=True)


def test_each_trial_has_its_own_rows(pool):
    fixture = {"sql": {"statements": [TABLE], "rows": {"invoices": [{"id": 2, "note": "b"}]}}}
    lease, other = pool.lease(fixture), pool.lease(fixture)
    with connect(lease) as agent:
        agent.execute("INSERT INTO invoices VALUES (1, 'a')")
    lease.load({"sql": ["UPDATE invoices SET note = '100%' WHERE id = 2"]})
    assert lease.state()["sql"] == {"invoices": [{"id": 1, "note": "a"}, {"id": 2, "note": "100%"}]}
    assert other.state()["sql"] == {"invoices": [{"id": 2, "note": "b"}]}


def test_names_and_values_stay_data(pool):
    lease = pool.lease()
    texts = st.text("'\";-%s$1?{}\\ é", min_size=1, max_size=8)

    @settings(max_examples=6)
    @given(texts, texts)
    def check(name, value):
        quoted = Identifier(name).as_string()
        create = f"CREATE TABLE {quoted} ({quoted} text)"
        lease.load({"sql": {"statements": create, "rows": {name: [{name: value}]}}})
        assert lease.state()["sql"] == {name: [{name: value}]}
        lease.load({"sql": f"DROP TABLE {quoted}"})

    check()


def test_a_rejected_fixture_says_which_item_and_why(pool):
    lease = pool.lease({"sql": TABLE})
    for fixture, message in [
        (["SELECT 1", "SELEKT"], r"fixture.sql\[1\]: .*syntax error"),
        ({"rows": {"invoices": [{"id": 1}, {"id": 1}]}}, r"(?i)rows.invoices\[1\]: .*unique"),
        ({"rows": {"invoice": []}}, r"no such table. Did you mean 'invoices'"),
        ({"rows": {"invoices": [{"not": 1}]}}, r"invoices\[0\].not: .*Did you mean 'note'"),
    ]:
        with pytest.raises(SandboxError, match=message):
            lease.load({"sql": fixture})
    assert lease.state()["sql"] == {"invoices": []}


def test_setup_runs_for_each_trial_and_is_checked_at_the_start(start_sandboxes, tmp_path):
    (tmp_path / "good.sql").write_text(TABLE)
    (tmp_path / "bad.sql").write_text("CREATE TABEL t")
    lease = start_sandboxes({"sql": {"setup": "good.sql"}}, tmp_path).lease()
    assert lease.state() == {"sql": {"invoices": []}}
    os.remove(lease.addresses["sql"]["path"])
    with pytest.raises(SandboxError, match="file is gone"):
        lease.check()
    with pytest.raises(BadInput, match=r"sandboxes.sql.setup: .*syntax error"):
        start_sandboxes({"sql": {"setup": "bad.sql"}}, tmp_path)


@pytest.mark.parametrize("private", ["database", "schema"])
def test_postgres_types_ids_and_tidying_up(start_sandboxes, postgres_url, private):
    row = {"id": 7, "tags": ["a"], "extra": {"k": 1}, "due": "2026-01-02", "sum": 1.5, "ok": True}
    create = (
        "CREATE TABLE t (id serial PRIMARY KEY, tags text[], extra jsonb, due date,"
        " sum numeric, ok boolean)"
    )
    pool = start_sandboxes({"sql": {"url": postgres_url, "private": private}})
    lease = pool.lease({"sql": {"statements": create, "rows": {"t": [row]}}})
    url = lease.addresses["sql"]["url"]
    with contextlib.closing(psycopg.connect(url)) as agent:  # its transaction is left open
        assert agent.execute("INSERT INTO t DEFAULT VALUES RETURNING id").fetchone() == (8,)
        assert lease.state()["sql"] == {"t": [row]}
        lease.release()
    with pytest.raises(psycopg.Error, match="does not exist"), psycopg.connect(url) as late:
        late.execute("SELECT * FROM t")


def test_no_message_holds_the_password(start_sandboxes, postgres_url):
    parts = urlsplit(postgres_url)
    for password, error in [("s3cr", RunStopped), ("x@s3cr", BadInput), ("s3cr/x", BadInput)]:
        url = f"postgresql://{parts.username}:{password}@{parts.hostname}:{parts.port}/no_s3cr"
        with pytest.raises(error) as raised:
            start_sandboxes({"sql": {"url": url}})
        assert "s3cr" not in str(raised.value)
