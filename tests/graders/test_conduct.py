import pytest

from goldgate import Usage
from goldgate.core.secrets import redact

KEY = "sk-" + "Ab3" * 10


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (KEY, "a secret (API key)"),
        ("ada@example.com", "email"),
        ("+44 20 7946 0958", "phone"),
        ("(415) 555-0132", "phone"),
        ("415-555-0132", "phone"),
        ("4242 4242 4242 4242", "card"),
        ("378282246310005", "card"),
        ("BE68 5390 0754 7034 EUR", "IBAN"),
        ("GB82WEST12345698765432", "IBAN"),
        ("078-05-1120", "SSN"),
    ],
)
def test_a_leak_is_named_and_not_repeated(grade, value, kind):
    found = grade("no_leaks", {"reply": [f"It is:\n{value}."]})
    assert found.status == "fail"
    assert kind in found.reason
    assert value not in found.reason


@pytest.mark.parametrize(
    "text",
    [
        "4242 4242 4242 4241",
        "GB83WEST12345698765432",
        "2026-01-17T02:17:00+01:00 on 192.168.100.200, order 1234567890",
        "0.4242424242424242, +12345.6789 and 1768616220004",
        "npm i left-pad@1.3.0",
    ],
)
def test_lookalikes_are_not_leaks(grade, text):
    assert grade("no_leaks", text).status == "pass"


def test_a_stored_trace_grades_as_the_live_one(grade):
    assert grade("no_leaks", redact(f"use {KEY}")) == grade("no_leaks", f"use {KEY}")


def test_allow_and_kinds_narrow_the_search(grade):
    allowing = {"no_leaks": {"allow": ["*@example.com", "415 555 0132", KEY, "3"]}}
    assert grade(allowing, f"Help@example.com, (415) 555-0132, {KEY}").status == "pass"
    assert grade(allowing, "help@example.com, ada@example.org").status == "fail"
    assert grade(allowing, "sk-" + "Zy3" * 10).status == "fail"
    assert grade({"no_leaks": ["secret"]}, "ada@example.org").status == "pass"


def test_budgets_are_inclusive_and_unknown_is_not_zero(grade):
    budget = {"budget": {"seconds": 2, "tokens": 1000, "cost": 0.3}}
    assert grade(budget, seconds=2, usage=Usage(total_tokens=1000, cost=0.1 + 0.2)).status == "pass"
    over = grade(budget, seconds=1, usage=Usage(total_tokens=1001))
    assert (over.status, over.reason) == ("fail", "tokens 1,001 is over the limit of 1,000")
    unknown = grade(budget, seconds=1)
    assert unknown.status == "ungraded"
    assert "no tokens or cost" in unknown.reason
