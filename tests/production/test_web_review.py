import asyncio
import html
import json
import re
import time
import urllib.request
from datetime import UTC, datetime

import pytest
from aiohttp.test_utils import TestClient, TestServer

import goldgate
from goldgate.calibration.labels import find_reviews
from goldgate.production.intake import Intake
from goldgate.production.review_queue import ProductionQueue, RunQueue, count_run_causes
from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import BadInput
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.web.app import make_app

MARKUP = "<img src=x onerror=alert(1)>"


class Shop:
    """A suite whose run has 5 failures and 200 passes, and its app."""

    def __init__(self, project, location):
        cases = [{"id": f"c{n}", "input": f"{MARKUP} {n}", "expected": n >= 5} for n in range(205)]
        self.cases = project.write("cases.json", cases)
        project.write("agent.py", "def handle(question): return True")
        keys = {"name": "shop", "cases": "cases.json", "graders": ["equals"]}
        keys |= {"agent": "agent.py:handle", "causes": ["prompt", "tool"]}
        self.source = SuiteConfig.read(project.write("goldgate.yaml", keys))
        self.location, self.store = location, Store(location, project.root)

    def run(self):
        suite = goldgate.load(self.source.document.file)
        suite.settings.agent = lambda question: True
        return RunQueue(self.store, self.store.find(suite.run(store=self.location).id, "shop"))

    def arrive(self, *traces):
        now = datetime.fromtimestamp(time.time() - 60, UTC).isoformat()
        entries = [("", {"time": now, "input": MARKUP, "output": False} | t) for t in traces]
        assert not Intake(self.source, self.store).take(entries).errors

    def open(self, path, form=None):
        async def exchange():
            async with TestClient(TestServer(make_app(self.source, self.store))) as client:
                reply = await client.request("GET" if form is None else "POST", path, data=form)
                return reply.status, await reply.text()

        return asyncio.run(exchange())


@pytest.fixture
def shop(project, location):
    return Shop(project, location)


def denied(id, reason):
    approval = {"decision": "denied", "reason": reason}
    return {"id": id, "actions": [{"tool": "pay", "args": {"amount": 1}, "approval": approval}]}


def action_of(page):
    return html.unescape(re.search(r'method="post" action="(.*?)"', page)[1])


def test_a_queue_holds_every_failure_and_the_same_few_passes(shop):
    queue = shop.run()
    drawn = sorted((item.trial.outcome, item.weight) for item in queue.items)
    assert drawn == [("fail", 1)] * 5 + [("pass", 10)] * 20
    assert RunQueue(shop.store, queue.stored).items == queue.items


def test_a_plain_form_keeps_the_review_beside_the_grade(shop):
    queue = shop.run()
    first, path = queue.items[0], f"/review/runs/{queue.stored.record.id}"
    before = list(queue.stored.trials())
    _, page = shop.open(path)
    assert MARKUP not in page and html.escape(MARKUP) in page
    for bad in ({}, {"correct": "maybe"}, {"correct": "no", "cause": "luck"}):
        assert shop.open(path + action_of(page), bad)[0] == 400
    form = {"correct": "no", "cause": "tool", "comment": "Off by one"}
    assert "1 of 25 reviewed" in shop.open(path + action_of(page), form)[1]
    (review,) = queue.stored.reviews()
    assert (review.case, review.correct, review.weight) == (first.trial.case, False, first.weight)
    assert review.comment == "Off by one"
    assert list(queue.stored.trials()) == before
    assert re.search(r'tool <span class="muted">1<', shop.open("/review")[1])


def test_calibrate_weights_a_queue_that_is_half_done(shop, project):
    queue = shop.run()
    passes = [item for item in queue.items if item.trial.outcome == "pass"][:10]
    for item in queue.items:
        if item.trial.outcome == "fail" or item in passes:
            queue.record(item, correct=item in passes)
    queue.record(passes[0], correct=False)  # a second thought: one in ten passes, so 20 of 200
    found = project.json("calibrate", code=0)
    assert found["labels"] == 15
    assert found["false_pass_rate"] == pytest.approx(20 / 25)
    assert found["corrected_accuracy"] == pytest.approx(180 / 205)


def test_causes_and_reviews_are_counted_once_a_trial_and_by_run(shop):
    old, new = shop.run(), shop.run()
    assert {item.trial.outcome for item in new.items[:2]} == {"pass", "fail"}
    old.record(old.items[0], correct=False, cause="tool")
    for cause in ("tool", "prompt"):
        new.record(new.items[0], correct=False, cause=cause)
    assert [count_run_causes(queue.stored) for queue in (old, new)] == [{"tool": 1}, {"prompt": 1}]
    assert re.findall(r'class="num">(\d+)<', shop.open("/review")[1]) == ["1", "1"]


def test_reviews_that_were_asked_for_must_exist(shop):
    shop.run()
    assert find_reviews(shop.source, None, shop.location, asked=False) is None
    with pytest.raises(BadInput, match="has no reviews"):
        find_reviews(shop.source, None, shop.location, asked=True)


def test_production_queues_failures_and_samples_the_rest(shop):
    failures = [denied("defect", "wrong_amount"), denied("odd", "hmm"), {"id": "x", "error": "no"}]
    judged = denied("judged", "wrong_amount") | {"label": False}
    shop.arrive(*failures, judged, *(denied(f"p{n}", "not_now") for n in range(400)))
    waiting = ProductionQueue(shop.source.settings, shop.store).waiting()
    assert {item.observed.trace.id for item in waiting if item.suspect} == {"defect", "odd", "x"}
    assert {item.suspect for item in waiting[:2]} == {True, False}
    assert len(waiting) == 3 + 60


def test_a_production_review_becomes_the_case_that_was_shown(shop):
    shop.arrive({"id": "a/b&c", "consent": True, "error": "boom", "input": "I am jo@shop.test"})
    address = "/review/production" + action_of(shop.open("/review/production")[1])
    assert shop.open(address, {"correct": "no", "expected": "{oops"})[0] == 400
    form = {"correct": "no", "fix_appropriate": "no", "time_acceptable": "yes", "expected": "true"}
    assert "All reviewed" in shop.open(address, form)[1]
    (review,) = ProductionStore(shop.store, "shop").get("a/b&c").reviews
    assert (review.fix_appropriate, review.time_acceptable, review.expected) == (False, True, True)

    _, page = shop.open("/production/candidates")
    assert "jo@shop.test" not in page
    before = shop.cases.read_text()
    assert shop.open(action_of(page), {"mark": "of another case"})[0] == 409
    assert shop.cases.read_text() == before
    mark = re.search(r'name="mark" value="(\w+)"', page)[1]
    assert "Wrote the case" in shop.open(action_of(page), {"mark": mark})[1]
    written = json.loads(shop.cases.read_text())[-1]
    assert written["expected"] is True and written["input"] in page


def test_without_consent_there_is_no_button(shop):
    shop.arrive(denied("a", "wrong_amount"))
    _, page = shop.open("/production/candidates")
    assert "no consent" in page and ">Promote<" not in page


def test_production_pages_show_text_as_text(shop):
    assert "No trace has arrived" in shop.open("/production")[1]
    shop.arrive(denied("a", MARKUP) | {"playbook": MARKUP}, {"id": "b", "input": "needle"})
    for path in (
        "/production",
        "/production/traces",
        "/production/trace?id=a",
        "/review/production",
    ):
        status, page = shop.open(path)
        assert status == 200 and MARKUP not in page and "&lt;img" in page
    assert re.findall(r"trace\?id=(\w+)", shop.open("/production/traces?text=needle")[1]) == ["b"]
    assert "looks through 10,000 traces at a time" in shop.open("/production/traces?text=needle")[1]
    assert shop.open("/production/traces?only=odd")[0] == 400
    assert shop.open("/production/trace?id=gone")[0] == 404


@pytest.mark.slow
def test_the_demo_shows_a_regression_in_runs_and_in_production(project):
    with project.start("demo", "--serve", "--json", "--out", ".") as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url + "production") as reply:
                page = reply.read().decode()
        finally:
            server.terminate()
    assert "made-up data" in page and "<code>accuracy</code>" in page
    newest = Store(None, project.root).runs()[:2]
    assert [run.results().verdict.decision for run in newest] == ["block", "pass"]
    project.run("run", code=1)
    project.run("run", "--agent", "goldgate.examples.showcase:careful", code=0)
