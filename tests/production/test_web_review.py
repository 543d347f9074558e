import asyncio
import html
import json
import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer

import goldgate
from goldgate.calibration.labels import find_reviews
from goldgate.production.disagreements import list_disagreements
from goldgate.production.intake import Intake
from goldgate.production.records import ReviewSubject
from goldgate.production.review_queue import ProductionQueue, RunQueue, count_run_causes
from goldgate.production.store import holds
from goldgate.production.store.holds import Holds
from goldgate.production.store.traces import ProductionStore
from goldgate.production.web.review_form import fill_form, read_review
from goldgate.records.errors import BadInput
from goldgate.records.trial import Review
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

    def open(self, path, form=None, reviewer="Kim"):
        async def exchange():
            async with TestClient(TestServer(make_app(self.source, self.store))) as client:
                client.session.headers["Cookie"] = f"goldgate-reviewer={reviewer}"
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
        assert shop.open(action_of(page), bad)[0] == 400
    form = {"correct": "no", "cause": "tool", "comment": "Off by one"}
    assert "1 of 25 reviewed" in shop.open(action_of(page), form)[1]
    (review,) = queue.stored.reviews()
    assert (review.case, review.correct, review.weight) == (first.trial.case, False, first.weight)
    assert review.comment == "Off by one"
    assert list(queue.stored.trials()) == before
    assert re.search(r'tool <span class="muted">1<', shop.open("/review")[1])


def handed(shop, reviewer, path="/review/production", form=None):
    """Return the address of the item that the reviewer is shown."""
    return action_of(shop.open(path, form, reviewer)[1])


def test_holds_and_skips_end_so_that_the_head_of_the_queue_is_reviewed(shop, monkeypatch):
    shop.arrive(*({"id": f"t{n}"} for n in range(4)))
    queue = ProductionQueue(shop.source.settings, shop.store)
    order = [f"/review/production?trace={item.observed.trace.id}" for item in queue.waiting()]
    assert [handed(shop, name) for name in ("Kim", "Lee", "Kim", "Lee")] == order[:2] * 2
    assert "Lee is reviewing this" in shop.open(order[1])[1]
    assert handed(shop, "Kim", order[0], {"skip": ""}) == order[2]
    assert [handed(shop, name) for name in ("Max", "Noa")] == [order[0], order[3]]
    assert "Other reviewers hold the last 4 items" in shop.open("/review/production", None, "O")[1]
    assert handed(shop, "Kim", order[2], {"skip": ""}) == order[2]  # nothing else is free
    monkeypatch.setattr(holds, "time", SimpleNamespace(time=lambda: time.time() + 16 * 60))
    assert [handed(shop, name) for name in ("Kim", "Noa")] == order[:2]


def test_reviewers_on_servers_of_their_own_never_get_the_same_item(store, location, tmp_path):
    waiting = [ReviewSubject(None, f"t{n}") for n in range(8)]
    Holds(store, "shop", "first").take(waiting)

    def take(name):
        own = Store(location, tmp_path)
        with closing(own.database):
            return Holds(own, "shop", name).take(waiting)

    with ThreadPoolExecutor(5) as pool:
        assert sorted(pool.map(take, "abcde")) == waiting[1:6]


def test_an_item_counts_once_and_stands_for_others_only_if_it_was_handed_out(shop):
    shop.arrive({"id": "a"}, {"id": "b"})
    drawn = handed(shop, "Kim")
    (picked,) = {f"/review/production?trace={id}" for id in "ab"} - {drawn}
    shop.open(picked, {"correct": "no"})
    for reviewer, cause in (("Kim", {"cause": "tool"}), ("Kim", {"cause": "tool"}), ("Lee", {})):
        shop.open(drawn, {"correct": "no"} | cause, reviewer)
    production = ProductionStore(shop.store, "shop")
    assert [review.reviewer for review in production.get(drawn[-1]).reviews] == ["Kim", "Lee"]
    (day,) = production.sums().signals(0, time.time()).values()
    assert sorted((s.drawn, s.cause) for s in day.elements()) == [(False, None), (True, "tool")]
    assert list_disagreements(shop.store, "shop") == {}


def test_a_disagreement_is_settled_only_by_one_who_saw_all_of_it(shop):
    shop.arrive({"id": "a"})

    def say(reviewer, **form):
        shop.open("/review/production?trace=a", form, reviewer)
        return "1 disagreement to settle" in shop.open("/review")[1]

    assert not say("Kim", correct="yes")
    assert not say("Kim", correct="no", time_acceptable="yes")
    assert say("Lee", correct="no", time_acceptable="no")
    assert say("Max", correct="yes", settles="2")
    _, page = shop.open("/review/production?trace=a", reviewer="Max")
    assert re.search(r'name="time_acceptable" value="no"[^>]* checked', page)
    assert not say("Max", correct="yes", settles="4")
    assert say("Kim", correct="no")
    assert not say("Kim", correct="yes")


@pytest.mark.parametrize(
    "expected", ["[Draft] It is 90", "{name} owes 90", "90", 90, {"é": [1]}, '{"cut', "a\nb"]
)
def test_a_right_answer_reads_back_from_the_form_as_it_was(expected):
    form = fill_form([Review(correct=False, expected=expected)], "Kim")
    assert read_review(form, [], [])["expected"] == expected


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
    assert re.findall(r'/reviews">(\d+) trial', shop.open("/review")[1]) == ["1", "1"]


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
    address = action_of(shop.open("/review/production")[1])
    assert shop.open(address, {"correct": "no", "expected": '{"oops'})[0] == 400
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
