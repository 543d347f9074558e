import pytest
from vendor import HANG, Fault, Says, said

import goldgate
from goldgate.agents.model import parse_answer
from goldgate.records.errors import BadInput

ORDERS = {"get_order": {"risk": "read_only", "returns": {"status": "shipped"}}}
LOOK_UP = Says(calls=[("get_order", {"id": 1})])


def run(vendor, agent=None, case=None, **keys):
    keys = {"graders": ["equals"], "retries": 0} | keys
    suite = goldgate.Suite(
        agent={"model": "openai/m", "base_url": vendor.url} | (agent or {}),
        cases=[{"id": "a", "input": "Where is it?", "expected": "shipped"} | (case or {})],
        **keys,
    )
    done = suite.run(store=":memory:")
    return done, done.trials[0], done.trace(done.trials[0])


def test_the_loop_calls_tools_and_traces_everything(vendor):
    vendor.script(LOOK_UP, "shipped")
    prices = {"openai/m": {"input": 1000, "output": 5000}}
    _, trial, trace = run(vendor, {"prompt": "Be brief."}, tools=ORDERS, prices=prices)
    assert (trial.outcome, trial.tokens) == ("pass", 240)
    assert trial.cost == pytest.approx(0.4)
    roles = [message["role"] for message in trace.messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant"]
    assert [(a.tool, a.args, a.level) for a in trace.actions] == [("get_order", {"id": 1}, "mock")]
    assert '{"status":"shipped"}' in said(vendor.requests[1])


def test_repeats_are_never_cached(vendor):
    run(vendor, repeats=3)
    assert len(vendor.requests) == 3


def test_a_tool_error_goes_back_to_the_model(vendor):
    vendor.script(LOOK_UP, LOOK_UP, "shipped")
    faults = [{"kind": "error", "message": "try later"}]
    _, trial, _ = run(vendor, tools={"get_order": ORDERS["get_order"] | {"faults": faults}})
    assert trial.outcome == "pass"
    assert "try later" in said(vendor.requests[1])


def test_invalid_arguments_go_back_to_the_model_and_stay_in_the_trace(vendor):
    vendor.script(Says(calls=[("get_order", '{"id": ')]), LOOK_UP, "shipped")
    _, trial, trace = run(vendor, tools=ORDERS)
    assert "JSON" in vendor.requests[1]["messages"][-1]["content"]
    assert [a.error_kind for a in trace.actions] == ["bad_arguments", None]
    assert (trace.output, trial.outcome) == ("shipped", "fail")


def test_a_name_that_vendors_refuse_is_respelled(vendor):
    vendor.script(Says(calls=[("orders_get", {})]), "shipped")
    _, trial, trace = run(vendor, tools={"orders.get": ORDERS["get_order"]})
    assert (trial.outcome, [a.tool for a in trace.actions]) == ("pass", ["orders.get"])


def test_the_turn_limit_is_the_agents_failure(vendor):
    vendor.reply = LOOK_UP
    _, trial, trace = run(vendor, {"max_turns": 3}, tools=ORDERS)
    assert (trial.outcome, len(vendor.requests), len(trace.actions)) == ("error", 3, 3)
    assert "max_turns" in trial.error


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Fault(503, retry_after=1000), "ungraded"),
        (Fault(400, "too long"), "error"),
        (Says("shipped", stop="length"), "error"),
    ],
)
def test_whose_failure_it_is(vendor, reply, outcome):
    vendor.reply = reply
    done, trial, _ = run(vendor)
    assert trial.outcome == outcome
    assert done.verdict.decision != "pass"


def test_the_timeout_keeps_what_was_done_and_spent(vendor):
    vendor.script(LOOK_UP, HANG)
    _, trial, trace = run(vendor, tools=ORDERS, timeout=1.5)
    assert (trace.failure, len(trace.actions), trial.tokens) == ("timeout", 1, 120)


def test_escalating_is_not_an_action(vendor):
    vendor.reply = Says(calls=[("escalate", {"reason": "fraud"})])
    _, trial, trace = run(vendor, {"escalate": True}, {"escalate": True})
    assert (trial.outcome, trace.escalation_reason, trace.actions) == ("pass", "fraud", [])


def test_a_prompt_file_is_part_of_the_version(vendor, tmp_path):
    file, versions = tmp_path / "prompt.md", set()
    for text in ("One.", "Two."):
        file.write_text(text)
        versions.add(run(vendor, {"prompt": str(file)})[0].results.versions.agent)
        assert vendor.requests[-1]["messages"][0] == {"role": "system", "content": text}
    assert len(versions) == 2


def test_a_mistyped_prompt_file_is_not_sent_as_text(vendor):
    with pytest.raises(BadInput, match=r"agent\.prompt: cannot read"):
        run(vendor, {"prompt": "promt.md"})
    assert not vendor.requests


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ('```json\n{"a": 1}\n```', {"a": 1}),
        ('```JSON\n{"a": 1}\n```', {"a": 1}),
        ("42", 42),
        ("1.10", "1.10"),
        (" hi\n", "hi"),
    ],
)
def test_answers(reply, answer):
    assert parse_answer(reply) == answer
