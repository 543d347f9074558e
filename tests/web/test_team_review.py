"""Two people review together, each in a real browser."""

from datetime import UTC, datetime, timedelta

import pytest

from goldgate.production.store.traces import ProductionStore

pytestmark = pytest.mark.slow

TOKEN = "made-up-Token-1234"
LEE = "Léa <b>O'Neil</b>; 李"


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()
    return page.inner_text("main")


def give_name(page, name):
    page.get_by_label("Your name").fill(name)
    return press(page, "Go on")


def save(page, verdict, button="Save"):
    page.get_by_role("radio", name=verdict).check()
    return press(page, button)


def test_two_reviewers_share_a_run_and_settle_where_they_differ(project, store, serving, browser):
    cases = [{"id": f"c/{n} &", "input": n, "expected": n} for n in range(5)]
    project.write("agent.py", "def handle(number): return 0")
    suite = {"name": "shop", "agent": "agent.py:handle", "graders": ["equals"], "cases": cases}
    project.write("goldgate.yaml", suite)
    run = project.json("run")["run"]
    with serving() as url:
        kim, lee = browser.new_page(), browser.new_page()
        for page, name in ((kim, "Kim"), (lee, LEE)):
            page.goto(f"{url}/runs/{run}")
            with page.expect_navigation():
                page.get_by_label("Views").get_by_role("link", name="Review").click()
            give_name(page, name)
        first, second = kim.inner_text("h1"), lee.inner_text("h1")
        assert first != second

        save(kim, "Right")
        third = kim.inner_text("h1")
        assert third not in (first, second)
        kim.go_back()
        assert kim.inner_text("h1") == first
        save(kim, "Wrong")
        verdicts = store.find(run, "shop").verdicts()
        assert {key: review.correct for key, review in verdicts.items()} == {(first, 0): False}
        assert kim.inner_text("h1") == third

        kim.goto(lee.url)
        assert f"{LEE} is reviewing this now" in kim.inner_text("main")
        kim.get_by_label("Comment").fill("Off by one")
        save(kim, "Wrong")
        assert "Another reviewer disagrees" in save(lee, "Right")
        kim.goto(f"{url}/review")
        listed = press(kim, "1 disagreement to settle", "link")
        assert all(text in listed for text in (second, "Kim", "Off by one", LEE))
        press(kim, "Settle it", "link")
        assert "The reviewers agree" in save(kim, "Wrong", "Settle")

        assert "Kim settled it" in press(lee, "Read the reviews", "link")
        press(lee, "Change it", "link")
        assert lee.inner_text("h1") == second
    verdicts = store.find(run, "shop").verdicts()
    assert [review.correct for review in verdicts.values()] == [False, False]


def test_nothing_that_was_typed_is_lost(project, store, serving, browser):
    project.write("goldgate.yaml", {"name": "shop"})
    time = (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
    paid = {"time": time, "input": "Pay 90", "actions": [{"tool": "pay", "args": {"amount": 900}}]}
    with serving(env={"GOLDGATE_TOKEN": TOKEN}) as url:
        page = browser.new_page()
        page.goto(f"{url}/?token={TOKEN}")
        page.request.post(f"{url}/api/ingest", data=[paid | {"id": id} for id in "ab"])
        page.goto(f"{url}/review/production")
        assert "cause) right" not in give_name(page, "Kim")
        assert "Did the agent do the right thing?" in page.inner_text("main")
        first, comment = page.inner_text("h1"), page.get_by_label("Comment")
        expected = page.get_by_label("What it should have")

        comment.fill('Ten times "too" much')
        press(page, "Skip")
        page.go_back()
        expected.fill('{"amount": 90')
        assert "in the right answer, this is not valid JSON" in save(page, "Wrong")
        assert expected.input_value() == '{"amount": 90'
        expected.fill("[Draft] It is 90")

        page.context.clear_cookies()  # as by signing out in another tab
        press(page, "Save")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Sign in")
        assert TOKEN not in page.content()
        assert f"Saved your review of {first}" in give_name(page, "Kim")
        (review,) = ProductionStore(store, "shop").get(first).reviews
        assert (review.correct, review.reviewer) == (False, "Kim")
        assert (review.comment, review.expected) == ('Ten times "too" much', "[Draft] It is 90")

        comment.fill("A long thought")
        ProductionStore(store, "shop").purge(before=datetime.now(UTC).timestamp())
        refusal = save(page, "Right")
        assert "may have been purged" in refusal and "A long thought" in refusal
