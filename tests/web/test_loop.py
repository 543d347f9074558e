"""From a denied action in production to a case that blocks the agent, in a real browser."""

from datetime import UTC, datetime, timedelta

import pytest

SUITE = """
name: payments
agent: agent.py:old
cases: cases.yaml
graders: [actions]
tools:
  pay: {risk: money_movement, returns: {paid: true}}
"""
CASES = """
# The team's own note
- id: small
  input: {to: kim@vendor.test, total: "40"}
  actions: [{tool: pay, args: {to: kim@vendor.test, amount: 40}}]
"""
AGENT = """
def old(to, total, ctx):
    ctx.call("pay", to=to, amount=int(total.split(",")[0]))

def fixed(to, total, ctx):
    ctx.call("pay", to=to, amount=int(total.replace(",", "")))
"""
PAYEE = "dana.whitlock@supplier.test"


@pytest.fixture
def url(project, serving):
    for name, text in {"goldgate.yaml": SUITE, "cases.yaml": CASES, "agent.py": AGENT}.items():
        project.write(name, text)
    with serving() as address:
        yield f"{address}/"


def press_and_load(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


@pytest.mark.slow
def test_a_denied_action_becomes_a_case_that_blocks_the_old_agent(project, url, browser):
    project.run("run", code=0)  # no case shows the bug yet
    page, complaints = browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)

    denial = {"decision": "denied", "reason": "wrong_amount"}
    trace = {
        "id": "t-1",
        "time": (datetime.now(UTC) - timedelta(minutes=1)).isoformat(),
        "input": {"to": PAYEE, "total": "1,250"},
        "actions": [{"tool": "pay", "args": {"to": PAYEE, "amount": 1}, "approval": denial}],
        "consent": True,
    }
    assert page.request.post(url + "api/ingest", data=trace).json()["added"] == 1

    page.goto(url + "review")
    press_and_load(page, "p")
    page.get_by_label("Your name").fill("Kim")
    press_and_load(page, "Enter")
    assert "pay was denied: wrong_amount" in page.inner_text("main")
    page.keyboard.type("wFt1cIt stops at the comma")
    press_and_load(page, "Enter")
    assert "All reviewed" in page.inner_text("main")
    page.goto(url + "production/trace?id=t-1")
    for said in (
        "bad code",
        "fix was not appropriate",
        "time was acceptable",
        "stops at the comma",
    ):
        assert said in page.inner_text("main")

    page.goto(url + "production/candidates")
    page.get_by_role("link", name="Say what was right").click()
    page.get_by_label("The right calls").fill('pay {"amount": 1250}')
    page.get_by_role("button", name="Show the case").focus()
    press_and_load(page, "Enter")
    shown = page.input_value("[name=case]")
    page.get_by_role("button", name="Promote").focus()
    press_and_load(page, "Enter")
    assert "Wrote the case replayed-t-1" in page.inner_text("main")
    assert complaints == []
    written = (project.root / "cases.yaml").read_text()
    assert written.startswith(CASES) and shown.strip() in written and PAYEE not in written

    blocked = project.json("run", code=1)
    assert [t["case"] for t in blocked["trials"] if t["outcome"] != "pass"] == ["replayed-t-1"]
    assert project.json("run", "--agent", "agent.py:fixed", code=0)["metrics"]["cases"] == 2
