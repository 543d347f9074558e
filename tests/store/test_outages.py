"""The connection to a real server is really cut."""

import asyncio
import json
import re
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer
from msgspec.structs import replace
from stores import on_server

import goldgate
from goldgate.production.intake import Intake
from goldgate.records.errors import RunStopped
from goldgate.store.postgres import database as postgres
from goldgate.store.postgres.connection import PostgresConnection
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.web.app import make_app

pytestmark = pytest.mark.slow

CASES = [{"id": f"c{n}", "input": n, "expected": n} for n in range(40)]
IDS = [case["id"] for case in CASES]
AGENT = """
def answer(n):
    with open("calls", "a") as log:
        log.write(f"{n}\\n")
    return n
"""


@pytest.mark.parametrize("delivers", [False, True], ids=["request lost", "answer lost"])
def test_a_run_stops_and_resumes_with_each_trial_once(project, relay, delivers):
    project.write("agent.py", AGENT)
    keys = {"agent": "agent.py:answer", "cases": CASES, "graders": ["equals"], "concurrency": 2}
    project.write("goldgate.yaml", {"name": "goldgate"} | keys)
    relay.trip, relay.delivers = (b"INSERT INTO trials", 8), delivers
    stopped = project.run("run", "--json", "--store", relay.url, code=3)
    assert re.search(r"(?s)connection to the store .* was lost.*--resume", stopped.stderr)
    assert len(stopped.stderr.partition("Error:")[2].splitlines()) == 2
    assert json.loads(stopped.stdout)["exit_code"] == 3
    assert relay.password not in stopped.stdout + stopped.stderr
    results = project.json("run", "--resume", "--store", relay.url, code=0)
    assert [trial["case"] for trial in results["trials"]] == IDS
    calls = Counter((project.root / "calls").read_text().split())
    assert len(calls) == len(IDS) and calls.total() <= len(IDS) + 2
    assert len(Store(relay.url, Path()).runs()) == 1


def test_a_drop_at_the_judges_cache_stores_no_ungraded_trial(relay, vendor):
    vendor.reply = {"reason": "The same.", "correct": True}
    judge = {"judge": {"model": "openai/m", "base_url": vendor.url}}
    suite = goldgate.Suite(
        name="goldgate", agent=lambda n: n, cases=CASES[:6], graders=[judge], concurrency=1
    )
    relay.trip = (b"FROM replies", 3)
    with pytest.raises(RunStopped, match=r"(?s)was lost.*2 trials safe.*--resume"):
        suite.run(store=relay.url)
    run = suite.run(store=relay.url, resume=True)
    assert [trial.outcome for trial in run.trials] == ["pass"] * 6


def test_a_run_that_the_server_hangs_up_on_says_why(shared):
    def agent(n):
        if n == 5 and not hung_up:
            ours = "FROM pg_stat_activity WHERE application_name = 'doomed'"
            hung_up.extend(on_server(shared, f"SELECT pg_terminate_backend(pid, 9000) {ours}"))
        return n

    hung_up = []
    suite = goldgate.Suite(
        name="goldgate", agent=agent, cases=CASES, graders=["equals"], concurrency=1
    )
    with pytest.raises(RunStopped, match=r"(?s)was lost.*5 trials safe"):
        suite.run(store=f"{shared}&application_name=doomed")
    assert [trial.case for trial in suite.run(store=shared, resume=True).trials] == IDS


def test_a_server_that_falls_silent_is_given_up_on(relay, monkeypatch):
    with closing(Store(relay.url, Path()).database) as database:
        assert list(database.query("SELECT 1")) == [(1,)]
        relay.frozen = True
        with monkeypatch.context() as patch, pytest.raises(RunStopped, match="no answer for"):
            patch.setattr(PostgresConnection, "silence_seconds", 0.3)
            database.write("INSERT INTO baselines VALUES (?, ?)", [("a", "b")])
        relay.frozen = False
        assert list(database.query("SELECT count(*) FROM baselines")) == [(0,)]


def test_taking_in_traces_does_not_lengthen_the_wait_for_a_silent_server(relay, monkeypatch):
    monkeypatch.setattr(postgres, "_LONG_SECONDS", 5)
    with closing((store := Store(relay.url, Path())).database):
        Intake(SuiteConfig({"name": "goldgate"}), store).take(
            [("line 1", {"id": "t", "time": "2026-01-17T02:17:00Z"})]
        )
        relay.frozen = True
        monkeypatch.setattr(PostgresConnection, "silence_seconds", 0.3)
        with pytest.raises(RunStopped, match=r"no answer for 0\.3 seconds"):
            store.runs()


def test_a_writer_that_waits_in_vain_says_for_what(shared):
    busy, waiting = (Store(shared, Path()).database for _ in range(2))
    with closing(busy), closing(waiting), busy.transaction():
        waiting.execute("SET lock_timeout = 50")
        with pytest.raises(RunStopped, match="such as a copy"), waiting.transaction():
            pass


def test_resume_passes_over_the_runs_of_other_commits_and_checkouts(shared):
    suite = goldgate.Suite(
        name="goldgate", agent=lambda n: n, cases=CASES, graders=["equals"], concurrency=1
    )
    ours = suite.run(store=shared, budget={"trials": 5})
    with closing((store := Store(shared, Path())).database):
        record = store.find(ours.id, None).record
        store.create(replace(record, id="checkout", folder="/elsewhere"), [], [])
        versions = replace(record.versions, git_commit="another")
        store.create(replace(record, id="commit", versions=versions), [], [])
    resumed = suite.run(store=shared, resume=True)
    assert (resumed.id, len(resumed.trials)) == (ours.id, len(CASES))


def test_the_web_app_recovers(relay):
    trace = json.dumps({"id": "t", "time": "2026-01-17T02:17:00Z"})
    run = goldgate.Suite(name="goldgate", agent=lambda n: n, cases=CASES, graders=["equals"]).run(
        store=relay.url
    )

    async def visit(client):
        replies = [await client.post("/api/ingest", data=trace)]
        for path in ("/", f"/runs/{run.id}", "/production", "/review"):
            replies.append(await client.get(path, headers={"Accept": "text/html"}))
        assert not [reply for reply in replies if relay.password in await reply.text()]
        return {reply.status for reply in replies}

    async def through_an_outage():
        app = make_app(SuiteConfig({"name": "goldgate"}), Store(relay.url, Path()))
        async with TestClient(TestServer(app)) as client:
            assert await visit(client) == {200}
            relay.cut()  # and is back before anyone asks
            assert await visit(client) == {200}
            relay.down = True
            relay.cut()
            assert await visit(client) == {503}
            relay.down = False
            assert await visit(client) == {200}

    asyncio.run(through_an_outage())
