import json
import runpy
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import goldgate
from goldgate.core.secrets import redact
from goldgate.core.shapes import convert
from goldgate.core.times import DAY
from goldgate.production.monitor import monitor
from goldgate.production.records import METRICS
from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.stats.exact import rise_p_value
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig

END = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
IDS = count()


def traces(times, days_ago=0.5, **keys):
    time = datetime.fromtimestamp(END - days_ago * DAY, UTC).isoformat()
    return [{"id": f"t-{next(IDS)}", "time": time, **keys} for _ in range(times)]


def asked(times, decision, reason=None, days_ago=0.5, tool="pay", playbook="dunning"):
    action = {"tool": tool, "args": {}, "approval": {"decision": decision, "reason": reason}}
    return traces(times, days_ago, playbook=playbook, label=True, actions=[action])


class Watched:
    def __init__(self, store):
        self.store = store

    def add(self, *groups):
        entries = [convert(entry, Trace) for group in groups for entry in group]
        ProductionStore(self.store, "shop").add(entries)

    def report(self, as_of=END, tools=None, **settings):
        source = SuiteConfig({"name": "shop", "tools": tools or {}, "monitor": settings})
        return monitor(source, self.store, as_of=as_of, notify=True)

    def alerts(self, **options):
        return [alert.name for alert in self.report(**options).alerts]


@pytest.fixture
def shop(store):
    return Watched(store)


@pytest.fixture
def receiver(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.posts.append(body)
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/hush-hush")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_an_empty_store_is_an_alert(project, location):
    project.write("goldgate.yaml", {"name": "shop"})
    found = project.json("monitor", code=1)
    assert [alert["name"] for alert in found["alerts"]] == ["no_data"]
    assert found["metrics"] == found["intervals"] == dict.fromkeys(METRICS)
    assert "2026-01-31" in project.run("monitor", "--as-of", "yesterday", code=2).stderr


def test_figures_count_what_is_known_and_nothing_later(shop):
    shop.add(
        traces(6, label=True, seconds=10, usage={"cost": 0.5}),
        traces(1, label=False, seconds=80),
        traces(1, label=False, escalated=True),
        traces(12),
        traces(4, days_ago=45, label=True),
        traces(9, days_ago=0, label=False),
        traces(9, days_ago=61, label=False),
    )
    report = shop.report()
    assert (report.traces, report.reviewed, report.counts["mean_seconds"]) == (20, 8, 7)
    assert list(report.metrics.values()) == [0.75, 0.125, 20, 0.05, None, 0.5, 0, None, None]
    assert report.intervals["accuracy"] == pytest.approx((0.4093, 0.9285), abs=1e-4)
    assert report.intervals["mean_seconds"] == pytest.approx((0, 44.47), abs=0.01)
    assert report.intervals["mean_cost"] is None
    assert (report.change["accuracy"], report.change["mean_cost"]) == (-0.25, None)
    assert [day.traces for day in report.daily] == [0] * 29 + [20]


def test_the_gap_is_to_the_last_whole_run(shop, location):
    cases = [{"id": "a", "input": 1, "expected": 1, "golden": True}]
    cases.append({"id": "b", "input": 2, "expected": 3})
    suite = goldgate.Suite(name="shop", agent=lambda x: x, cases=cases, graders=["equals"])
    whole = suite.run(store=location)
    suite.run(store=location, golden_only=True)
    shop.store = Store(location, Path.cwd())
    shop.add(traces(1, days_ago=(END - datetime.now(UTC).timestamp()) / DAY + 0.01, label=True))
    report = shop.report(as_of=None)
    assert (report.pre_release.run, report.gap["accuracy"]) == (whole.id, 0.5)
    assert shop.report(as_of=1e9).pre_release is None


def test_boundaries_do_not_fire_and_one_step_past_does(shop):
    shop.add(
        traces(16, days_ago=2, label=True, seconds=600),
        traces(3, days_ago=7, label=False),
        traces(1, days_ago=4, label=False, escalated=True),
        traces(50, days_ago=7.01, label=False, seconds=9000),
    )
    assert shop.alerts() == []
    shop.add(traces(1, label=False, seconds=601))
    assert shop.alerts() == ["accuracy", "false_positive_rate", "mean_seconds"]
    rules = {"accuracy": {"min": 0.7}, "false_positive_rate": {"min_count": 22}}
    assert shop.alerts(alerts=rules | {"mean_seconds": False}) == []
    assert "accuracy" in shop.alerts(alerts={"accuracy": {"min": 0.7, "days": 8}})


def test_silence_of_traces_or_of_reviews(shop):
    shop.add(traces(1, days_ago=8, label=True), traces(1, days_ago=3), traces(1, -1, label=True))
    (alert,) = shop.report().alerts
    assert alert.message == "No trace for 3 days. No review for 8 days."
    assert shop.alerts(alerts={"no_data": {"trace_days": 3}}) == ["no_data"]
    assert shop.alerts(alerts={"no_data": {"trace_days": 3, "review_days": None}}) == []


def test_rubber_stamps_need_enough_requests(shop):
    shop.add(asked(99, "approved"))
    assert shop.alerts() == []
    shop.add(asked(1, "modified"))
    assert shop.alerts() == ["false_approval_rate"]
    shop.add(asked(5, "modified"))
    assert shop.alerts() == []


def test_a_suite_adds_to_the_usual_reasons(shop):
    for reason in ("wrong_amount", "wrong_recipient", "wrong_tone", "not_now", "twice", None):
        shop.add(asked(1, "denied", reason))
    usual = shop.report().denials
    assert (usual.defects, usual.preferences, usual.unknown) == (2, 2, 2)
    own = shop.report(denials={"twice": "defect", "not_now": "defect"}).denials
    assert (own.defects, own.preferences, own.unknown) == (4, 1, 1)


def test_a_spike_is_of_one_pair_and_a_busy_day_is_none(shop):
    for pair in ({}, {"playbook": "busy"}, {"tool": "mail"}):
        shop.add(asked(294, "approved", None, 9, **pair), asked(6, "denied", "x", 9, **pair))
    shop.add(asked(28, "approved"), asked(12, "denied", "wrong_tone"))
    shop.add(asked(588, "approved", playbook="busy"), asked(12, "denied", playbook="busy"))
    shop.add(asked(40, "approved", tool="mail"))
    tools, rules = {"mail": {"risk": "external_comm"}}, {"false_approval_rate": False}
    (alert,) = shop.report(tools=tools, alerts=rules).alerts
    assert (alert.name, alert.playbook, alert.risk) == ("denial_spike", "dunning", "money_movement")
    assert (alert.value, alert.threshold) == (0.3, 0.02)
    assert shop.alerts(tools=tools, alerts=rules | {"denial_spike": {"preferences": False}}) == []


def test_spikes_by_simulation():
    simulation = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "denial_spike.py")
    assert simulation["false_alarms"](200, 0.1, 10, days=360) <= 6  # half a one a month
    assert simulation["caught"](40, 0.3, tries=100) >= 0.95


@given(st.lists(st.integers(0, 60), min_size=4, max_size=4))
def test_the_exact_test_is_the_hypergeometric_tail(cells):
    from math import comb

    a, b, c, d = cells
    ways = sum(comb(a + c, k) * comb(b + d, a + b - k) for k in range(a, a + b + 1))
    assert rise_p_value(a, a + b, c, c + d) == pytest.approx(ways / comb(sum(cells), a + b))


def test_a_webhook_hears_of_a_start_and_an_end_once(shop, receiver):
    shop.add(traces(1, label=False, escalated=True))
    for _ in range(2):
        shop.report(webhook="${HOOK}")
    shop.add(traces(9, label=True))
    for _ in range(2):
        shop.report(webhook="${HOOK}")
    shop.report(webhook="${HOOK}", as_of=END + 3 * DAY)
    heard = [(post["alert"]["name"], post["event"]) for post in receiver.posts]
    assert heard == [("accuracy", "started"), ("accuracy", "ended"), ("no_data", "started")]


@pytest.mark.parametrize("status", [500, 302])
def test_a_failed_post_is_tried_again(shop, receiver, status):
    receiver.status = status
    assert str(status) in shop.report(webhook="${HOOK}").notifications[0].error
    receiver.status = 200
    assert shop.report(webhook="${HOOK}").notifications[0].error is None
    assert len(receiver.posts) == 1


def test_slack_markup_is_escaped(shop, receiver):
    name = "<!channel> & co"
    shop.add(asked(50, "approved", None, 9, playbook=name), asked(9, "denied", playbook=name))
    shop.report(webhook={"url": "${HOOK}", "format": "slack"})
    (post,) = receiver.posts
    assert "&lt;!channel&gt; &amp; co" in post["text"]


def test_the_command_never_shows_the_address(project, location, receiver):
    project.write("goldgate.yaml", {"name": "shop", "monitor": {"webhook": "${HOOK}"}})
    project.run("monitor", "--no-notify", code=1)
    assert receiver.posts == []
    receiver.status = 503
    done = project.run("monitor", "--json", code=1)
    assert "HTTP 503" in done.stderr
    assert "hush-hush" not in done.stdout + done.stderr


def test_bad_and_written_out_addresses(shop):
    with pytest.raises(BadInput, match="--no-notify"):
        shop.report(webhook="${NO_SUCH_HOOK}")
    with pytest.raises(BadInput, match="no HTTP URL"):
        shop.report(webhook="Not an address")
    SuiteConfig({"monitor": {"webhook": "http://127.0.0.1/written-out"}})
    assert "written-out" not in redact("http://127.0.0.1/written-out")
