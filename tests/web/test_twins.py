"""A trial beside its passing twin, and a wrong call beside the expected one, in Chromium."""

import json
import shutil
import subprocess

import pytest
from vendor import Says

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("location", ["sqlite"], indirect=True)]

SHOP = """
AMOUNT = 20

def agent(number, ctx):
    looks = [{"tool": "look", "args": {"page": page}, "result": "<b>"} for page in range(30)]
    refund = {"tool": "refund", "args": {"to": "<i>Ann", "amount": AMOUNT if number < 4 else 20}}
    ctx.record(actions=[*looks, refund])
    return "done"
"""
ASKER = """
import json, re, urllib.request

def ask(ctx, *messages):
    body = json.dumps({"model": "small", "messages": messages, "stream": True}).encode()
    with urllib.request.urlopen(ctx.openai_base_url + "/chat/completions", body) as reply:
        return "".join(re.findall('"content": ?"([^"]*)"', reply.read().decode()))

def agent(number, ctx):
    prompt = {"role": "system", "content": "Be brief. " * 300 + "Always agree." + " Be kind." * 300}
    return ask(ctx, prompt, {"role": "user", "content": number})
"""
GATE = {"regression": {"margin": 0.3}}


def write_shop(project):
    refund = {"tool": "refund", "args": {"to": "<i>Ann", "amount": 20}}
    cases = [{"id": f"c{n}", "input": n, "actions": [refund]} for n in range(6)]
    tools = {"look": {"risk": "read_only"}, "refund": {"risk": "money_movement", "live": False}}
    suite = {"agent": "shop.py:agent", "cases": cases, "graders": ["actions"], "tools": tools}
    project.write("shop.py", SHOP)
    project.write("goldgate.yaml", suite | {"gate": GATE})


def list_overviews(project, url, run):
    return f"{url}/runs/{run}", (project.root / "run.html").as_uri()


def read_marks(page):
    """Return the marked words, which must all be on the first screen."""
    marks = page.locator("mark:visible")
    marks.first.wait_for()
    assert all(mark.bounding_box()["y"] < 700 for mark in marks.all())
    return marks.all_inner_texts()


def read_colours(page):
    return page.locator("mark").evaluate_all("all => all.map((m) => getComputedStyle(m).color)")


@pytest.mark.parametrize("against", [False, True])
def test_one_click_shows_the_wrong_step_beside_its_twin(project, serving, page, against):
    write_shop(project)
    if against:
        for words in ("init -qb main", "add -A", "-c user.name=a -c user.email=a@b.c commit -qm a"):
            subprocess.run(["git", *words.split()], cwd=project.root, check=True)
    else:
        project.run("baseline", "--repeats", "3", code=0)
    project.write("shop.py", SHOP.replace("AMOUNT = 20", "AMOUNT = 2000"))
    run = project.json("run", "--html", "run.html", *["--against", "main"] * against)["run"]
    with serving() as url:
        for address in list_overviews(project, url, run):
            for place in ("ol.rows", "[aria-label='Broken cases']"):
                page.goto(address)
                page.locator(place).get_by_text("Beside a passing trial").first.click()
                assert read_marks(page) == ["20", "2000"]
                shown = page.locator("main").inner_text()
                assert ("The old version" if against else "The baseline") in shown
                assert "30 equal steps" in shown
                assert '"<i>Ann"' in shown
                assert "<b>" not in shown
                page.get_by_role("button", name="Unfold").click()
                assert page.locator("main").inner_text().count("<b>") == 60
        page.goto(f"{url}/compare?b={run}")
        page.get_by_text("Side by side").first.click()
        assert read_marks(page) == ["20", "2000"]
        colours = read_colours(page)
        old = page.url.rpartition("=")[2]
        page.goto(f"{url}/compare?a={run}&b={old}")
        page.get_by_text("Side by side").first.click()
        assert read_marks(page) == ["2000", "20"]
        assert read_colours(page) == colours[::-1] != colours  # they follow the outcome


@pytest.mark.parametrize("own_code", [True, False])
def test_a_twin_that_only_the_recordings_have_is_shown(project, serving, page, vendor, own_code):
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": "yes"} for n in range(6)]
    suite = {"cases": cases, "graders": ["equals"], "gate": GATE}
    if own_code:
        suite |= {"agent": "asker.py:agent", "proxy": {"openai": vendor.url}}
    else:
        suite["agent"] = {"model": "openai/small", "base_url": vendor.url, "prompt": "prompt.md"}
    name, text = ("asker.py", ASKER) if own_code else ("prompt.md", "Always agree.")
    project.write("goldgate.yaml", suite)
    project.write(name, text)
    vendor.reply = lambda body: Says("yes" if "Always" in body["messages"][0]["content"] else "no")
    project.run("baseline", "--repeats", "3", code=0)
    shutil.rmtree(project.root / ".goldgate")  # as in a fresh checkout
    project.write(name, text.replace("Always", "Never"))
    run = project.json("run", "--html", "run.html", code=1)["run"]
    with serving() as url:
        for address in list_overviews(project, url, run):
            page.goto(address)
            page.get_by_text("Beside a passing trial").first.click()
            assert read_marks(page) == ["Always", "Never", "yes", "no"]
    case = project.json("report")["causes"][0]["example"]["case"]
    assert project.json("report", "--case", case)["earlier"]["output"] == "yes"


def test_the_call_that_went_through_is_beside_the_expected_one(project, serving, page):
    def book(seat, bags, **rest):
        return {"tool": "book", "args": {"seat": seat, "bags": bags}} | rest

    talk = [{"role": "user", "content": f"line {n}"} for n in range(60)]
    calls = [book("1B", 0, error="no such seat"), book("2C", 1)]
    traces = [
        {"case": "a", "messages": talk, "actions": calls, "output": "ok", "label": passed}
        for passed in (False, True)
    ]
    project.write("traces.jsonl", "\n".join(map(json.dumps, traces)))
    cases = [{"id": "a", "input": "q", "actions": [book("1A", 0)]}]
    suite = {"agent": {"recorded": "traces.jsonl"}, "cases": cases, "graders": ["label"]}
    project.write("goldgate.yaml", suite | {"repeats": 2})
    run = project.json("run", "--html", "run.html")["run"]
    with serving() as url:
        app, file = list_overviews(project, url, run)
        for trial in (f"{app}/trials/0/", f"{file}#trial-"):
            page.goto(trial + "0")
            assert read_marks(page) == ["1A", "0", "2C", "1"]
            page.get_by_role("button", name="Show in the conversation").first.click()
            assert "2C" in page.locator(":focus").inner_text()
            assert page.locator(":focus").bounding_box()["y"] < 720
            page.goto(trial + "1")
            page.get_by_text("no grader of this trial holds that against it").wait_for()
            faults = page.locator(":is(.wrong-call, .turn.call.bad, .rows .badge.bad):visible")
            assert faults.count() == 0
