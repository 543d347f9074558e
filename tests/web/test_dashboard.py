import time

import pytest

from goldgate.core.times import DAY, iso
from goldgate.production.intake import Intake
from goldgate.production.review_queue import ProductionQueue
from goldgate.production.store.traces import ProductionStore
from goldgate.records.trial import Grade
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig


def trace(id, reason=None, decision="denied", days_ago=1, **keys):
    approval = {"decision": decision if reason else "approved", "reason": reason}
    tone = "stern" if reason == "wrong_tone" else "kind"
    action = {"tool": "pay", "args": {"tone": tone}, "approval": approval}
    when = iso(time.time() - days_ago * DAY)
    return {"id": id, "time": when, "playbook": "dunning", "actions": [action], **keys}


@pytest.mark.slow
def test_the_dashboard_while_a_queue_is_worked(project, location, browser, serving):
    from playwright.sync_api import expect

    config = SuiteConfig.read(project.write("goldgate.yaml", {"name": "shop"}))
    store = Store(location, project.root)
    records = [
        *(trace(f"fine-{n}", output="It was not a wrong_amount") for n in range(80)),
        *(trace(f"crashed-{n}", error="boom") for n in range(15)),
        *(trace(f"stern-{n}", "wrong_tone", tenant="acme") for n in range(3)),
        trace("denied", "wrong_amount"),
        trace("longer", "wrong_amount_twice"),
        trace("capitals", "WRONG_AMOUNT"),
        trace("changed", "wrong_amount", "modified"),
        trace("old", "wrong_amount", days_ago=40),
        trace("tomorrow", "wrong_amount", days_ago=-1),
    ]
    assert not Intake(config, store).take(("", record) for record in records).errors
    for n in range(5):
        ProductionStore(store, "shop").set_grades(f"fine-{n}", [Grade("fail", grader="no_leaks")])
    page, queue = browser.new_page(), ProductionQueue(config.settings, store)

    def row(table, text):
        return page.get_by_label(table, exact=True).get_by_role("row").filter(has_text=text)

    with serving() as url:
        for shown in ("Unknown", "100%"):
            queue.record(queue.waiting(1)[0], correct=True)
            page.goto(f"{url}/production")
            expect(page.locator(".stat", has_text="Accuracy").locator("strong")).to_have_text(shown)
        expect(page.get_by_label("Alerts").locator("code")).to_have_text(
            ["error_rate", "sampled_graders"]
        )
        expect(row("Sampled graders", "no_leaks")).to_contain_text("100%")
        expect(row("Denial rates", "dunning")).to_contain_text("5.9%")
        expect(row("Preferences", 'pay.tone = "stern"')).to_contain_text("100%")

        project.write(
            "goldgate.yaml", {"name": "shop", "monitor": {"alerts": {"error_rate": False}}}
        )
        page.reload()
        expect(page.get_by_label("Alerts").locator("code")).to_have_text(["sampled_graders"])

        page.get_by_role("link", name="wrong_amount", exact=True).click()
        expect(page.locator("tbody a")).to_have_text(["denied"])

        queue.record(queue.find("denied"), correct=False, cause="bad code")
        queue.record(queue.find("longer"), correct=False, cause="hallucination")
        queue.record(queue.find("longer"), correct=True, cause="hallucination")
        page.goto(f"{url}/review")
        expect(page.locator("section", has_text="Causes").locator("li")).to_have_text(
            ["bad code 1"], use_inner_text=True
        )
