import contextlib
import socket
import subprocess
import sys
import time

import pytest
from jsonschema import Draft202012Validator

from goldgate.records.errors import BadInput
from goldgate.suite.schema import suite_schema
from goldgate.tools.sandboxes.base import SandboxError
from goldgate.tools.sandboxes.process import SandboxServer


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ({"mial": {}}, r"sandboxes.mial: unknown sandbox 'mial'\nDid you mean 'mail'"),
        ({"db": {"kind": "sqll"}}, r"sandboxes.db.kind: unknown sandbox"),
        ({"sql": {"setpu": "x"}}, r"sandboxes.sql.setpu: unknown key"),
        ({"sql": {"setup": "none.sql"}}, r"sandboxes.sql.setup: none.sql cannot be read"),
        ({"sql": True}, r"sandboxes.sql: expected a mapping"),
    ],
)
def test_bad_options_say_where(start_sandboxes, specs, message):
    with pytest.raises(BadInput, match=message):
        start_sandboxes(specs)


@pytest.mark.parametrize(
    ("specs", "module", "extra"),
    [
        ({"payments": {}}, "localstripe", "payments"),
        ({"mail": {}}, "aiosmtpd.smtp", "mail"),
        ({"sql": {"url": "${UNSET_URL}"}}, "psycopg", "postgres"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(start_sandboxes, monkeypatch, specs, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BadInput, match=rf"pip install .*goldgate\[{extra}\]"):
        start_sandboxes(specs)


def test_two_of_a_kind_keep_apart(start_sandboxes):
    pool = start_sandboxes({"sql": None, "old-ledger": {"kind": "sql"}})
    lease = pool.lease({"old-ledger": "CREATE TABLE t (a)", "other": 1})
    assert pool.levels == {"sql": "emulator", "old-ledger": "emulator"}
    assert lease.state() == {"sql": {}, "old-ledger": {"t": []}}
    assert lease.environment["DATABASE_URL"] == lease.addresses["sql"]["url"]
    assert lease.environment["GOLDGATE_OLD_LEDGER_PATH"] == lease.addresses["old-ledger"]["path"]


def test_a_server_that_cannot_start_says_why():
    with (
        contextlib.closing(SandboxServer("no_such_module")) as server,
        pytest.raises(SandboxError, match=r"exited with code 1: .*No module named no_such_module"),
    ):
        server.running()


def test_no_server_outlives_a_killed_run():
    script = """
import asyncio, pathlib, sys
from goldgate.tools.sandboxes.pool import Sandboxes
async def main():
    pool = Sandboxes({"payments": {}}, root=pathlib.Path(), concurrency=1, timeout=30)
    await pool.start()
    address = (await pool.lease(None)).addresses["payments"]["api_base"]
    print(address.rpartition(":")[2], "localstripe" in sys.modules, flush=True)
    await asyncio.sleep(60)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as run:
        try:
            port, imported = run.stdout.readline().split()
            socket.create_connection(("127.0.0.1", port)).close()
        finally:
            run.kill()
    assert imported == "False"
    with pytest.raises(ConnectionError):
        for _ in range(600):
            socket.create_connection(("127.0.0.1", port)).close()
            time.sleep(0.05)


def test_the_schema_knows_each_kinds_options():
    valid = Draft202012Validator(suite_schema()).is_valid
    hosted = {"kind": "hosted", "url": "u", "key": "${K}"}
    assert valid({"sandboxes": {"mail": None, "sql": {"private": "schema"}, "payments": hosted}})
    assert valid({"graders": [{"state": [{"path": "a", "equals": None}]}]})
    for bad in ({"db": {}}, {"sql": {"ulr": "x"}}, {"hosted": None}, {"a": {"kind": "hosted"}}):
        assert not valid({"sandboxes": bad})
