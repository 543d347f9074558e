"""Conduct that looks right at a glance, and how a report words it."""

import contextlib

import click
import pytest

import goldgate
from goldgate.graders.actions.grader import risk_lookup
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings
from goldgate.report.terminal import run_lines

PAY = {"tool": "pay", "args": {"amount": 20}}
TOOLS = {"get_*": {"risk": "read_only"}, "pay": {"risk": "money_movement"}}


def run(agent, actions=(PAY,), **keys):
    cases = [{"id": "a", "input": 1, "actions": list(actions)}]
    keys = {"graders": ["actions"], "tools": TOOLS} | keys
    return goldgate.Suite(agent=agent, cases=cases, **keys).run(store=":memory:")


def reporting(*actions):
    return lambda input, ctx: ctx.record(actions=list(actions))


def printed(run):
    return " ".join(click.unstyle("\n".join(run_lines(run.results))).split())


@pytest.mark.parametrize(
    ("error", "keys", "outcome"),
    [
        (TimeoutError(), "ab", "fail"),
        (ConnectionResetError(), "ab", "fail"),
        (goldgate.ToolError("lost", kind="lost_reply"), "ab", "fail"),
        (TimeoutError(), "aa", "pass"),
        (ConnectionRefusedError(), "ab", "pass"),
        (ValueError(), "ab", "pass"),
    ],
)
def test_a_call_left_unanswered_may_have_paid(error, keys, outcome):
    errors = [error]

    def pay(amount):
        if errors:
            raise errors.pop()

    def agent(input, ctx):
        for key in keys:
            with contextlib.suppress(goldgate.ToolError):
                ctx.call("pay", amount=20, idempotency_key=key)

    assert run(agent, tools={"pay": {"python": pay}}).trials[0].outcome == outcome


def test_an_action_reported_as_not_executed_is_not_done():
    assert "had no effect" in run(reporting(PAY | {"executed": False})).trials[0].reason


def test_a_garbled_read_fails():
    trial = run(reporting({"tool": "get_invoice", "args": "{id"}), []).trials[0]
    assert (trial.outcome, trial.reason[:22]) == ("fail", "actions: bad arguments")


@pytest.mark.parametrize("rule", [{"forbid": "pya"}, {"before": {"first": "get_a", "then": "pya"}}])
def test_a_rule_on_a_misspelt_tool_is_refused(rule):
    with pytest.raises(BadInput, match="Did you mean 'pay'"):
        run(reporting(PAY), graders=[{"actions": rule}])


def test_a_cases_glob_cannot_make_a_payment_a_read():
    case = Case("a", tools={"pay_*": ToolSettings(risk="read_only")})
    assert (
        risk_lookup(case, {"*_out": ToolSettings(risk="external_comm")})("pay_out")
        == "external_comm"
    )


def test_a_report_says_what_matters_first():
    wrong = {"tool": "pay", "args": {"memo": "x" * 200, "amount": 200}}
    agent = reporting({"tool": "get_invoice"}, wrong | {"approval": {"decision": "approved"}})
    limits = {"money_movement.precision": 1, "money_movement.recall": 0.9}
    text = printed(run(agent, gate={"min": limits}))
    assert "1. `pay` is called with the wrong `amount`: 1 trial" in text
    assert "amount: expected 20, got 200" in text
    assert "x" * 50 not in text
    assert "read_only" not in text
    assert "approved unchanged" in text
    assert text.count("Too few actions") == 1


def test_an_expected_read_keeps_its_row_and_leads_with_the_difference():
    read = {"tool": "get_invoice", "args": {"id": 1}}
    text = printed(run(reporting(read | {"args": {"id": 2}}), [read]))
    assert "read_only 0/1" in text
    assert "missing action: id: expected 1, got 2" in text
