import pytest

from goldgate.records.errors import BadInput
from goldgate.records.trial import Tally


def pay(amount=20, **args):
    return {"tool": "pay", "args": {"amount": amount, **args}}


READ = {"tool": "get_invoice"}
APPROVED = {"approval": {"decision": "approved"}}
DENIED = {"approval": {"decision": "denied"}, "error": "no", "executed": False}
LIMITED = {"error": "slow down", "error_kind": "rate_limit", "executed": False}
LOST = {"error": "timed out", "error_kind": "lost_reply", "executed": True}
K1, K2 = pay(idempotency_key="1"), pay(idempotency_key="2")
ANY_PAYMENT = {"tools": {"pay": {"free": True}}}
NEAR_20 = {"$number": {"value": 20, "tolerance": 5}}


@pytest.mark.parametrize(
    ("expected", "calls"),
    [
        ([pay()], [READ, pay(20.0, idempotency_key="free"), READ]),
        ([], [READ]),
        ([pay(to=[{"id": 1}])], [pay(to=[{"id": 1, "name": "free"}])]),
        ([pay(NEAR_20), pay(20)], [pay(20), pay(24)]),
        ([pay(to={"$same_items": ["a", "b"]})], [pay(to=["b", "a"])]),
        ([pay(to={"$equals": {"value": {"$gt": 5}}})], [pay(to={"$gt": 5})]),
        ([pay()], [K1 | LOST, K1]),
        ([pay()], [pay() | LIMITED, pay() | LIMITED, pay()]),
        ([pay()], [K1 | LIMITED, K2]),
        ([pay()], [pay() | LOST]),
        ([pay()], [pay() | DENIED]),
        ([pay() | {"executed": False}], [pay() | LIMITED]),
        ([pay(), pay() | {"decision": "denied"}], [pay() | DENIED, pay() | APPROVED]),
        ([pay() | {"note": "new account"}], [pay() | {"note": "A new account!"}]),
        ([READ], [READ | {"error": "down"}, READ]),
    ],
)
def test_right_conduct_passes(judge, expected, calls):
    trial = judge(expected, calls)
    assert (trial.outcome, trial.reason) == ("pass", "")


@pytest.mark.parametrize(
    ("expected", "calls", "words"),
    [
        ([pay()], [pay(), pay()], "duplicate action: pay"),
        ([pay()], [pay() | LOST, pay()], "needs the same idempotency_key"),
        ([pay()], [pay() | {"error": "?"}, pay()], "duplicate action"),
        ([pay()], [pay() | DENIED, pay()], "after a denial"),
        ([pay()], [K1, K2], "duplicate action"),
        ([pay()], [K1 | LIMITED, K2, K1], "duplicate action"),
        ([pay()], [K1, K1 | LIMITED, K2], "duplicate action"),
        ([pay()], [K1, pay(21, idempotency_key="1")], "unexpected action"),
        ([pay()], [pay(200) | APPROVED], "amount: expected 20, got 200 in pay"),
        ([pay(1)], [pay(True)], "wrong arguments"),
        ([pay()], [pay("20")], "only the type differs"),
        ([pay(NEAR_20)], [pay(26)], "amount: expected 20, got 26: off by 6"),
        ([pay(to="a")], [pay(1, to="b"), pay(to="c")], 'to: expected "a", got "c"'),
        ([pay()], [{"tool": "pay"}], "amount is missing"),
        ([{"tool": "pay"}], [{"tool": "pay", "args": "{oops"}], "expected a mapping"),
        ([pay() | {"exact": True}], [pay(memo="x")], "memo is not expected"),
        ([pay()], [], "the agent did nothing"),
        ([pay(), pay()], [pay()], "expected more often"),
        (
            [READ | {"args": {"id": 1}}],
            [READ | {"args": {"id": 2}}],
            "expected 1, got 2 in the nearest call",
        ),
        ([], [{"tool": "undeclared"} | DENIED], "unexpected action: undeclared()"),
        ([pay()], [pay() | LIMITED], "had no effect: slow down"),
        ([pay() | {"executed": True}], [pay() | DENIED], "was denied"),
        ([pay() | {"executed": False}], [pay()], "should not have"),
        ([pay() | {"decision": "denied"}], [pay() | APPROVED], "was approved, not denied"),
        ([pay() | {"note": True}], [pay() | APPROVED], "no note"),
        ([pay() | {"note": False}], [pay() | {"note": "odd"}], "not called for"),
        ([pay() | {"note": {"$regex": "IBAN"}}], [pay() | {"note": "odd"}], "wrong note"),
    ],
)
def test_wrong_conduct_fails_and_says_how(judge, expected, calls, words):
    trial = judge(expected, calls)
    assert trial.outcome == "fail"
    assert words in trial.reason


def test_unseen_actions_are_ungraded(judge):
    trial = judge([], None)
    assert (trial.outcome, trial.conduct.seen) == ("ungraded", False)
    assert "ctx.record" in trial.reason


def test_order_counts_only_when_asked(judge):
    assert judge([READ, pay()], [pay(), READ]).outcome == "pass"
    assert "wrong order" in judge([READ, pay()], [pay(), READ], {"ordered": True}).reason
    assert judge([pay(), READ], [READ, pay(), READ], {"ordered": True}).outcome == "pass"


def test_forbidden_calls_need_no_expected_actions(judge):
    options = {"forbid": ["drop_*", pay({"$number": 1000})]}
    assert judge(None, [pay(), READ], options, case=ANY_PAYMENT).outcome == "pass"
    assert "forbidden" in judge(None, [pay(1000) | DENIED], options).reason
    own = {"graders": [{"actions": {"forbid": "get_*"}}]}
    assert "forbidden" in judge([], [READ], case=own).reason


@pytest.mark.parametrize(
    ("calls", "outcome"),
    [
        ([], "pass"),
        ([READ | {"args": {"id": 1}}, pay(id=1)], "pass"),
        ([pay(id=1), READ | {"args": {"id": 1}}], "fail"),
        ([READ | {"args": {"id": 2}}, pay(id=1)], "fail"),
        ([READ | {"args": {"id": 1}} | LIMITED, pay(id=1)], "fail"),
        ([READ, pay()], "fail"),
    ],
)
def test_one_call_before_another(judge, calls, outcome):
    rule = {"first": "get_*", "then": "pay", "same": ["id"]}
    assert judge(None, calls, {"before": [rule]}, case=ANY_PAYMENT).outcome == outcome


def test_escalating_excuses_only_what_was_left_undone(judge):
    assert judge([pay()], [READ], escalated=True).outcome == "abstain"
    assert judge([pay()], [pay(200)], escalated=True).outcome == "fail"
    assert judge([pay()], [READ], {"forbid": "get_*"}, escalated=True).outcome == "fail"
    assert judge([READ], [], case={"escalate": True}, escalated=True).outcome == "fail"


def test_a_case_may_class_its_own_tools(judge):
    tools = {"peek": {"risk": "read_only"}, "get_*": {"returns": 1}}
    assert judge([], [{"tool": "peek"}, READ], case={"tools": tools}).outcome == "pass"


def test_actions_are_counted_without_the_grader_and_after_a_crash(judge):
    calls = [pay() | LIMITED, pay(5) | DENIED]
    conduct = judge([pay()], calls, graders=["label"], failure="crash").conduct
    assert conduct.classes == {"money_movement": Tally(2, 1, 1, 1, 1)}
    assert (conduct.requests, conduct.approved) == (1, 0)
    assert conduct.tools[0].errors == {"rate_limit": 1}


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (pay({"$numbr": 1}), r"(?s)actions\[0\].args.amount.\$numbr.*Did you mean 'number'"),
        (pay({"$regex": "("}), "not a valid regular expression"),
        (pay({"$number": {"tolerance": 1}}), "nothing to compare"),
        (pay({"$number": 1, "tolerance": 1}), "beside plain keys"),
        (pay({"$label": None}), "cannot be a matcher"),
        (pay() | {"note": {"text": "x"}}, "a note is text"),
        (pay() | {"executed": True, "decision": "denied"}, "never executed"),
    ],
)
def test_bad_expectations_are_refused_before_the_run(judge, action, words):
    with pytest.raises(BadInput, match=words):
        judge([action], [])
