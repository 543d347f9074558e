import json

import pytest
import yaml

DENIED = {"decision": "denied", "reason": "wrong_amount"}


def payment(id, day, **keys):
    args = {"payee": "WANJIRU KAMAU", "amount": 900}
    return {
        "id": id,
        "time": f"2026-01-{day}T02:17:00Z",
        "input": {
            "text": "Pay Wanjiru Kamau for <b>asthma</b> care at Alder Grove",
            "dob": "1984-03-09",
        },
        "actions": [{"tool": "pay", "args": args, "approval": DENIED}],
    } | keys


@pytest.mark.slow
def test_a_reviewer_shapes_the_case_and_loses_nothing(project, serving, browser):
    project.write("goldgate.yaml", {"name": "shop", "cases": "cases.yaml"})
    cases = project.write("cases.yaml", before := "- {id: first, input: 1}\n")
    ready = payment("ready", 10, consent=True)
    ready["actions"][0]["approval"] = DENIED | {"decision": "modified", "args": {"amount": 9}}
    traces = [ready, payment("t", 11, consent=True), *(payment(f"n{n}", 12) for n in range(60))]
    project.write("in.jsonl", "\n".join(map(json.dumps, traces)))
    project.run("ingest", "in.jsonl", code=0)
    with serving() as url:
        page = browser.new_page()
        press = lambda name: page.get_by_role("button", name=name).click()  # noqa: E731
        case, calls = page.locator("[name=case]"), page.get_by_label("The right calls")
        page.goto(f"{url}/production/candidates")
        assert page.locator(".candidate h3 a").all_inner_texts()[:2] == ["ready", "t"]
        page.get_by_role("link", name="Say what was right").click()
        assert "900" in calls.input_value()

        calls.fill('pay {"amount": 90')
        page.get_by_label("Also mask").fill("asthma")
        press("Show the case")
        assert "not valid JSON" in page.locator("#case").inner_text()
        assert calls.input_value() == 'pay {"amount": 90'
        calls.fill('pay {"amount": 90}')
        press("Show the case")
        assert "WANJIRU KAMAU as" in page.get_by_role("list", name="Masked").inner_text()
        assert "</b> care at" in page.get_by_role("list", name="Text that remains").inner_text()

        page.get_by_label("Keep Alder Grove").check()
        press("Promote")  # what would be written was not yet shown
        shown = case.input_value()
        assert cases.read_text() == before and "Alder Grove" in shown
        for edit, cause in (
            (shown + "  oops: [", "not valid YAML"),
            (shown.replace("care", "care by Wanjiru Kamau", 1), "masked"),
            (shown.replace("amount: 90\n", "amount: {$regex: '90'}\n", 1), "would pass"),
        ):
            case.fill(edit)
            press("Promote")
            assert cause in page.get_by_role("alert").inner_text()
            assert case.input_value() == edit and cases.read_text() == before

        case.fill(shown.replace(" care ", " treatment "))
        form = page.evaluate(
            "Object.fromEntries(new FormData(document.querySelector('#case form')))"
        )
        page.get_by_role("button", name="Promote").dblclick()
        page.get_by_text("Wrote the case").wait_for()
        address = f"{url}/production/promote?id=t"
        assert "Wrote the case" in page.request.post(address, form=form).text()
        late = page.request.post(address, form=form | {"mask": "typed elsewhere"})
        assert late.status == 409 and "typed elsewhere" in late.text()
        _, written = yaml.safe_load(text := cases.read_text())
        assert written["actions"][0]["args"]["amount"] == 90
        assert "treatment at Alder Grove" in written["input"]["text"]
        assert not any(real in text.lower() for real in ("kamau", "asthma", "1984-03-09"))

        page.goto(f"{url}/production/trace?id=t")
        assert "It became the case" in page.content()
        cases.write_text(before)
        page.reload()
        assert "It became the case" not in page.content()
        page.goto(f"{url}/production/traces?text=%22t%22")
        assert "promoted" not in page.locator("main").inner_text()
        page.goto(f"{url}/production/candidates")
        assert page.locator(".candidate h3 a").all_inner_texts()[:2] == ["ready", "t"]
        page.get_by_role("button", name="Promote").dblclick()
        page.get_by_text("Wrote the case").wait_for()
        assert [each["id"] for each in yaml.safe_load(cases.read_text())][1:] == ["replayed-ready"]
