import asyncio

import pytest

from goldgate import BadInput, Case, Trace, Usage
from goldgate.graders.simple import Equals
from goldgate.records.trace import Incident
from goldgate.records.trial import ESCALATED, NO_ANSWER, make_label

FAST = {"budget": {"seconds": 1}}
DUE = {"case": {"escalate": True}}
KEY = "sk-" + "Ab3" * 10


@pytest.mark.parametrize(
    ("specs", "trace", "outcome"),
    [
        (["equals"], {"output": "a"}, "pass"),
        (["equals", "label"], {"output": "a"}, "ungraded"),
        (["label", "equals"], {"output": "b"}, "fail"),
        (["equals"], {"output": "a", "failure": "timeout"}, "error"),
        (["equals"], {"failure": "unavailable"}, "ungraded"),
        (["equals"], {"output": "a", "escalated": True}, "abstain"),
        (["equals", FAST], {"escalated": True}, "abstain"),
        (["equals", FAST], {"escalated": True, "seconds": 2}, "fail"),
        ([lambda case, trace: False], {"escalated": True}, "abstain"),
        (["equals", "label"], {"escalated": True, "label": True}, "pass"),
        (["label"], {"escalated": True, "label": False}, "abstain"),
        (["label", FAST], {"escalated": True, "label": True, "seconds": 2}, "fail"),
        (["equals"], {**DUE, "escalated": True}, "pass"),
        (["equals"], {**DUE, "output": "a"}, "fail"),
        (["equals", FAST], {**DUE, "escalated": True, "seconds": 2}, "fail"),
        ([lambda case, trace: False], {**DUE, "escalated": True}, "fail"),
    ],
)
def test_outcomes(judge, specs, trace, outcome):
    trial = judge(specs, expected="a", **trace)
    assert trial.outcome == outcome
    assert bool(trial.reason) == (outcome != "pass")


def test_a_trial_carries_the_traces_figures(judge):
    incident, usage = Incident("i", "exit", True, False), Usage(total_tokens=9, cost=0.5)
    trial = judge(["equals"], 1, 1, seconds=2, usage=usage, messages=[{}], incident=incident)
    assert (trial.seconds, trial.tokens, trial.cost, trial.messages) == (2, 9, 0.5, 1)
    assert trial.incident == incident
    assert judge(["equals"], 1, 1).tokens is None


@pytest.mark.parametrize(
    ("specs", "given", "labels"),
    [
        (["equals"], {"output": 20, "expected": 20.0}, ("20", "20")),
        (["equals"], {"output": "20", "expected": 20}, ("20", "20 (as text)")),
        (["one_of"], {"output": "b", "expected": ["a", "b"]}, ("a", "a")),
        ([{"one_of": ["a", "b"]}, "equals"], {"output": "a", "expected": "b"}, ("b", "a")),
        ([{"equals": {"field": "x"}}], {"output": {}, "expected": {"x": "a"}}, ("a", NO_ANSWER)),
        (["equals"], {"expected": "a", "failure": "crash"}, ("a", NO_ANSWER)),
        (["equals"], {"expected": "a", "escalated": True}, ("a", ESCALATED)),
        (["equals"], {**DUE, "output": "a"}, (ESCALATED, "a")),
        (["contains"], {"output": "a", "expected": "a"}, (None, None)),
    ],
)
def test_labels(judge, specs, given, labels):
    trial = judge(specs, **given)
    assert (trial.expected, trial.answered) == labels


def test_a_wrong_answer_takes_the_suites_spelling_of_its_class(grading):
    graders = grading({"equals": {"normalize": True}})
    spam, ham = Case("1", expected="spam"), Case("2", expected="ham")
    graders.check(spam)
    assert asyncio.run(graders.grade(ham, Trace(output="Spam."), 0)).answered == "spam"


def test_long_labels_stay_distinct():
    first, second = make_label("x" * 500 + "a"), make_label("x" * 500 + "b")
    assert first != second
    assert len(first) <= 80
    assert make_label({"b": 1.0, "a": True}) == '{"a":true,"b":1}'


def test_a_wrong_answers_secret_stays_out_of_the_trial(judge):
    assert KEY not in repr(judge(["equals"], KEY, "a"))


@pytest.mark.parametrize(
    ("specs", "case", "message"),
    [
        ([], {"expected": 1}, "nothing grades this case"),
        (["equals"], {}, "has no `expected`"),
        (["equals", "no_leaks", {"regex": "a"}], {}, "has no `expected`"),
        (["no_leaks"], {"graders": ("equals",)}, "graders[0]: the case has no `expected`"),
        (["equals"], {"expected": 1, "graders": ("nope",)}, "graders[0]: unknown grader"),
    ],
)
def test_a_case_that_nothing_grades_is_refused(grading, specs, case, message):
    with pytest.raises(BadInput) as refusal:
        grading(*specs).check(Case("c", **case))
    assert message in str(refusal.value)


def test_a_cases_own_grader_stands_in_for_expected(judge):
    trial = judge(["equals"], "hi", case={"graders": ({"regex": {"pattern": "h", "name": "x"}},)})
    assert (trial.outcome, [grade.grader for grade in trial.grades]) == ("pass", ["x"])


def test_an_unchecked_case_never_passes_on_nothing(grading):
    assert asyncio.run(grading("equals").grade(Case("c"), Trace(), 0)).outcome == "ungraded"


def test_hashes_follow_meaning_and_not_spelling(grading):
    bare = grading("equals")
    assert bare.fingerprint == grading({"equals": {"normalize": False}}).fingerprint
    assert bare.fingerprint == grading(Equals()).fingerprint
    assert bare.fingerprint != grading({"equals": {"normalize": True}}).fingerprint
    short, long, other = (
        bare.case_hash(Case("c", graders=({"regex": options},)))
        for options in ("a", {"pattern": "a"}, "b")
    )
    assert short == long != other
    assert grading("equals", FAST).describe() == ["equals", FAST]


def test_built_in_graders_never_suspend(grading):
    graders = grading("equals", "number", "no_leaks")
    with pytest.raises(StopIteration) as end:
        graders.grade(Case("c", expected=1), Trace(output=1), 0).send(None)
    assert end.value.value.outcome == "pass"
