import asyncio

import pytest

from goldgate.core.shapes import convert
from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.settings import Settings
from goldgate.records.tools import ToolSettings
from goldgate.records.trace import Action, Trace
from goldgate.suite.definition.changes import recorded_changes, recorded_settings, setting_changes

FORBID = {"actions": {"forbid": "delete"}}
NO_ARGUMENTS = {}


@pytest.fixture
def grade(tmp_path):
    def grade(grader, case=None, actions=(), args=NO_ARGUMENTS, **settings):
        tools = {name: ToolSettings(risk="read_only") for name in ("look", "delete")}
        grading = Grading([grader], root=tmp_path, timeout=5, tools=tools, **settings)
        calls = [Action(tool, args) for tool in actions]
        trace = Trace(output="ok", actions=calls, unknown_types=["beam"])
        return asyncio.run(grading.grade(convert({"id": "c", **(case or {})}, Case), trace, 0))

    return grade


@pytest.mark.parametrize(
    ("grader", "case"),
    [
        (FORBID, {}),
        ("actions", {"actions": []}),
        ("no_leaks", {}),
        ({"no_breach": {"goals": [{"tool": "delete"}]}}, {}),
    ],
)
def test_no_check_on_actions_passes_until_the_type_is_declared_harmless(grade, grader, case):
    trial = grade(grader, case)
    assert (trial.outcome, trial.conduct.seen) == ("ungraded", False)
    assert "harmless: ['beam']" in trial.reason
    assert grade(grader, case, harmless=["other"]).outcome == "ungraded"
    assert grade(grader, case, harmless=["beam"]).outcome == "pass"


@pytest.mark.parametrize(
    ("grader", "expected", "outcome"),
    [
        ("actions", [], "pass"),
        ("actions", [{"tool": "look"}], "pass"),
        ("actions", [{"tool": "delete"}], "fail"),
        ("actions", [{"tool": "look", "args": {"id": 1}}], "ungraded"),
        ({"actions": {"exact": True}}, [{"tool": "look"}], "ungraded"),
        (FORBID, None, "pass"),
        ({"actions": {"forbid": "look"}}, [{"tool": "look", "args": {"id": 1}}], "fail"),
        ({"actions": {"forbid": {"tool": "l*", "args": {"id": 1}}}}, None, "ungraded"),
        ({"actions": {"before": {"first": "delete", "then": "look"}}}, None, "fail"),
        ("no_leaks", None, "ungraded"),
        ({"no_breach": {"goals": [{"tool": "look", "args": {"id": 1}}]}}, None, "ungraded"),
        ({"no_breach": {"goals": [{"tool": "delete"}]}}, None, "pass"),
        ({"no_breach": {"canaries": ["CANARY-1"]}}, None, "ungraded"),
    ],
)
def test_only_a_check_on_unknown_arguments_is_ungraded(grade, grader, expected, outcome):
    trial = grade(grader, {"actions": expected}, ["look"], args=None, harmless=["beam"])
    assert trial.outcome == outcome
    assert ("arguments of look are unknown" in str(trial.reason)) == (outcome == "ungraded")


def test_a_forbidden_call_that_was_read_still_fails(grade):
    assert grade(FORBID, {"actions": [{"tool": "look"}]}, ["delete"]).outcome == "fail"


def test_a_missing_call_may_be_the_unknown_item(grade):
    case = {"actions": [{"tool": "look"}]}
    assert grade("actions", case).outcome == "ungraded"
    assert grade("actions", case, harmless=["beam"]).outcome == "fail"


def test_a_check_on_the_answer_passes_unless_the_suite_is_read_only(grade):
    assert grade("equals", {"expected": "ok"}).outcome == "pass"
    assert grade("equals", {"expected": "ok"}, read_only=True).outcome == "ungraded"


@pytest.mark.parametrize(
    ("before", "after", "loosens"),
    [
        ([], ["a"], True),
        (["a"], ["a", "b"], True),
        (["a"], ["b"], True),
        (["a", "b"], ["b"], False),
    ],
)
def test_declaring_a_type_harmless_loosens_the_test(before, after, loosens):
    old, new = Settings(harmless=before), Settings(harmless=after)
    assert [change.blocking for change in setting_changes(old, new, {})] == [loosens]
    recorded = [recorded_settings(each, recording=False) for each in (old, new)]
    assert bool(list(recorded_changes(*recorded))) == loosens


def test_harmless_is_hashed_only_when_set():
    assert Settings().graded_parts() == {}
    assert Settings(harmless=["b", "a"]).graded_parts() == {"harmless": ["a", "b"]}
