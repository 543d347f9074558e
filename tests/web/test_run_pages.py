"""The pages of runs, as a user meets them in Chromium."""

import json
import re
import shlex
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

from goldgate.store.runs import Store

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[1] / "released" / "v1"
LONG = "billing/refunds/partial-refund-after-the-return-window-has-closed/variant-"
SHOP = """
def good(question, ctx):
    ctx.record(actions=[{"tool": "refund", "args": {"amount": 20 if question == "q3" else 35}}])
    return "done"

def bad(question, ctx):
    good(question, ctx)
    odd = {"q0": "", "q2": None, "q4": "An ERROR came", "q6": "Die Überweisung, Hauptstraße"}
    odd |= {"q8": "ΟΔΟΣ İstanbul 退款", "q10": {"total": [1, 2], "note": "a <b> & c"}}
    return odd.get(question, "no" if int(question[1:]) % 2 == 0 else "done")
"""
SEARCHES = {
    "error": [4],
    "überweisung": [6],
    "U\u0308BERWEISUNG, hauptstrasse": [6],
    "οδος istanbul 退": [8],
    '"amount": 20': [3],
    "amount 20": [3],
    '"total": [ 1,': [10],
    "<b> &": [10],
    **{label: [] for label in ("outcome", "Grades", "seconds", "Input", "Trial 1")},
}
SLOW = """
import os, time

def agent(number):
    while not os.path.exists(f"go-{number // 5}"):
        time.sleep(0.02)
    return "ok"
"""


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


def write_shop(project, cases, **keys):
    project.write("shop.py", SHOP)
    listed = [{"id": f"{LONG}{n}", "input": f"q{n}", "expected": "done"} for n in range(cases)]
    suite = {"name": "shop", "agent": "shop.py:good", "cases": listed, "graders": ["equals"]}
    project.write("goldgate.yaml", suite | keys)


def run_bad(project, *flags):
    return project.json("run", "--agent", "shop.py:bad", "--html", "run.html", *flags)["run"]


def open_lists(project, url, run):
    """Return the address of the run's trials in the app, and in the file."""
    return f"{url}/runs/{run}/trials", (project.root / "run.html").as_uri() + "#trials"


def search(page, address, text):
    page.goto("about:blank")
    page.goto(f"{address}?q={quote(text)}")
    return page.locator("tr.trial a").all_inner_texts()


def test_the_app_and_the_file_find_what_they_show_and_no_label(project, serving, page):
    write_shop(project, 12)
    run = run_bad(project)
    with serving() as url:
        for address in open_lists(project, url, run):
            found = {text: search(page, address, text) for text in SEARCHES}
            assert found == {text: [f"{LONG}{n}" for n in ns] for text, ns in SEARCHES.items()}


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_runs_of_the_last_release_are_searched_too(project, serving, page):
    shutil.copytree(RELEASED / "project", project.root, dirs_exist_ok=True)
    (project.root / ".goldgate").mkdir()
    with closing(sqlite3.connect(project.root / ".goldgate/store.db")) as database:
        database.executescript((RELEASED / "written/store.sql").read_text(encoding="utf-8"))
    store = Store(None, project.root)
    with closing(store.database), serving() as url:
        stored = next(run for run in store.runs() if run.finished)
        project.run("report", stored.record.id, "--html", "run.html", code=0)
        case = next(stored.trials())[1].case
        app, file = open_lists(project, url, stored.record.id)
        assert case in search(page, app, case.upper())
        assert search(page, app, case.upper()) == search(page, file, case.upper())
        assert search(page, app, "outcome") == search(page, file, "outcome") == []


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_the_filter_and_the_page_are_kept_and_match_the_list(project, serving, page, expect):
    write_shop(project, 120)
    run = run_bad(project)
    status, outcome = page.get_by_role("status"), page.get_by_label("Outcome")
    with serving() as url:
        for address in open_lists(project, url, run):
            in_app = address.startswith("http")
            page.goto(address + "?outcome=fail")
            page.get_by_role("link", name=f"{LONG}98").click()
            expect(page.locator("h1:visible")).to_contain_text(f"{LONG}98")
            page.wait_for_load_state()
            page.keyboard.press("j")  # the next that failed, which is on the second page
            expect(page.locator("h1:visible")).to_contain_text(f"{LONG}100")
            page.reload()
            page.get_by_role("link", name="← Trials").click()
            expect(status).to_have_text("51 to 60 of 60")
            page.reload()
            expect(status).to_have_text("51 to 60 of 60")
            expect(outcome).to_have_value("fail")

            outcome.select_option("pass")
            if in_app:
                page.get_by_role("button", name="Search").click()
            expect(status).to_have_text("1 to 50 of 60")
            page.go_back()
            if not in_app:  # there a change of filter is no step of its own
                page.go_back()
                page.go_back()
            expect(status).to_have_text("51 to 60 of 60" if in_app else "1 to 50 of 60")
            expect(outcome).to_have_value("fail")
            expect(page.locator("tr.trial .badge").first).to_have_text("fail")

            page.goto(address + "?page=2")
            page.get_by_label("Search").fill("variant")
            page.keyboard.press("Enter")
            expect(status).to_have_text("1 to 50 of 120")


def test_a_run_is_followed_and_once_dead_is_the_one_resumed(project, store, serving, page, expect):
    project.write("slow.py", SLOW)
    cases = [{"id": f"c{n}", "input": n, "expected": "ok", "golden": True} for n in range(30)]
    suite = {"agent": "slow.py:agent", "cases": cases, "graders": ["equals"], "concurrency": 1}
    project.write("goldgate.yaml", suite | {"name": "slow"})
    project.write("go-0", "")
    with serving() as url, project.start("run") as running:
        try:
            while not store.runs():
                assert running.poll() is None
                time.sleep(0.05)
            page.goto(url)
            expect(page.locator("#live .badge")).to_have_text("running, 5 of 30")
            page.locator("a.run").click()
            banner = page.locator(".headline")
            expect(banner).to_contain_text("RUNNING 5 of 30")
            assert "resume" not in page.inner_text("main") + project.run("report").stdout
            time.sleep(2)  # so that the run has time to note
            project.write("go-1", "")
            expect(banner).to_contain_text("RUNNING 10 of 30")
        finally:
            running.kill()
        expect(banner).to_contain_text("This run is unfinished")
        expect(page.locator("span.id").first).to_have_text("c10")  # it has not run, so no link
        links = page.locator("#live a").evaluate_all("all => all.map(a => a.href)")
        assert all(page.request.get(link).ok for link in links)
        advice = re.search(r"Finish it with: goldgate (.*)", banner.inner_text())[1]
    (dead,) = store.runs()
    assert dead.record.seconds > 2
    for step in range(2, 6):
        project.write(f"go-{step}", "")
    project.run("run", "--max-trials", "1", code=3)  # a newer run that is unfinished too
    resumed = project.json(*shlex.split(advice))
    assert (resumed["run"], resumed["complete"]) == (dead.record.id, True)
    assert resumed["seconds"] > dead.record.seconds
    assert "no unfinished run" in project.run(*shlex.split(advice), code=2).stderr


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_runs_are_named_and_compared_forwards_within_a_suite(project, serving, page, expect):
    write_shop(project, 4)
    old = project.json("run")["run"]
    write_shop(project, 4, name="other")
    project.run("run")
    write_shop(project, 4)
    new = run_bad(project)
    (project.root / "goldgate.yaml").unlink()  # so that every suite's runs are served
    a, b = page.locator("[name=a]"), page.locator("[name=b]")
    with serving() as url:
        page.goto(url)
        expect(page.locator("tbody tr").first).to_contain_text(
            re.compile("shop.*shop.py:bad.*commit", re.S)
        )
        for query in ("", f"?b={old}", f"?a={new}", f"?a={old}"):
            page.goto(f"{url}/compare{query}")
            assert (a.input_value(), b.input_value()) == (old, new)
        expect(page.locator(".stat").first).to_contain_text("shop.py:good · no commit · shop")
        a.select_option(new)
        b.select_option(old)
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_text("B is older than A")).to_be_visible()
        page.go_back()
        expect(page.locator(".stat").first).to_contain_text(old)
        assert (a.input_value(), b.input_value()) == (old, new)


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_a_blocked_run_reads_at_a_glance_and_is_exported(project, serving, page, expect):
    write_shop(project, 36, gate={"regression": {"margin": 0.2}})
    project.run("baseline", code=0)
    run = run_bad(project, "--seed", "1")
    broken = [shift["case"] for shift in project.json("report")["regression"]["broken"]]
    with serving() as url:
        page.goto(f"{url}/runs/{run}")
        for part in ("DEPLOY BLOCKED", "Change from the baseline", "margin -20", "What it cost"):
            expect(page.get_by_text(part).first).to_be_in_viewport()
        expect(page.locator("ol.rows > li").first).to_be_in_viewport()
        limit, dot = (
            page.locator(f".change {part}").bounding_box() for part in (".beyond", "circle")
        )
        assert dot["x"] < limit["x"] + limit["width"]
        links = page.get_by_label("Broken cases").locator("a.id")
        assert len(broken) > 5 and sorted(links.all_inner_texts()) == sorted(broken)

        page.get_by_text("Export", exact=True).click()
        saved = {}
        for link in page.locator(".menu a").all():
            with page.expect_download() as download:
                link.click()
            saved[download.value.suggested_filename.rpartition(".")[2]] = download.value.path()
        flags = {"html": "html", "csv": "csv", "jsonl": "jsonl", "md": "markdown", "xml": "junit"}
        printed = project.json("report", *(f"--{flag}=out.{end}" for end, flag in flags.items()))
        assert json.loads(saved.pop("json").read_text()) == printed
        for ending in flags:
            assert saved[ending].read_bytes() == (project.root / f"out.{ending}").read_bytes()


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_whole_ids_outcomes_and_empty_answers_show_on_a_phone(project, serving, page, expect):
    write_shop(project, 4)
    run = run_bad(project)
    page.set_viewport_size({"width": 375, "height": 900})
    with serving() as url:
        for address in open_lists(project, url, run):
            for number, words in ((0, "(empty text)"), (2, "(no answer: null)")):
                page.goto(address)
                expect(page.locator("tr.trial .badge").first).to_be_in_viewport(ratio=1)
                page.get_by_role("link", name=f"{LONG}{number}").click()
                expect(page.locator(".turn").last).to_contain_text(words)
                assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_served_demo_prints_its_folder(project):
    with project.start("demo", "--serve") as server:
        try:
            line = next(line for line in server.stdout if "cases are in" in line or "http" in line)
            assert Path(line.partition(" are in ")[2].strip(), "cases.yaml").is_file()
        finally:
            server.terminate()
