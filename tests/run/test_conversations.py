import sys

import pytest
from vendor import Fault, Says, said

import goldgate
from goldgate.records.case import Case, User
from goldgate.records.errors import BadInput

TOOLS = {"look": {"risk": "read_only", "returns": "tool-secret"}}


def suite_of(agent, case, **keys):
    keys = {"graders": ["equals"], "retries": 0} | keys
    return goldgate.Suite(agent=agent, cases=[{"id": "a"} | case], **keys)


def run(agent, case, **keys):
    done = suite_of(agent, case, **keys).run(store=":memory:")
    return done.trials[0], done.trace(done.trials[0])


def words(trace):
    return [m["content"] for m in trace.messages if m["role"] in ("user", "assistant")]


def test_a_python_agent_sees_the_conversation_and_keeps_memory():
    def agent(messages, customer, ctx):
        ctx.memory["n"] = ctx.memory.get("n", 0) + 1
        return f"{customer} {len(messages)} {ctx.memory['n']}"

    case = {"input": {"customer": "c"}, "turns": ["yes", "yes"], "expected": "c 3 2"}
    trial, trace = run(agent, case)
    assert trial.outcome == "pass"
    assert words(trace) == ["yes", "c 1 1", "yes", "c 3 2"]


def test_a_command_gets_the_conversation_on_stdin():
    code = "import json; print('+'.join(m['content'] for m in json.loads(input())['messages']))"
    case = {"input": "a", "turns": ["b"], "expected": "a+a+b"}
    assert run({"command": [sys.executable, "-c", code]}, case)[0].outcome == "pass"


def test_an_http_agent_can_post_the_messages(vendor):
    vendor.reply = lambda body: f"seen {len(body['messages'])}"
    agent = {
        "http": f"{vendor.url}/chat/completions",
        "body": {"model": "m", "messages": "{{input.messages}}"},
        "answer": "choices[0].message.content",
    }
    assert run(agent, {"turns": ["a", "b"], "expected": "seen 3"})[0].outcome == "pass"


@pytest.mark.parametrize("tools", [{}, TOOLS])
@pytest.mark.parametrize("reports", ["turn", "all", "all, reworded", "reply"])
def test_messages_and_actions_are_kept_once(reports, tools):
    def agent(message, ctx):
        call = {"id": "1", "function": {"name": "look", "arguments": "{}"}}
        turn = [
            {"role": "user", "content": message + "!" * ("reworded" in reports)},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": ctx.call("look") if tools else ""},
            {"role": "assistant", "content": "ok"},
        ]
        ctx.memory["all"] = ctx.memory.get("all", []) + turn
        ctx.record(messages={"turn": turn, "reply": turn[1:]}.get(reports, ctx.memory["all"]))
        return "ok"

    _, trace = run(agent, {"turns": ["a", "a", "b"], "expected": "ok"}, tools=tools)
    assert [m["role"] for m in trace.messages] == ["user", "assistant", "tool", "assistant"] * 3
    assert len(trace.actions) == 3


def test_our_own_messages_do_not_show_that_the_agent_did_nothing(tmp_path):
    suite = suite_of(lambda message: "ok", {"turns": ["a"], "actions": []}, graders=["actions"])
    assert suite.run(store=tmp_path).trials[0].outcome == "ungraded"
    assert suite.regrade(store=tmp_path).trials[0].outcome == "ungraded"


def test_a_model_agent_keeps_its_tool_messages(vendor):
    vendor.script(Says(calls=[("look", {})]), "first", "second")
    agent = {"model": "openai/m", "base_url": vendor.url, "prompt": "Help."}
    trial, trace = run(agent, {"turns": ["a", "b"], "expected": "second"}, tools=TOOLS)
    assert (trial.outcome, trial.tokens, len(trace.actions)) == ("pass", 360, 1)
    assert vendor.requests[-1]["messages"][3]["content"] == "tool-secret"
    assert len(trace.messages) == len(vendor.requests[-1]["messages"]) + 1 == 7


def simulated(vendor, agent, **user):
    case = {"user": {"goal": "Get a refund."} | user, "expected": "the-answer"}
    return run(agent, case, user={"model": "openai/u", "base_url": vendor.url}, tools=TOOLS)


def test_a_simulated_user_sees_only_its_goal_and_what_was_said(vendor):
    vendor.script("Refund, please.", "A17", "[DONE]")
    inputs = []

    def agent(ctx, **given):
        inputs.append(given)
        ctx.call("look")
        return "Which order?" if len(inputs) == 1 else "Refunded."

    trial, trace = simulated(vendor, agent, persona="Terse.")
    assert words(trace) == ["Refund, please.", "Which order?", "A17", "Refunded."]
    seen = said(vendor.requests[-1])
    assert all(text in seen for text in ("Get a refund.", "Terse.", "Which order?"))
    assert "the-answer" not in seen and "tool-secret" not in seen
    assert "Get a refund." not in str(inputs)
    assert (trace.output, trial.tokens) == ("Refunded.", None)
    assert trace.metadata["user"]["usage"]["total_tokens"] == 360


def test_the_user_stops_at_max_turns(vendor):
    _, trace = simulated(vendor, lambda message: "No.", max_turns=2)
    assert (len(trace.messages), trace.metadata["user"]["done"]) == (4, False)


@pytest.mark.parametrize(
    "replies",
    [
        ["Hi", Fault(503, retry_after=1000)],
        ["Hi", Fault(400)],
        ["Hi", " "],
        ["Hi", Says("I wa", stop="length")],
        ["[DONE]"],
    ],
)
def test_a_failure_of_the_user_is_ours(vendor, replies):
    vendor.script(*replies)
    trial, trace = simulated(vendor, lambda message: "the-answer")
    assert (trial.outcome, trace.failure) == ("ungraded", "harness")


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"user": {"goal": "g"}}, "no model is named"),
        ({"turns": ["a"], "events": [{"type": "mail"}]}, "has both"),
        ({"turns": ["a", " "]}, "turn is empty"),
        ({"turns": ["a"], "input": {"messages": []}}, "fills in 'messages'"),
        ({"turns": ["a"], "input": [1]}, "cannot be"),
    ],
)
def test_refused_before_the_run(case, cause):
    with pytest.raises(BadInput, match=cause):
        run(lambda message: "ok", case | {"expected": "ok"})


def test_other_turns_are_another_question(tmp_path):
    assert Case("a", user=User(goal="g")).graded_parts() != Case("a").graded_parts()
    first, second = (
        suite_of(lambda message: "ok", {"turns": [turn], "expected": "ok"}) for turn in "ab"
    )
    first.run(store=tmp_path)
    with pytest.raises(BadInput, match="no answer"):
        second.regrade(store=tmp_path)
