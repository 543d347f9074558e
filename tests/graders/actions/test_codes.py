"""A failure's code says what kind it is, and failures are grouped by it."""

import msgspec

from goldgate.metrics.opportunities import opportunities
from goldgate.records.trial import Grade, Trial


def group(*grades):
    trials = [Trial(str(n), 0, "fail", (grade,)) for n, grade in enumerate(grades)]
    return [(each.code, each.trials) for each in opportunities([], trials, rerun=str).failures]


def test_the_code_is_that_of_the_gravest_mismatch(judge):
    pay = {"tool": "pay", "args": {"amount": 1}}
    [grade] = judge([pay, {"tool": "mail"}], [pay, pay]).grades
    assert grade.code == "duplicate_action"
    assert grade.reason.startswith("duplicate action: ") and "missing action: " in grade.reason


def test_failures_are_grouped_by_code_whatever_their_reasons():
    grades = [
        Grade("fail", 0, "on rich: missing action: pay()", "actions", code="missing_action"),
        Grade("fail", 0, "on poor: missing action: pay()", "actions", code="missing_action"),
        Grade("fail", 0, "on poor: wrong order: pay()", "actions", code="wrong_order"),
    ]
    assert group(*grades) == [("missing_action", 2), ("wrong_order", 1)]


def test_a_grade_stored_without_a_code_is_grouped_by_its_grader():
    old = msgspec.json.decode(b'{"status": "fail", "reason": "x", "grader": "actions"}', type=Grade)
    assert group(old, old) == [(None, 2)]
