import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from stores import on_server

import goldgate
from goldgate.core import secrets
from goldgate.records.errors import BadInput
from goldgate.store.location import store_flags
from goldgate.store.runs import Store

SUITE = {"name": "s", "agent": "agent.py:echo", "cases": [{"id": "a", "input": 1, "expected": 1}]}


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})


@pytest.fixture
def listener():
    """A port of our own, which refuses connections until it listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


@pytest.fixture
def host(listener):
    return f"127.0.0.1:{listener.getsockname()[1]}"


def refusal(location, root=Path()):
    with pytest.raises(BadInput) as refused:
        Store(location, root).runs()
    return str(refused.value)


# The halves of the password are too short and plain to be caught by redaction.
@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("postgresql://me:zig@HOST/db", "Connection refused"),
        (" POSTGRES://me:zig%40zag@HOST/db\n", "Connection refused"),
        ("postgresql://me:zig?zag#@HOST/db", "Connection refused"),
        ("postgresql://HOST/db?user=me&password=zig&sslpassword=zag", "Connection refused"),
        ("postgresql://HOST/db?pass%77ord=zig#zag", "Connection refused"),
        ("postgresql://me:zig@HOST/db?sslmode=odd", "sslmode"),
        ("postgresql://me:zig@HOST/db?connect_timeout=soon", "connect_timeout"),
        ("postgresql://me:zig@zag@HOST/db", "not a valid"),
        ("postgresql://me:zig/zag@HOST/db", "not a valid"),
        ("postgresql://me:1/zag@HOST/db", "not a valid"),
        ("postgresql://me:zig%zag@HOST/db", "not a valid"),
        ("postgresql://me:zig%ffzag@HOST/db", "not a valid"),
        ("postgresql://me:zig/db", "not a valid"),
        ("postgresql://me:zig@[HOST/db", "not a valid"),
        ("postgresql://HOST/db?password=zig&zag", "not a valid"),
        ("postgresql://HOST/db?password=zig&zag=1", "not a valid"),
        ("postgresql://HOST/db&password=zig", "not a valid"),
        ("postgresql:/me:zig@HOST/db", "not a valid"),
        ("postgresql//me:zig@HOST/db", "not a valid"),
        ("postgresql+psycopg://me:zig@HOST/db", "not a valid"),
        ("me:zig@HOST/db", "not a valid"),
        ("user=me password=zig", "not a valid"),
        ("mysql://me:zig@HOST/db", "not supported"),
    ],
)
def test_no_refusal_shows_the_password(address, cause, host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    message = refusal(address.replace("HOST", host))
    assert cause in message
    assert "zig" not in message and "zag" not in message
    assert not list(tmp_path.iterdir())


def test_a_server_that_does_not_answer_is_given_up_on(listener, host):
    listener.listen()
    assert "timeout" in refusal(f"postgresql://me@{host}/db?connect_timeout=2")


def test_a_wrong_password_and_a_missing_database_are_named(postgres_url):
    parts = urlsplit(postgres_url)
    message = refusal(postgres_url.replace(parts.password, "zig"))
    assert "password authentication failed" in message and "zig" not in message
    message = refusal(parts._replace(path="/no_such").geturl())
    assert '"no_such" does not exist' in message and parts.password not in message


def test_a_user_who_may_only_read_can_report_and_not_run(shared, postgres_url):
    suite = goldgate.Suite(**SUITE | {"agent": lambda x: x}, graders=["equals"])
    run, name, parts = suite.run(store=shared), shared.rpartition("%3D")[2], urlsplit(shared)
    grants = (
        f"GRANT {right} SCHEMA {name} TO {name}"
        for right in ("USAGE ON", "SELECT ON ALL TABLES IN")
    )
    on_server(postgres_url, f"CREATE ROLE {name} LOGIN PASSWORD 'p@ss/1?'", *grants)
    try:
        reader = shared.replace(
            f"{parts.username}:{parts.password}", f"{name}:{quote('p@ss/1?', '')}"
        )
        assert Store(reader, Path()).find(None, None).results() == run.results
        with pytest.raises(BadInput, match="permission denied for table runs"):
            suite.run(store=reader)
    finally:
        on_server(postgres_url, f"DROP OWNED BY {name}", f"DROP ROLE {name}")


def test_the_command_refuses_before_the_agent_is_called(project, host):
    project.write("agent.py", "def echo(x): open('called', 'w')")
    project.write("goldgate.yaml", SUITE | {"graders": ["equals"]})
    done = project.run("run", "--json", "--store", f"postgres://me:zig@{host}/db", code=2)
    assert f"postgresql://me@{host}/db: the store cannot be reached" in done.stderr
    assert "cannot be reached" in done.stdout and "zig" not in done.stdout + done.stderr
    assert not (project.root / "called").exists()


def test_a_suggested_command_has_no_password(host, monkeypatch):
    url = f"postgresql://me:zig@{host}/db?password=zag&sslmode=require"
    assert store_flags(url) == ["--store", f"postgresql://me@{host}/db?sslmode=require"]
    assert (store_flags(Path("runs")), store_flags(None)) == (["--store", "runs"], [])
    monkeypatch.setenv("GOLDGATE_STORE", url)
    assert store_flags(url) == []


def test_sqlite_needs_no_psycopg_and_postgres_says_how_to_get_it(host, tmp_path):
    script = f"""
import pathlib, sys
sys.modules["psycopg"] = None
import goldgate.store_copy.command
from goldgate.store.runs import Store
print(*Store(None, pathlib.Path()).database.query("SELECT count(*) FROM runs"))
Store("postgresql://{host}/db", pathlib.Path())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "(0,)\n"
    assert "pip install 'path/to/goldgate[postgres]'" in done.stderr
