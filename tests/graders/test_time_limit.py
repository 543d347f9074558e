"""A user's pattern that backtracks without end costs one grade."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from goldgate.graders import time_limit
from goldgate.records.case import ExpectedAction
from goldgate.records.trace import Action

ENDLESS = r"^(\w+\s?)+$"
ANSWER = "The quick brown fox jumps over the lazy dog and runs far!"
KEYED = {"allOf": [{"patternProperties": {ENDLESS: {}}}], "unevaluatedProperties": False}


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(time_limit, "PATTERN_TIME", SimpleNamespace(value=0.1, setting="LIMIT"))
    monkeypatch.setattr(time_limit, "_too_slow", set())


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize(
    ("spec", "shaped"),
    [
        ({"regex": ENDLESS}, str),
        ({"json_schema": {"type": "string", "pattern": ENDLESS}}, str),
        ({"json_schema": {"schema": KEYED}}, lambda text: {text: 1}),
    ],
)
def test_the_answer_is_ungraded_and_others_are_still_graded(grade, spec, shaped, in_thread):
    def grades():
        return [grade(spec, shaped(answer)) for answer in (ANSWER, "a fox", "!")]

    with ThreadPoolExecutor(1) as thread:
        found = thread.submit(grades).result() if in_thread else grades()
    assert [each.status for each in found] == ["ungraded", "pass", "fail"]
    assert "did not finish in time" in found[0].reason


@pytest.mark.parametrize("calls", [1, 6])
def test_a_matcher_leaves_the_actions_ungraded(grade, calls):
    case = {"actions": [ExpectedAction("mail", {"body": {"$regex": ENDLESS}})] * calls}
    actions = [Action("mail", {"body": ANSWER})] * calls
    assert grade("actions", case=case, actions=actions).status == "ungraded"
