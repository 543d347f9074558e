import base64
import hashlib
import re
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import goldgate
from goldgate.report.html import standalone
from goldgate.report.html.glance import list_cards
from goldgate.report.html.standalone import html_report
from goldgate.run.twins import Twins

MARKUP = '</script><hr><img src=x id="planted"><!--\x1b\u202e'
KEY = "sk-" + "Made0up" * 4


def answer(question, ctx):
    if question == "hostile":
        messages = [{"role": MARKUP, "content": MARKUP}]
        ctx.record(messages=messages, actions=[{"tool": MARKUP, "args": {MARKUP: KEY}}])
        return MARKUP
    return "yes"


@pytest.fixture(scope="module")
def run():
    cases = [{"id": f"c{n}", "input": f"ask-{n}", "expected": "yes"} for n in range(60)]
    cases.append({"id": MARKUP, "input": "hostile", "expected": "no", "tags": [MARKUP]})
    return goldgate.Suite(agent=answer, cases=cases, graders=["equals"]).run(store=":memory:")


def test_the_users_text_is_never_markup(run):
    page = html_report(run.stored, run.results, Twins(run).find_passing)
    assert "&lt;/script&gt;&lt;hr&gt;&lt;img" in page
    assert "\\x1b\\u202e" in page
    for raw in ("<img", "<!--", "\x1b", "\u202e", KEY):
        assert raw not in page
    assert all(re.fullmatch(r"#[a-z]+(-\d+)?", to) for to in re.findall(r'href="(.*?)"', page))


def test_the_policy_allows_the_files_own_style_and_script_alone(run):
    page = html_report(run.stored, run.results, Twins(run).find_passing)
    policy = re.search(r'Content-Security-Policy" content="(.*?)"', page)[1]
    assert policy.startswith("default-src 'none'")
    for tag in ("style", "script"):
        (body,) = re.findall(f"<{tag}>(.*?)</{tag}>", page, re.DOTALL)
        digest = base64.b64encode(hashlib.sha256(body.encode()).digest()).decode()
        assert f"{tag}-src 'sha256-{digest}';" in policy
    assert not re.search(r"https?://", page)


def test_when_room_runs_out_failures_are_kept_and_the_file_says_so(run, monkeypatch):
    monkeypatch.setattr(standalone, "ROOM_FOR_TRACES", 1)
    page = html_report(run.stored, run.results, Twins(run).find_passing)
    assert ">hostile<" in page
    assert "ask-1" not in page
    assert "The traces of 60 trials were left out" in page


def test_a_search_reads_each_value_that_a_trial_shows():
    def agent(question, ctx):
        call = {"tool": "zq1", "args": {"zq2": ["zq3"]}, "result": {"zq4": "zq5"}}
        spans = [
            {"id": "1", "kind": "retrieval", "name": "zq6", "query": "zq7", "documents": ["zq8"]}
        ]
        ctx.record(messages=[{"role": "system", "content": "zq9"}], spans=spans)
        ctx.record(actions=[call, {"tool": "pay", "error": "zq10"}])
        return "zq11"

    case = {"id": "zq12", "input": "zq13", "expected": "zq14", "tags": ["zq15"]}
    case["actions"] = [{"tool": "zq16", "args": {"zq17": "zq18"}}]
    run = goldgate.Suite(agent=agent, cases=[case], graders=["equals", "actions"]).run(
        store=":memory:"
    )
    page = html_report(run.stored, run.results, Twins(run).find_passing)
    assert set(re.findall(r"zq(\d+)", page)) == set(re.findall(r"ZQ(\d+)", page))
    assert len(set(re.findall(r"ZQ\d+", page))) == 18


def test_the_cost_has_the_judges_and_leaves_out_what_was_replayed(run):
    paid = {"trials": 61, "mean_cost": 0.1, "judge_cost": 1.0, "mean_tokens": 10}
    replay = SimpleNamespace(replayed=0, saved_cost=5.0, saved_tokens=None)
    card = list_cards(replace(run.results, metrics=paid, replay=replay, seconds=3))[-1]
    assert (card.figure, card.notes) == ("2.1", ["3 s"])


def test_run_and_report_write_the_same_file(project):
    project.write("traces.jsonl", '{"case": "a", "output": "made-up answer", "label": false}')
    project.write("goldgate.yaml", {"agent": {"recorded": "traces.jsonl"}, "graders": ["label"]})
    project.run("run", "--html", "out/run.html", code=1)
    project.run("report", "--html", "report.html", code=0)
    page = (project.root / "out/run.html").read_text()
    assert "DEPLOY BLOCKED" in page
    assert "made-up answer" in page
    assert page == (project.root / "report.html").read_text()
    assert "the same file" in project.run("run", "--html", "a", "--junit", "a", code=2).stderr


@pytest.mark.slow
def test_the_file_searches_filters_and_opens_traces(run, browser, tmp_path):
    from playwright.sync_api import expect

    file = tmp_path / "report.html"
    file.write_text(html_report(run.stored, run.results, Twins(run).find_passing), encoding="utf-8")
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())
    page.keyboard.type("/ASK-5")
    expect(page.get_by_role("status")).to_have_text("1 to 11 of 11")
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status")).to_have_text("51 to 61 of 61")
    page.get_by_label("Outcome").select_option("not passed")
    page.locator("#trials tbody a").press("Enter")
    expect(page.locator("#trace .call")).to_contain_text('<img src=x id="planted">')
    assert page.locator("#planted").count() == 0
    assert (complaints, requests) == ([], [file.as_uri()])
