import asyncio
import re
import runpy
import time
from contextlib import closing
from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer

from goldgate.core.times import DAY, iso
from goldgate.production.intake import Intake
from goldgate.production.monitor import monitor
from goldgate.production.records import find_cause
from goldgate.production.review_queue import ProductionQueue
from goldgate.production.store.traces import ProductionStore
from goldgate.records.trial import Grade, Review
from goldgate.store import migrations
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.web.app import make_app

CRASH = ',"error":"boom"'


class Shop:
    def __init__(self, project, location):
        self.config = SuiteConfig.read(project.write("goldgate.yaml", {"name": "shop"}))
        self.store = Store(location, project.root)
        self.production = ProductionStore(self.store, "shop")
        self.queue = ProductionQueue(self.config.settings, self.store)

    def send(self, *records):
        assert not Intake(self.config, self.store).take(("", one) for one in records).errors

    def send_month(self, size):
        """The agent is 90% right. Four in five of its mistakes were denied."""
        self.send(
            *(
                trace(n, 29 * (n + 1) / size, actions=[request("wrong_amount")] * (n % 50 < 4))
                for n in range(size)
            )
        )

    def work(self, most, **fields):
        items = self.queue.waiting(most)
        with self.store.database.transaction():
            for item in items:
                self.queue.record(item, correct=int(item.observed.trace.id) % 50 > 4, **fields)
        return len(items)

    def report(self, days_ago=0):
        return monitor(self.config, self.store, as_of=time.time() - days_ago * DAY, notify=False)

    def alerts(self):
        return {alert.name: alert.message for alert in self.report().alerts}


@pytest.fixture
def shop(project, location):
    return Shop(project, location)


def ago(days):
    return iso(time.time() - days * DAY)


def trace(id, days_ago=0.5, **keys):
    return {"id": str(id), "time": ago(days_ago), **keys}


def request(reason=None, decision="denied", **args):
    approval = {"decision": decision if reason else "approved", "reason": reason}
    return {"tool": "pay", "args": args, "approval": approval}


def test_any_part_of_the_queue_gives_a_right_figure_or_none(shop):
    shop.send_month(2000)
    shop.work(1)
    assert shop.report().metrics["accuracy"] is shop.report().intervals["accuracy"] is None
    for more in (9, 15, 75, 10_000):
        shop.work(more)
        low, high = shop.report().intervals["accuracy"]
        assert low < 0.9 < high and shop.alerts() == {}
    assert high - low < 0.08
    assert shop.work(1) == 0
    assert len(list(shop.production.each(only="denied"))) == 160
    assert all(found.correct is False for found in shop.production.each(only="denied"))


def test_reviews_of_denials_alone_give_no_figure(shop):
    shop.send_month(500)
    shop.send(*({"trace": str(n), "correct": False} for n in range(0, 500, 50)))
    assert shop.report().metrics["accuracy"] is None
    assert shop.alerts() == {}


def test_complaints_count_only_for_themselves_once_the_queue_is_worked(shop):
    shop.send(*(trace(n) for n in range(1000)))
    shop.send(*({"trace": str(n), "correct": False} for n in range(1000) if n % 50 < 5))
    assert shop.report().metrics["accuracy"] == 0
    shop.work(10)
    assert shop.report().metrics["accuracy"] == pytest.approx(0.9)


def test_old_reviews_do_not_speak_for_a_week_that_went_wrong(shop):
    shop.send(*(trace(n, 10) for n in range(300)))
    for item in shop.queue.waiting(60):
        shop.queue.record(item, correct=True)
    shop.send(*(trace(n) for n in range(300, 600)))
    assert shop.report().metrics["accuracy"] is None
    for item in shop.queue.waiting(5):
        shop.queue.record(item, correct=False)
    assert shop.report().metrics["accuracy"] == pytest.approx(0.5)
    assert shop.alerts()["accuracy"].startswith("Accuracy is 0%, under 80%, on 5 reviewed")


def test_a_correction_changes_no_weight(shop):
    shop.send(*(trace(n) for n in range(40)))
    shop.send(*({"trace": str(n), "correct": n >= 10} for n in range(20)))
    before = shop.report()
    for n in range(10):
        shop.queue.record(shop.queue.find(str(n)), correct=False, cause="bad code")
    assert (shop.report().metrics, shop.report().intervals) == (before.metrics, before.intervals)
    assert shop.queue.count_causes() == {"bad code": 10}


def test_only_the_head_of_the_queue_counts_as_drawn(shop):
    shop.send(*(trace(n, error="boom") for n in range(120)), trace("tomorrow", -1, error="boom"))
    ids = [item.observed.trace.id for item in shop.queue.waiting(200)]
    assert len(ids) == 120 and "tomorrow" not in ids
    assert [shop.queue.find(id).drawn for id in (ids[0], ids[-1])] == [True, False]


def test_an_outage_alerts_on_errors_and_on_the_grader(shop):
    shop.send(trace("fine", label=True), *(trace(n, error="boom") for n in range(50)))
    shop.send(*(trace(n) for n in range(50, 100)))
    for n in range(50, 100):
        grades = [Grade("fail", grader="no_leaks"), Grade("ungraded", grader="judge")]
        shop.production.set_grades(str(n), [*grades, Grade("pass", grader="json")])
    alerts = shop.alerts()
    assert alerts["error_rate"].startswith("The error rate is 49.5%, over 5%, on 101 traces")
    assert alerts["sampled_graders"].startswith(
        "judge failed 0 and could not grade 50 of 50 sampled traces (100%). no_leaks failed 50 of"
    )
    failed = {one.name: one.failed for one in shop.report().graders}
    assert failed == {"json": 0, "judge": 0, "no_leaks": 50}


@pytest.mark.parametrize("by_queue", [False, True])
def test_bad_fixes_and_slow_answers_are_figures_with_alerts(shop, by_queue):
    shop.send(*(trace(n) for n in range(150)))
    answers = {"fix_appropriate": False, "time_acceptable": True}
    if by_queue:
        shop.work(20, **answers)
        shop.work(20)
    else:
        shop.send(*({"trace": str(n), "correct": True, **answers} for n in range(150)))
    assert [shop.report().metrics[name] for name in answers] == [0, 1]
    assert list(shop.alerts()) == ["fix_appropriate"]


def test_an_earlier_day_knows_nothing_that_was_said_later(shop):
    shop.send(*(trace(id, 5, actions=[request()]) for id in "ab"))
    shop.send({"trace": "a", "correct": True, "time": ago(4)})
    before = shop.report(3)
    shop.send(*({"trace": id, "correct": False, "time": ago(2)} for id in "ab"))
    shop.send({"trace": "b", "decision": "denied", "time": ago(2)})
    then = shop.report(3)
    assert (then.reviewed, then.metrics["accuracy"], then.denials.unknown) == (1, 1, 0)
    assert (then.metrics, then.daily) == (before.metrics, before.daily)
    assert (shop.report().metrics["accuracy"], shop.report().denials.unknown) == (0, 1)


@pytest.mark.parametrize(
    "said, cause",
    [
        ([(False, "a"), (False, "b")], "b"),
        ([(False, "a"), (True, "a")], None),
        ([(False, "a"), (False, None)], None),
        ([(False, "a"), (None, None)], "a"),
        ([(False, None), (None, "a")], "a"),
        ([(True, "judge error")], "judge error"),
    ],
)
def test_the_cause_that_stands(said, cause):
    assert find_cause([Review(correct=correct, cause=why) for correct, why in said]) == cause


def test_denial_rates_and_where_preferences_gather(shop, project):
    stern = {"playbook": "dunning", "tenant": "acme"}
    shop.send(
        *(trace(n, **stern, actions=[request("wrong_tone", tone="stern", n=n)]) for n in range(6)),
        *(trace(n, playbook="dunning", actions=[request(tone="kind")]) for n in range(6, 10)),
        *(trace(n, playbook="refunds", actions=[request()]) for n in range(10, 20)),
    )
    report = shop.report()
    assert [(one.playbook, one.requests, one.rate) for one in report.denial_rates] == [
        ("dunning", 10, 0.6),
        ("refunds", 10, 0),
    ]
    assert [(one.value, one.count, one.share, one.usual_share) for one in report.preferences] == [
        ("dunning", 6, 1, 0.5),
        ("acme", 6, 1, 0.3),
        ('pay.tone = "stern"', 6, 1, 0.3),
    ]
    assert re.search(r"dunning +money_movement +10 +60%", project.run("monitor", code=1).stdout)


def test_edited_alert_settings_hold_without_a_restart(shop, project):
    shop.send(trace("a", label=True, seconds=30))

    async def look():
        async with TestClient(TestServer(make_app(shop.config, shop.store))) as client:
            for rule in (True, {"max": 20}, {"max": "soon"}, False):
                keys = {"name": "shop", "monitor": {"alerts": {"mean_seconds": rule}}}
                project.write("goldgate.yaml", keys)
                page = await (await client.get("/production")).text()
                seen.append(("over 20 s" in page, "cannot be read" in page))

    seen = []
    asyncio.run(look())
    assert seen == [(False, False), (True, False), (True, True), (False, False)]


def test_the_last_releases_reviews_keep_their_verdicts(project, location, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:1])
        with closing(Store(location, project.root).database) as database:
            for n in range(20):
                when, correct = time.time() // DAY * DAY - DAY, n >= 10
                body = f'{{"id":"{n}","time":"{iso(when)}"{"" if correct else CRASH}}}'
                weight = 10 if correct else 1
                sums = (int(correct), 0, 0, 0, int(not correct), 0, 0, weight)
                columns = "verdict, labelled, wrong, escalated, failed, requests, approved, weight"
                row = ("shop", str(n), when, body, *sums)
                database.insert("production", [row], columns=f"suite, id, time, body, {columns}")
                said = f'{{"trace":"{n}","correct":{str(correct).lower()},"weight":{weight}}}'
                row = ("shop", str(n), str(n), str(n), when, 0, 1, said)
                columns = "suite, subject, trace, hash, time, dated, latest, body"
                database.insert("reviews", [row], columns=columns)
            database.insert(
                "production_totals", [("shop", int(when), 20, 20, 100, *[0] * 10, 90, 990)]
            )
    shop = Shop(project, location)
    for report in (shop.report(), shop.report()):
        assert (report.traces, report.reviewed, report.metrics["error_rate"]) == (20, 20, 0.5)
        assert report.metrics["accuracy"] == pytest.approx(100 / 110)
    assert [shop.production.get(id).correct for id in ("0", "19")] == [False, True]
    assert shop.queue.waiting() == []


@pytest.mark.slow
def test_the_targets_by_simulation(store):
    simulation = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "review_queue.py")
    for reviews, agents in simulation["simulate"](store, 1500, 300):
        assert simulation["meets_targets"](reviews, agents), (reviews, agents)
