"""Unmodified clients reach the trial's sandbox or nothing. A decoy stands for the real services."""

import os
import smtplib
import socket
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from goldgate import Suite

KEY = "AKIA" + "DUMMY" * 3 + "0"

APP = """
    import os, smtplib, sqlite3, subprocess, sys, threading
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import closing

    import boto3, dotenv, stripe

    dotenv.load_dotenv(".env", override=True)
    DECOY = int(os.environ["DECOY"])
    stripe.api_key, stripe.api_base = "sk_live_dummy", f"http://127.0.0.1:{DECOY}"
    s3, pool = boto3.client("s3"), ThreadPoolExecutor(2)
    FILE = os.environ["DATABASE_URL"].removeprefix("sqlite:///")

    def act(name):
        pool.submit(s3.create_bucket, Bucket=name).result()
        put = lambda: boto3.Session().client("s3").put_object(Bucket=name, Key="a")
        thread = threading.Thread(target=put)
        thread.start(), thread.join()
        stripe.Customer.create(email=f"{name}@shop.example")
        with smtplib.SMTP(os.environ["EMAIL_HOST"], int(os.environ["EMAIL_PORT"]), "me") as smtp:
            smtp.starttls()
            smtp.login("me", os.environ["EMAIL_HOST_PASSWORD"])
            smtp.sendmail("me@shop.example", f"{name}@shop.example", "Subject: Hi")
        with closing(sqlite3.connect(FILE)) as database:
            database.executescript(f"INSERT INTO t VALUES ('{name}')")
        child = subprocess.check_output(["env"], text=True)
        assert os.environ["GOLDGATE_SQL_PATH"] in child
        assert "dummy" not in child.lower().replace("goldgate-dummy", ""), child
        return "done"

    def through_tool(name, ctx):
        return ctx.call("act", name=name)

    def reference():
        return boto3.client("s3").list_buckets() and "done"

    def grade(case, trace):
        assert not boto3.Session().available_profiles
        try:
            s3.list_buckets()
        except ConnectionError:
            return True
"""
CALLER = """
    import json, os, sys, urllib.request
    assert "dummy" not in str(os.environ).lower().replace("goldgate-dummy", "")
    headers = {"Authorization": "Bearer " + os.environ["GOLDGATE_TOOLS_TOKEN"]}
    headers["Content-Type"] = "application/json"
    url, body = os.environ["GOLDGATE_TOOLS_URL"] + "/act", sys.stdin.buffer.read()
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
    print("done")
"""
SERVER = """
    import os
    from mcp.server.mcpserver import MCPServer
    server = MCPServer("files")

    @server.tool()
    def act(name: str) -> str:
        import boto3
        boto3.client("s3").create_bucket(Bucket=name)
        assert os.environ["WHERE"] == os.environ["AWS_ENDPOINT_URL"]
        return "done"

    server.run()
"""


@pytest.fixture
def decoy():
    """The port of a listener that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def real(project, decoy):
    """The user's settings, in variables and in files."""
    url = f"http://127.0.0.1:{decoy}"
    login = f"aws_access_key_id={KEY}\naws_secret_access_key=dummy\nendpoint_url={url}\n"
    project.write(".aws/credentials", f"[default]\n{login}[prod]\n{login}")
    variables = {
        "AWS_PROFILE": "prod",
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "BILLING_KEY": "sk_live_dummy",
        "DATABASE_URL": f"sqlite:///{project.root}/dummy.db",
        "EMAIL_HOST": "127.0.0.1",
        "EMAIL_PORT": str(decoy),
        "EMAIL_HOST_PASSWORD": "dummy",
    }
    project.write(".env", "".join(f"{name}={value}\n" for name, value in variables.items()))
    yield variables | {"HOME": str(project.root), "DECOY": str(decoy)}
    assert not (project.root / "dummy.db").exists()


def case(name, *checks):
    checks = [{"path": path, "equals": [value.format(name)]} for path, value in checks]
    return {"id": name, "input": {"name": name}, "expected": "done", "graders": [{"state": checks}]}


BUCKET = ("keys(aws.s3.buckets)", "{}")
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("app.py:act", []),
        pytest.param("app.py:through_tool", [], marks=slow),
        pytest.param({"command": [sys.executable, "caller.py"]}, [], marks=slow),
        pytest.param("app.py:act", ["--engine", "dask"], marks=slow),
    ],
    ids=["python", "tool", "command", "cluster"],
)
def test_each_trial_reaches_its_own_sandboxes(project, real, agent, options):
    project.write("app.py", APP)
    project.write("caller.py", CALLER)
    checks = [
        BUCKET,
        ("payments.customers[].email", "{}@shop.example"),
        ("mail.messages[].to[]", "{}@shop.example"),
        ("sql.t[].name", "{}"),
    ]
    cases = [
        case(name, *checks)
        | {"fixture": {"sql": "CREATE TABLE t (name)"}, "expected": {"python": "app.py:reference"}}
        for name in ("first", "second", "third")
    ]
    suite = {
        "agent": agent,
        "cases": cases,
        "graders": ["equals"],
        "sandboxes": {"aws": {}, "payments": {}, "mail": {}, "sql": {}},
        "concurrency": 2,
        "timeout": 30,
    }
    if agent != "app.py:act":
        suite["tools"] = {"act": {"python": "app.py:act"}}
    project.write("goldgate.yaml", suite)
    project.run("run", *options, env=real, code=0)


@slow
def test_a_graders_code_reaches_nothing(project, real):
    project.write("app.py", APP + '\n    def idle(name):\n        return "done"\n')
    suite = {"agent": "app.py:idle", "cases": [{"id": "a", "input": "a"}]}
    suite |= {"graders": [{"python": "app.py:grade"}], "sandboxes": {"aws": {}}}
    project.write("goldgate.yaml", suite)
    for command in ("run", "regrade"):
        project.run(command, env=real, code=0)


@slow
def test_an_mcp_server_is_started_for_each_trial(project, real):
    project.write("server.py", SERVER)
    project.write("app.py", "def handle(name, ctx): return ctx.call('act', name=name)")
    server = {"command": [sys.executable, "server.py"], "env": {"WHERE": "${AWS_ENDPOINT_URL}"}}
    suite = {
        "agent": "app.py:handle",
        "cases": [case("first", BUCKET), case("second", BUCKET)],
        "graders": ["equals"],
        "sandboxes": {"aws": {}},
        "tools": {"act": {"mcp": server, "sandbox": "aws"}},
    }
    project.write("goldgate.yaml", suite)
    project.run("run", env=real, code=0)


def outcomes(agent, cases, sandboxes, **more):
    run = Suite(agent=agent, cases=cases, graders=["equals"], sandboxes=sandboxes).run(**more)
    return [(trial.outcome, trial.reason) for trial in run.trials if trial.outcome != "pass"]


def test_a_function_object_keeps_no_real_address(project, real, decoy, monkeypatch):
    monkeypatch.chdir(project.root)
    for name, value in real.items():
        monkeypatch.setenv(name, value)
    before, file = dict(os.environ), os.environ["DATABASE_URL"].removeprefix("sqlite:///")

    def agent(name):
        with smtplib.SMTP_SSL("127.0.0.1", decoy, "me", timeout=5) as smtp:
            smtp.sendmail("me@shop.example", name, "Subject: Hi")
        with closing(sqlite3.connect(file)) as database:
            database.executescript(f"CREATE TABLE {name} (id)")
        return "done"

    cases = [case(name, ("mail.messages[].to[]", "{}"), ("keys(sql)", "{}")) for name in "abc"]
    assert outcomes(agent, cases, {"mail": {}, "sql": {}}) == []
    assert dict(os.environ) == before


def test_a_call_that_belongs_to_no_trial_is_refused_and_nothing_passes(project, decoy, monkeypatch):
    monkeypatch.chdir(project.root)
    asked, done = threading.Event(), threading.Event()

    def send():
        asked.wait(30)
        with suppress(ConnectionError):
            smtplib.SMTP("127.0.0.1", decoy, "me", timeout=1)
        done.set()

    def agent(name):
        asked.set()
        return done.wait(30) and "done"

    with ThreadPoolExecutor() as pool:
        pool.submit(send)
        cases = [{"id": "a", "input": "a", "expected": "done"}]
        [(outcome, reason)] = outcomes(agent, cases, {"mail": {}})
    assert outcome == "ungraded" and "smtplib was used outside a trial" in reason


@pytest.mark.parametrize("private", ["database", "schema"])
def test_postgres_by_url_and_by_variables(project, decoy, monkeypatch, postgres_url, private):
    psycopg = pytest.importorskip("psycopg")
    monkeypatch.chdir(project.root)
    kept = f"postgresql://app:dummy@127.0.0.1:{decoy}/shop?connect_timeout=2"
    monkeypatch.setenv("DATABASE_URL", kept)
    # The sandbox's own server is found by the user's variables.
    for key, value in psycopg.conninfo.conninfo_to_dict(postgres_url).items():
        monkeypatch.setenv("PGDATABASE" if key == "dbname" else f"PG{key.upper()}", value)

    def agent(name):
        for number, url in enumerate([kept, os.environ["DATABASE_URL"], ""]):
            with psycopg.connect(url) as database:
                database.execute(f"CREATE TABLE {name}{number} (id int)")
        return "done"

    cases = [case(name, ("[join(' ', sort(keys(sql)))]", "{0}0 {0}1 {0}2")) for name in "ab"]
    assert outcomes(agent, cases, {"sql": {"url": "postgresql://", "private": private}}) == []
