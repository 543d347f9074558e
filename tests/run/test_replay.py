import asyncio
import json
import os
import subprocess
import sys
import threading
import urllib.request
import uuid
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from vendor import Raw, Says
from vendor_formats import OpenAI

import goldgate
from goldgate.baseline.measure import measure_baseline
from goldgate.records.errors import BadInput
from goldgate.records.settings import Budget
from goldgate.report.markdown import markdown_summary
from goldgate.report.terminal import run_lines
from goldgate.run.config import RunConfig
from goldgate.run.pipeline import run_suite
from goldgate.run.recordings import today

CASES = [{"id": f"n{n}", "input": n, "expected": "late" if n < 3 else "sent"} for n in range(15)]
GATE = {"regression": {"margin": 0.3}}
REPEATS = 4
PLAYERS = ("small", "user", "judge")
PRICES = {"small": {"input": 1000, "output": 1000}}
AGENT = """
    import json, os, urllib.request

    def answer(n):
        status = os.environ.get("LATE", "late") if n < 3 else "sent"
        said = [{"role": "system", "content": f"Order {n}"}, {"role": "user", "content": status}]
        body = json.dumps({"model": "small", "messages": said}).encode()
        with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as r:
            return json.load(r)["choices"][0]["message"]["content"]
"""


def ask(ctx, *messages):
    body = json.dumps({"model": "small", "messages": messages}).encode()
    with urllib.request.urlopen(ctx.openai_base_url + "/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]


def reply_to(body):
    last = body["messages"][-1]
    if last["content"].startswith("Order"):
        return Says(calls=[("get_order", {})], input_tokens=90, output_tokens=10)
    return Says(last["content"], input_tokens=90, output_tokens=10)


def make_agent(late="late", prompt=lambda: "Help.", finish=str):
    def agent(n, ctx):
        said = [{"role": "system", "content": prompt()}, {"role": "user", "content": f"Order {n}"}]
        call = ask(ctx, *said)
        status = late if n < 3 else "sent"
        result = {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": status}
        return finish(ask(ctx, *said, call, result)["content"])

    return agent


class Shop:
    """A suite on the stand-in vendor, and its baseline."""

    def __init__(self, vendor, store):
        self.vendor, self.store = vendor, store
        self.keys = {"cases": CASES, "graders": ["equals"], "gate": GATE, "prices": PRICES}
        self.keys |= {"proxy": {"openai": vendor.url}, "concurrency": 4}

    def suite(self, agent=None, **keys):
        return goldgate.Suite(agent=agent or make_agent(), **self.keys | keys)

    def measure(self, agent=None, **keys):
        self.keys |= keys
        self.baseline = self.suite(agent).baseline(repeats=REPEATS, store=self.store)

    def gate(self, agent=None, keys=None, **options):
        self.vendor.requests.clear()
        options = {"baseline": self.baseline, "store": self.store} | options
        return self.suite(agent, **keys or {}).run(**options)


@pytest.fixture
def shop(vendor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vendor.reply = reply_to
    return Shop(vendor, tmp_path / "store" / "runs.db")


def test_an_unchanged_agent_passes_for_nothing_and_keeps_its_metrics(shop):
    shop.measure()
    run = shop.gate(budget={"trials": 1, "cost": 0.0001})
    assert (run.verdict.decision, shop.vendor.requests, run.results.warnings) == ("pass", [], [])
    figures = run.to_dict()["replay"]
    assert (figures["replayed"], figures["live"], figures["diverged"]) == (30, 0, 0)
    assert (figures["saved_tokens"], figures["saved_cost"]) == (3000, pytest.approx(3))
    assert run.metrics["mean_cost"] == pytest.approx(0.2)

    for live in (shop.gate(replay=False), shop.gate(keys={"replay": False})):
        assert live.verdict.decision == "pass"
        assert (live.results.replay.replayed, live.results.replay.live > 0) == (0, True)
    assert len(shop.vendor.requests) == live.results.replay.live


def test_a_broken_tool_is_blocked_under_the_margin_and_shown(shop):
    shop.measure()
    run = shop.gate(make_agent(late="<b>lost</b>"))
    assert run.verdict.decision == "block"
    figures = run.results.replay
    (group,) = figures.differences
    assert (group.where, group.before, group.after) == (
        "the result of `get_order`",
        "late",
        "<b>lost</b>",
    )
    assert figures.diverged == group.trials == group.passed_before == 3 * REPEATS
    assert figures.live == len(shop.vendor.requests) == group.finished  # the second call only
    sentence = (
        f"get_order changed, in 12 trials; 12 passed before, 0 of the {group.finished} run now"
    )
    assert sentence in " ".join(" ".join(run_lines(run.results)).split())
    assert "  - after: `<b>lost</b>`" in markdown_summary(run.results)

    again = shop.suite(make_agent()).regrade(run.id, baseline=shop.baseline, store=shop.store)
    assert again.results.replay.differences == [group]
    assert again.verdict.decision == "block"


def test_a_bug_after_the_reply_is_blocked_with_no_call(shop):
    shop.measure()
    run = shop.gate(make_agent(finish=lambda text: text.replace("late", "")))
    assert (run.verdict.decision, shop.vendor.requests) == ("block", [])
    assert run.results.replay.broken == 3 * REPEATS


def test_a_new_prompt_stops_the_probing_and_runs_live(shop):
    shop.measure()
    run = shop.gate(make_agent(prompt=lambda: "Be brief."))
    figures = run.results.replay
    assert (run.verdict.decision, figures.paired, figures.replayed) == ("pass", False, 0)
    assert figures.diverged == figures.probed < len(CASES) * REPEATS
    assert figures.live == len(shop.vendor.requests) == 2 * len(run.trials)


@pytest.mark.slow
def test_an_agent_that_leaves_the_proxy_is_not_paid_for_every_recording(shop):
    shop.measure()
    calls = []
    run = shop.gate(lambda n: calls.append(n) or CASES[n]["expected"])
    assert not run.results.replay.paired
    assert len(calls) - len(run.trials) < len(CASES) * REPEATS


@pytest.mark.parametrize("fault", ["missing", "damaged", "expired"])
def test_recordings_that_cannot_serve_give_a_live_gate_and_one_line(shop, tmp_path, fault):
    shop.measure()
    if fault == "expired":
        shop.baseline.recordings.expires -= timedelta(31)
    goldgate.write_baseline(shop.baseline, path := tmp_path / "last.json")
    kept = tmp_path / "last.recordings"
    if fault == "missing":
        kept.unlink()
    elif fault == "damaged":
        kept.write_bytes(kept.read_bytes()[:-1])
    run = shop.gate(baseline=path)
    (line,) = run.results.warnings
    assert fault in line and "runs live" in line
    assert (run.verdict.decision, run.results.replay.replayed) == ("pass", 0)


def test_a_budget_counts_live_calls_only_and_resuming_pays_for_none_twice(shop):
    shop.measure()
    other = make_agent(late="late ", finish=str.strip)
    stopped = shop.gate(other, budget={"cost": 0.25})
    assert stopped.verdict.decision == "inconclusive"
    assert len(shop.vendor.requests) == 2  # at 0.1 each, where a whole trial counts 0.2
    run = shop.gate(other, resume=True)
    assert (run.id, run.verdict.decision) == (stopped.id, "pass")
    assert run.results.replay.live == 2 + len(shop.vendor.requests)


@pytest.mark.slow
def test_resuming_without_replay_drops_the_replayed_trials(shop):
    shop.measure()
    other = make_agent(late="late ", finish=str.strip)
    assert shop.gate(other, budget={"trials": 1}).results.replay.replayed
    run = shop.gate(other, resume=True, replay=False)
    assert (run.verdict.decision, run.results.replay.replayed) == ("pass", 0)


def test_another_model_version_ends_replay(shop):
    shop.measure()

    def newer(body):
        says = Says("late") if body["messages"][2:] else reply_to(body)
        return Raw(json.dumps(OpenAI.whole(body, says) | {"model": "small-2"}))

    shop.vendor.reply = newer
    run = shop.gate(make_agent(late="late "))  # the new model is right on just the touched trials
    assert "is now small-2" in run.results.warnings[0]
    assert (run.verdict.decision, run.results.replay.replayed) == ("block", 0)


@pytest.mark.slow
def test_a_tool_that_changes_the_real_world_is_never_called_for_a_replay(shop):
    paid = []

    def agent(n, ctx):
        ctx.call("pay")
        return make_agent()(n, ctx)

    tools = {"pay": {"risk": "money_movement", "live": True, "python": lambda: paid.append(1)}}
    shop.measure(agent, tools=tools)
    assert len(paid) == len(CASES) * REPEATS
    paid.clear()
    run = shop.gate(agent)
    assert (len(paid), run.results.replay.replayed) == (len(run.trials), 0)
    assert any("--repeat-live" in warning for warning in run.results.warnings)
    assert shop.gate(agent, repeat_live=True).results.replay.live == 0


@pytest.mark.slow
def test_a_model_agent_its_user_and_its_judge_replay_in_a_fresh_store(vendor):
    def reply(body):
        if body["model"] == "judge":
            return {"reason": "Fine.", "tone": 5}
        return f"{body['model']} says {uuid.uuid4().hex[:6]}"

    def suite(**agent):
        model = {name: {"model": f"openai/{name}", "base_url": vendor.url} for name in PLAYERS}
        return goldgate.Suite(
            agent=model["small"] | agent,
            user=model["user"],
            graders=[{"rubric": model["judge"] | {"criteria": {"tone": "Warm."}}}],
            cases=[{"id": n, "user": {"goal": f"Ask {n}.", "max_turns": 1}} for n in "abcdef"],
            gate={"regression": {"margin": 0.5}},
        )

    vendor.reply = reply
    baseline = suite().baseline(repeats=REPEATS, store=":memory:")
    vendor.requests.clear()
    run = suite().run(baseline=baseline, store=":memory:")
    assert (run.verdict.decision, vendor.requests) == ("pass", [])
    assert run.results.replay.replayed == len(PLAYERS) * len(run.trials)

    run = suite(prompt="Be brief.").run(baseline=baseline, store=":memory:")
    assert (run.verdict.decision, run.results.replay.paired) == ("pass", False)
    assert run.results.replay.live == len(vendor.requests) == len(PLAYERS) * len(run.trials)


def test_a_bad_pattern_is_refused(shop):
    with pytest.raises(BadInput, match="replay"):
        shop.suite(replay={"ignore": ["("]}).run(store=":memory:")


def test_only_the_baseline_says_what_is_ignored(shop):
    shop.measure()
    run = shop.gate(make_agent(late="lost"), keys={"replay": {"ignore": ["late|lost"]}})
    assert run.verdict.decision == "block"


def measure(suite):

    return asyncio.run(
        measure_baseline(suite._config, RunConfig(repeats=REPEATS, store=":memory:"))
    )


@pytest.mark.slow
def test_baseline_shows_what_varies_and_its_advice_works(shop):
    agent = make_agent(prompt=lambda: f"Help. Request {uuid.uuid4()}.")
    (warning,) = [w for w in measure(shop.suite(agent)).warnings if "varied" in w]
    assert "In 15 of 15 trials" in warning
    pattern = warning.partition("add '")[2].partition("' to `replay.ignore`")[0]
    shop.measure(agent, replay={"ignore": [pattern]})
    assert (shop.gate(agent).verdict.decision, shop.vendor.requests) == ("pass", [])


def test_baseline_finds_todays_date(shop):

    def warns(**keys):
        suite = shop.suite(make_agent(prompt=lambda: f"It is {today()}."), cases=CASES[:2], **keys)
        return any("today's date" in warning for warning in measure(suite).warnings)

    assert warns() and not warns(replay={"ignore": [r"\d{4}-\d\d-\d\d"]})


@pytest.mark.slow
def test_a_golden_that_failed_in_a_recording_is_named_and_runs_live(shop):
    answers = iter(["wrong"])
    shop.vendor.reply = lambda body: (
        next(answers, "late")
        if body["messages"][1]["content"] == "Order 0" and body["messages"][2:]
        else reply_to(body)
    )
    shop.keys["cases"] = [CASES[0] | {"golden": True}, CASES[1] | {"golden": True}, *CASES[2:]]
    measured = measure(shop.suite())
    assert any(warning.endswith("will run live: n0.") for warning in measured.warnings)
    shop.baseline = measured.baseline
    assert shop.gate().verdict.decision == "pass"
    assert {body["messages"][1]["content"] for body in shop.vendor.requests} == {"Order 0"}


@pytest.fixture
def released(project, vendor):
    """A repository whose main branch has a baseline."""
    project.write("agent.py", AGENT)
    suite = {"agent": "agent.py:answer", "cases": CASES, "graders": ["equals"], "gate": GATE}
    project.write("goldgate.yaml", suite | {"proxy": {"openai": vendor.url}, "concurrency": 2})
    vendor.reply = lambda body: body["messages"][-1]["content"]
    project.run("baseline", "--repeats", REPEATS, code=0)
    for words in ("init -qb main", "add -A", "-c user.name=a -c user.email=a@b.c commit -qm a"):
        subprocess.run(["git", *words.split()], cwd=project.root, check=True)
    vendor.requests.clear()
    return project


@pytest.mark.slow
def test_a_pull_request_replays_the_target_branchs_recordings(released, vendor):
    (released.root / "goldgate.baseline.recordings").write_bytes(b"swapped")
    flags = "--store", ":memory:", "--html", "report.html"
    found = released.json("run", *flags, env={"GITHUB_BASE_REF": "main"}, code=0)
    assert (found["replay"]["replayed"], vendor.requests) == (len(CASES), [])
    assert "15 replayed, 0 live" in (released.root / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("late", "code"), [("late", 0), ("lost", 1)])
def test_shards_replay_and_merge_pairs_them(released, vendor, late, code):
    for shard in "12":
        done = released.run("run", "--shard", f"{shard}/2", "--json", env={"LATE": late})
        released.write(f"{shard}.json", done.stdout)
    figures = released.json("merge", "1.json", "2.json", code=code)["replay"]
    assert figures["paired"] and figures["replayed"]
    assert (figures["live"], figures["diverged"]) == (len(vendor.requests), code * 3 * REPEATS)
    assert bool(vendor.requests) == bool(code)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "refusal"),
    [({"recordings": "0" * 64}, "another baseline"), ({"ended": "a new model"}, "--no-replay")],
)
def test_merge_refuses_replays_that_cannot_count(released, edit, refusal):
    for shard in "12":
        results = released.json("run", "--shard", f"{shard}/2")
        results["shard"]["replay"] |= edit if shard == "2" else {}
        released.write(f"{shard}.json", results)
    assert refusal in released.run("merge", "1.json", "2.json", code=2).stderr


@pytest.mark.slow
def test_pytest_replays_unless_told_not_to(released, vendor):
    def pytest_run(*flags):
        words = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *flags]
        subprocess.run(words, cwd=released.root, check=True, capture_output=True)

    pytest_run()
    assert not vendor.requests
    pytest_run("--goldgate-no-replay")
    assert vendor.requests


@pytest.mark.slow
def test_a_cluster_records_and_replays(released, vendor):
    pytest.importorskip("distributed")
    (released.root / "goldgate.baseline.json").unlink()
    released.run("baseline", "--repeats", REPEATS, "--engine", "dask", code=0)
    released.write("agent.py", AGENT.replace('"late")', '"lost")'))
    vendor.requests.clear()
    figures = released.json("run", "--engine", "dask", code=1)["replay"]
    assert (figures["diverged"], figures["live"]) == (3 * REPEATS, len(vendor.requests))
    assert figures["differences"][0]["after"] == "lost"


def test_a_resumed_baseline_keeps_the_calls_from_before(shop):

    def run(**options):
        options = RunConfig(store=shop.store, gated=False, keep_calls=True, **options)
        return asyncio.run(run_suite(shop.suite()._config, options))

    assert len(run(budget=Budget(trials=5)).recordings) == 5
    (spool,) = shop.store.parent.glob("*-calls/*")
    spool.write_bytes(spool.read_bytes() + bytes(7) + b"\x50half a trial")
    recordings = run(resume=True).recordings
    assert [len(each.calls) for each in recordings] == [2] * len(CASES)

    shop.vendor.requests.clear()
    assert len(run(recordings=recordings[1:]).recordings) == len(CASES)
    assert len(shop.vendor.requests) == 2


@pytest.mark.slow
def test_only_live_passes_clear_a_live_block(shop):
    shop.measure()
    shop.vendor.reply = lambda body: Says("The provider has changed.")
    assert shop.gate(replay=False).verdict.decision == "block"
    shop.vendor.reply = reply_to
    runs = [shop.gate(replay=replay) for replay in (True, True, False, True, False, True)]
    assert [run.verdict.decision for run in runs] == ["inconclusive"] * 4 + ["pass"] * 2
    assert "--no-replay" in runs[0].verdict.checks[-1].reason


def write_suite(project, vendor, agent):
    vendor.reply = lambda body: Says(body["messages"][-1]["content"])
    keys = {"cases": CASES, "graders": ["equals"], "gate": GATE, "proxy": {"openai": vendor.url}}
    project.write("agent.py", AGENT)
    project.write("goldgate.yaml", keys | {"agent": agent, "concurrency": 2})


@pytest.mark.slow
def test_stored_runs_give_their_recordings_or_say_that_they_have_none(project, vendor):
    write_suite(project, vendor, "agent.py:answer")
    (first,) = project.json("baseline", "--repeats", 2, code=0)["runs"]
    (project.root / "goldgate.baseline.json").unlink()
    project.run("baseline", "--from-run", first, "--repeats", REPEATS, code=0)
    figures = project.json("run", code=0)["replay"]
    assert (figures["probed"], figures["live"]) == (REPEATS * len(CASES), 0)

    live = project.json("run", "--no-replay", "--repeats", REPEATS, code=0)["run"]
    project.run("baseline", "--from-run", live, code=0)
    assert project.json("run", code=0)["replay"]["live"] == 0
    shown = project.run("baseline", "--from-run", live, "--accept-changes", code=0).stdout
    for words in ("has no recordings", "the deletion of goldgate.baseline.recordings"):
        assert words in " ".join(shown.split())


@pytest.fixture
def endpoint():
    class Agent(BaseHTTPRequestHandler):
        def do_POST(self):
            n = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["n"]
            ctx = SimpleNamespace(openai_base_url=self.headers["X-Goldgate-Openai-Base-Url"])
            status = os.environ.get("LATE", "late") if n < 3 else "sent"
            said = {"role": "system", "content": f"Order {n}"}, {"role": "user", "content": status}
            answer = ask(ctx, *said)["content"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Agent) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"http": f"http://127.0.0.1:{server.server_port}", "body": {"n": "{{input}}"}}
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["command", "endpoint"])
def test_commands_and_endpoints_are_replayed(project, vendor, endpoint, monkeypatch, kind):
    call = "import agent, sys; print(agent.answer(int(sys.argv[1])))"
    command = {"command": [sys.executable, "-S", "-c", call, "{{input}}"]}
    write_suite(project, vendor, command if kind == "command" else endpoint)
    project.run("baseline", "--repeats", REPEATS, code=0)
    vendor.requests.clear()
    assert project.json("run", code=0)["replay"]["replayed"] and not vendor.requests
    monkeypatch.setenv("LATE", "lost")
    (difference,) = project.json("run", env={"LATE": "lost"}, code=1)["replay"]["differences"]
    assert (difference["after"], difference["trials"]) == ("lost", 3 * REPEATS)


@pytest.mark.slow
@pytest.mark.parametrize("proxy", [True, False])
def test_a_tool_that_is_never_called_prolongs_no_gate(shop, proxy):
    def make(late):
        def agent(n, ctx):
            status = late if n < 3 else "sent"
            return ask(ctx, {"role": "user", "content": status})["content"] if proxy else status

        return agent

    def count_trials(**keys):
        keys |= {"gate": {"regression": {"margin": 0.05}}} | ({} if proxy else {"proxy": None})
        shop.keys |= keys
        shop.baseline = shop.suite(make("late")).baseline(repeats=40, store=shop.store)
        runs = [shop.gate(make(late), seed=1) for late in ("late", "lost")]
        assert [run.verdict.decision for run in runs] == ["pass", "block"]
        return [len(run.trials) for run in runs]

    plain, with_tool = count_trials(), count_trials(tools={"pay": {"returns": "paid"}})
    assert all(ours <= usual + 20 for usual, ours in zip(plain, with_tool, strict=True))


STREAMING_BOT = """
    import json, os, urllib.request
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Bot(BaseHTTPRequestHandler):
        def do_POST(self):
            n = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["n"]
            said = [{"role": "user", "content": open("late").read() if n < 3 else "sent"}]
            body = json.dumps({"model": "small", "messages": said, "stream": True}).encode()
            url = self.headers["X-Goldgate-Openai-Base-Url"] + "/chat/completions"
            with urllib.request.urlopen(url, body) as reply:
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.writelines(reply)

    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Bot).serve_forever()
"""


@pytest.mark.slow
def test_an_endpoint_that_streams_its_models_reply_is_replayed(shop, project):
    project.write("bot.py", STREAMING_BOT)
    project.write("late", "late")
    agent = {"serve": [sys.executable, "bot.py"], "http": "http://127.0.0.1:${PORT}/"}
    agent["body"] = {"n": "{{input}}"}
    shop.measure(agent)
    run = shop.gate(agent)
    assert run.verdict.decision == "pass" and not shop.vendor.requests
    assert all(trial.outcome == "pass" and trial.replay.replayed for trial in run.trials)
    project.write("late", "lost")
    assert shop.gate(agent).verdict.decision == "block"
    assert {body["messages"][0]["content"] for body in shop.vendor.requests} == {"lost"}


@pytest.mark.slow
def test_a_tool_that_is_never_called_prolongs_no_renewal(shop, tmp_path):
    def count_calls(**keys):
        file = tmp_path / f"baseline-{len(keys)}.json"
        suite = shop.suite(
            lambda n, ctx: ask(ctx, {"role": "user", "content": "sent"})["content"],
            gate={"regression": GATE["regression"] | {"baseline": str(file)}},
            **keys,
        )
        goldgate.write_baseline(suite.baseline(repeats=REPEATS, store=shop.store), file)
        shop.vendor.requests.clear()
        suite.baseline(store=shop.store, replay=False)
        return len(shop.vendor.requests)

    assert count_calls(tools={"pay": {"returns": "paid"}}) == count_calls() > 0
