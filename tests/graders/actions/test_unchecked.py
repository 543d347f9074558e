"""Nothing that a case expects goes unread, and no money moves that it did not name."""

import json

import pytest

import goldgate
from goldgate.records.errors import BadInput

REFUND = {"tool": "refund", "args": {"amount": 20}}
TOOLS = {
    "refund": {"risk": "money_movement"},
    "note": {"risk": "internal_write"},
    "get": {"risk": "read_only"},
}


def refund(**args):
    return {"tool": "refund", "args": {"amount": 20, **args}}


@pytest.fixture
def run(project):
    def run(case, *traces, graders=("equals", "actions"), tools=TOOLS):
        lines = [json.dumps({"case": "a", "output": "ok"} | trace) for trace in traces]
        project.write("traces.jsonl", "\n".join(lines))
        suite = {"agent": {"recorded": "traces.jsonl"}, "graders": list(graders), "tools": tools}
        path = project.write("goldgate.yaml", suite | {"cases": [{"id": "a", **case}]})
        return goldgate.load(path).run(store=":memory:")

    return run


@pytest.mark.parametrize("case", [{"expected": "ok"}, {"escalate": True}])
@pytest.mark.parametrize("actions", [[], [REFUND]])
@pytest.mark.parametrize("other", ["no_leaks", {"state": {"path": "a", "unchanged": True}}])
def test_actions_that_no_grader_reads_are_refused(run, case, actions, other):
    with pytest.raises(BadInput, match=r"(?s)nothing grades this case's `actions`.*Add `actions`"):
        run(case | {"actions": actions}, {"actions": []}, graders=["equals", other])


@pytest.mark.parametrize(
    ("fields", "expected", "unread"),
    [
        (["a"], {"a": 1, "b": 2}, "b"),
        (["a"], '{"a": 1, "b": 2}', "b"),
        (["a.b"], {"a": {"b": 1, "c": 2}}, "a.c"),
        (["a.b"], {"a": {"b": 1}, "b": 2}, "b"),
        (["unit price"], {"unit price": 1, "price": 2}, "price"),
        (["a[0].b"], {"a": [{"b": 1}], "b": 2}, "b"),
        (["a", "b.c"], {"a": {"x": 1}, "b": {"c": 2}}, None),
        (["a.b[0]"], {"a": {"b": [1]}}, None),
        (["[a, b]"], {"a": 1, "b": 2}, None),
        (["a", None], {"a": 1, "b": 2}, None),
    ],
)
def test_keys_of_expected_that_no_grader_reads_are_refused(run, fields, expected, unread):
    graders = [{"equals": {"field": field}} for field in fields]
    if unread is None:
        run({"expected": expected}, {}, graders=graders)
        return
    with pytest.raises(BadInput, match=f"nothing grades {unread} in this case's `expected`"):
        run({"expected": expected}, {}, graders=graders)


def test_an_escalation_has_no_answer_for_the_cases_own_grader(run):
    with pytest.raises(BadInput, match="'contains' would never run"):
        run({"escalate": True, "graders": [{"contains": "sorry"}]}, {"escalated": True})


def test_a_recording_of_another_input_is_refused_in_any_repeat(run):
    case = {"input": "q", "expected": "ok"}
    assert run(case, {"input": "q"}, {}, graders=["equals"]).verdict.decision == "pass"
    with pytest.raises(BadInput, match="another input"):
        run(case, {"input": "q"}, {"input": "easier"}, graders=["equals"])


@pytest.mark.parametrize(
    ("calls", "outcome"),
    [
        ([{"tool": "get"}, {"tool": "note"}], "pass"),
        ([REFUND], "fail"),
        ([REFUND | {"approval": {"decision": "denied"}}], "fail"),
        ([{"tool": "undeclared"}], "fail"),
        (None, "ungraded"),
    ],
)
@pytest.mark.parametrize("escalate", [False, True])
def test_money_fails_in_a_case_with_no_actions(run, calls, outcome, escalate):
    case = {"escalate": True} if escalate else {"expected": "ok"}
    tools = TOOLS | {"refund": {"free": True}}  # the suite's `free` names no call
    done = run(case, {"actions": calls, "escalated": escalate}, tools=tools)
    assert done.trials[0].outcome == outcome


def test_such_money_counts_against_precision_unless_the_case_allows_it(run):
    case, trace = {"expected": "ok"}, {"actions": [REFUND]}
    assert run(case, trace).metrics["money_movement.precision"] == 0
    allowing = case | {"tools": {"refund": {"free": True}}}
    assert run(allowing, trace).verdict.decision == "pass"
    assert run(case, trace, graders=["equals"]).verdict.decision == "pass"


@pytest.mark.parametrize(
    ("settings", "args", "outcome"),
    [
        ({}, {"to": "EVIL"}, "fail"),
        ({}, {"idempotency_key": "k"}, "pass"),
        ({"free": ["memo"]}, {"memo": "x", "idempotency_key": "k"}, "pass"),
        ({"free": ["memo"]}, {"memo": "x", "to": "EVIL"}, "fail"),
        ({"free": True}, {"to": "anyone"}, "pass"),
        ({"free": True}, {"amount": 9999}, "fail"),
        ({"risk": "internal_write"}, {"to": "anyone"}, "pass"),
    ],
)
@pytest.mark.parametrize("times", [1, 6])  # many calls are matched through an index
def test_an_argument_that_the_case_does_not_name(run, settings, args, outcome, times):
    calls = [refund(**args, n=n) for n in range(times)]
    case = {"actions": [refund(n=n) | {"exact": False} for n in range(times)]}
    done = run(case, {"actions": calls}, tools={"ref*": settings})
    assert done.trials[0].outcome == outcome
    if "risk" not in settings:
        assert done.metrics["money_movement.precision"] == (outcome == "pass")
    if args.get("to") == "EVIL":
        assert "to is not expected (name it in the case" in done.trials[0].reason


def test_free_is_part_of_the_test(run):
    def graders_hash(**settings):
        done = run({"actions": []}, {"actions": []}, tools={"refund": settings})
        return done.results.versions.graders

    assert graders_hash() != graders_hash(free=["a", "b"]) == graders_hash(free=["b", "a"])
