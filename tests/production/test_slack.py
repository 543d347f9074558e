"""The webhook, against a server that keeps to what Slack documents for incoming webhooks."""

import json
import math
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from goldgate.production import webhooks
from goldgate.production.records import Alert
from goldgate.records.settings import Webhook

PATH = "/services/T000/B000/made-up-secret"


class Slack(HTTPServer):
    """Takes one message a second, of 4,000 characters at most, or gives the error that is set."""

    def __init__(self, clock):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        self.clock, self.free_at, self.error = clock, 0, None
        self.messages, self.statuses = [], []

    def answer(self, path, kind, body):
        if path != PATH:
            return 404, "no_service"
        if self.error:
            return self.error
        if self.clock() < self.free_at:
            return 429, "rate_limited"
        try:
            text = json.loads(body if kind == "application/json" else "").get("text")
        except ValueError:
            return 400, "invalid_payload"
        if not text:
            return 400, "no_text"
        self.free_at = self.clock() + 1
        self.messages += [text[at : at + 4000] for at in range(0, min(len(text), 40_000), 4000)]
        return 200, "ok"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        slack, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status, text = slack.answer(self.path, self.headers["Content-Type"], body)
        slack.statuses.append(status)
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", str(math.ceil(slack.free_at - slack.clock())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def slack(monkeypatch):
    """Its clock moves only while goldgate waits, so the tests take no time."""
    waits = []
    monkeypatch.setattr(webhooks, "time", SimpleNamespace(sleep=waits.append))
    with Slack(lambda: sum(waits)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def post(slack, store):
    def send(*messages, format="slack"):
        alerts = [Alert(f"a{n}", message) for n, message in enumerate(messages)]
        report = SimpleNamespace(suite="shop", as_of="2026-03-01T00:00:00Z", alerts=alerts)
        sent = webhooks.post_changes(report, Webhook(url=slack.url, format=format), store)
        return [notification.error for notification in sent]

    return send


def test_many_alerts_keep_to_one_message_a_second(slack, post):
    assert post(*"abcde") == [None] * 5
    assert slack.statuses == [200] * 5


def test_a_short_wait_is_kept_and_a_long_one_is_left_to_the_next_call(slack, post):
    slack.free_at = 600
    assert post("a", "b") == ["it answered HTTP 429 rate_limited"] * 2
    assert (slack.statuses, slack.clock()) == ([429], 0)
    slack.free_at = 30
    assert post("a", "b") == [None, None]
    assert slack.statuses == [429, 429, 200, 200]


def test_a_long_alert_is_one_message_with_whole_escapes(slack, post):
    post(*(" " * n + "<!channel>&" * 5000 for n in range(5)))
    assert len(slack.messages) == 5
    for text in slack.messages:
        assert text.startswith("shop: alert a") and text.endswith("...")
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", text)


@pytest.mark.parametrize(
    ("status", "code", "tries"),
    [
        (400, "invalid_payload", 2),
        (403, "action_prohibited", 1),
        (404, "channel_not_found", 1),
        (410, "channel_is_archived", 1),
        (500, "rollup_error", 2),
    ],
)
def test_an_error_is_named_and_no_alert_is_lost(slack, post, status, code, tries):
    slack.error = status, code
    assert [f"HTTP {status} {code}" in error for error in post("a", "b")] == [True, True]
    assert len(slack.statuses) == tries
    slack.error = None
    assert post("a", "b") == [None, None]
    assert post("a", "b") == [] and len(slack.messages) == 2


def test_the_wrong_format_says_what_to_set(post):
    assert "`format: slack`" in post("a", format="json")[0]


@pytest.mark.slow
def test_monitor_waits_by_the_real_clock_and_never_shows_the_address(project, location, slack):
    hook = {"url": "${HOOK}", "format": "slack"}
    project.write("goldgate.yaml", {"name": "shop", "monitor": {"webhook": hook}})
    slack.error = 404, f"Cannot POST {PATH}"
    refused = project.run("monitor", code=1, env={"HOOK": slack.url})
    assert "HTTP 404" in refused.stderr and "secret" not in refused.stdout + refused.stderr

    def start_clock():
        slack.clock, slack.free_at = time.monotonic, time.monotonic() + 1
        return slack.clock()

    slack.error, slack.clock = None, start_clock
    project.run("monitor", code=1, env={"HOOK": slack.url})
    assert slack.statuses == [404, 429, 200]
    assert slack.messages[0].startswith("shop: alert no_data started.")
