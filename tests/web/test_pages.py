import asyncio
import html
import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from aiohttp.test_utils import TestClient, TestServer
from stores import KINDS, empty_location

import goldgate
from goldgate.records.trace import Action, Approval, Trace
from goldgate.report.html.charts import Point, trend
from goldgate.report.html.trial import list_turns
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.tracing.reported import normalize_trace
from goldgate.web.app import make_app

CASES = [
    {
        "id": f"order-{n:03}",
        "input": n,
        "expected": f"100% of {n}" if n == 7 else "done",
        "tags": ["odd" if n % 2 else "even"],
        "actions": [{"tool": "refund", "args": {"amount": 20}}],
    }
    for n in range(60)
]


def good(n, ctx):
    ctx.record(actions=[{"tool": "get_order"}, {"tool": "refund", "args": {"amount": 20}}])
    return CASES[n]["expected"]


def bad(n, ctx):
    wrong = {1: [{"tool": "refund", "args": {"amount": 200}}], 2: [{"tool": "cancel"}]}
    if n not in wrong:
        return good(n, ctx)
    ctx.record(actions=wrong[n])
    return "done"


@pytest.fixture(scope="module", params=KINDS)
def stored(request, tmp_path_factory):
    keys = {"name": "goldgate", "cases": CASES, "graders": ["equals", "actions"]}
    keys["tools"] = {"get_*": {"risk": "read_only"}, "refund": {"risk": "money_movement"}}
    with empty_location(request.param, request, tmp_path_factory.mktemp("store")) as where:
        # The runs of a folder that is gone count as those of whichever checkout serves them.
        with TemporaryDirectory() as checkout, chdir(checkout):
            ids = [goldgate.Suite(agent=a, **keys).run(store=where).id for a in (good, bad)]
        yield where, *ids


def fetch(where, *paths, status=200):
    async def visit():
        app = make_app(SuiteConfig({}), Store(where, Path()))
        async with TestClient(TestServer(app)) as client:
            pages = []
            for path in paths:
                response = await client.get(path, headers={"Accept": "text/html"})
                pages.append(await response.text())
                assert response.status == status, (path, pages[-1])
            return pages

    return asyncio.run(visit())


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def test_an_empty_store_says_how_to_start(location):
    assert "There is no run yet" in fetch(location, "/")[0]


def test_runs_are_listed_newest_first_with_their_trend(stored):
    where, old, new = stored
    page, searched = fetch(where, "/", f"/?q={old}")
    assert page.index(new) < page.index(old)
    assert "accuracy: 100% at first, 96.7% at last" in page
    assert old in searched
    assert new not in searched


def test_a_run_shows_its_findings_and_its_links_lead_somewhere(stored):
    where, _, new = stored
    (page,) = fetch(where, f"/runs/{new}")
    for part in ("DEPLOY BLOCKED", "96.7%", "Causes", "odd 30", "money_movement 58/60"):
        assert part in words(page)
    links = set(re.findall(r'(?:href|src)="(/(?:runs|compare|static)[^"]*)"', page))
    assert f"/runs/{new}/cases/1" in links
    fetch(where, *links)


@pytest.mark.parametrize(
    ("query", "first", "total"),
    [
        ("", 0, "1 to 50 of 60"),
        ("page=2", 50, "51 to 60 of 60"),
        ("outcome=not passed", 1, "of 2"),
        ("outcome=pass", 0, "of 58"),
        ("outcome=fail&tag=0", 2, "of 1"),
        ("q=CANCEL", 2, "of 1"),
        ("q=100%25", 7, "of 1"),
    ],
)
def test_trials_are_searched_filtered_and_paged(stored, query, first, total):
    where, _, new = stored
    text = words(fetch(where, f"/runs/{new}/trials?{query}")[0])
    assert int(re.search(r"order-(\d+)", text)[1]) == first
    assert text.removesuffix(" Next ]").removesuffix(" Previous [").endswith(total)


def test_a_trace_shows_what_differed_from_the_expected_calls(stored):
    where, _, new = stored
    right, amount, tool = map(words, fetch(where, *(f"/runs/{new}/cases/{n}" for n in range(3))))
    assert "matched refund" in right
    assert "unexpected" not in right  # a read is free
    assert "wrong arguments refund amount: expected 20, got 200" in amount
    assert "missing refund" in tool
    assert "unexpected cancel" in tool


def test_two_runs_stand_side_by_side(stored):
    where, old, _ = stored
    usual, alone = map(words, fetch(where, "/compare", f"/compare?a={old}&b={old}"))
    assert "-3.3 points" in usual
    assert "order-001 1 of 1 0 of 1" in usual
    assert "two different runs" in alone


def test_a_wrong_address_is_explained(stored):
    where, _, new = stored
    fetch(where, "/runs/none", f"/runs/{new}/trials/99/0", "/static/none.js", status=404)
    fetch(where, *(f"/runs/{new}/trials?{q}" for q in ("page=x", "tag=9")), status=400)


OPENAI = [
    {"role": "assistant", "content": "On it", "tool_calls": [{"id": "1", "name": "pay"}]},
    {"role": "tool", "tool_call_id": "1", "content": "paid"},
]
USE = {"type": "tool_use", "id": "1", "name": "pay"}
ANTHROPIC = [
    {"role": "assistant", "content": [{"type": "text", "text": "On it"}, USE]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "paid"}]},
]


@pytest.mark.parametrize("messages", [OPENAI, ANTHROPIC])
def test_a_result_stands_with_its_call(messages):
    turns = list_turns(normalize_trace(Trace(messages=messages)))
    assert [turn[:2] for turn in turns] == [("assistant", "On it"), ("call", "paid")]


def test_nothing_is_dropped_from_a_conversation():
    actions = [Action("mail"), Action("pay", approval=Approval("denied"))]
    strays = [{"role": "tool", "content": "no call"}, {"speaker": "Hello"}]
    turns = list_turns(Trace(messages=[*OPENAI, *strays], actions=actions))
    assert [turn.action or turn.content for turn in turns] == [
        *("On it", actions[1], "no call", strays[1], actions[0])
    ]


def test_an_unknown_figure_is_a_gap_in_a_chart_not_a_zero():
    chart = trend("accuracy", [Point("<a>", 0.5), Point("b", None), Point("c", 0.9)])
    assert (chart.count("<circle"), chart.count("<polyline")) == (2, 2)
    assert "<a>" not in chart


@pytest.mark.slow
def test_the_app_works_by_keyboard_at_phone_width(project, stored, serving, browser):
    project.write("goldgate.yaml", {"name": "goldgate"})
    where, _, new = stored
    page = browser.new_page(viewport={"width": 375, "height": 700}, color_scheme="dark")
    complaints = []
    page.on("console", lambda message: complaints.append((message.text, message.location)))
    with serving("--store", where) as url:
        for path in ("/", "/compare", f"/runs/{new}/cases/1", f"/runs/{new}"):
            page.goto(url + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        page.keyboard.press("Tab")
        assert page.locator(":focus").inner_text() == "Skip to the content"
        page.keyboard.type("/cancel\n")
        page.wait_for_url("**/trials?q=cancel")
        page.get_by_role("link", name="order-002").press("Enter")
        page.wait_for_url("**/trials/2/0?q=cancel")
        page.keyboard.press("u")
        page.wait_for_url("**/trials?q=cancel&at=2")
    assert complaints == []
