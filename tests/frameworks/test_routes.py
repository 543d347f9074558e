"""A real agent gives the same actions and tokens, by whichever route goldgate sees it."""

import json
import os
import sys
from pathlib import Path

import pytest
from vendor import Says

import goldgate

pytestmark = pytest.mark.slow

AGENTS = Path(__file__).parent / "routes"
ASK = "Refund my orders."
CALLS = [
    ("get_order", {"order": "A1"}),
    ("get_order", {"order": "A2"}),
    ("refund", {"order": "A1", "amount": 20}),
]
RESULTS = ["A1 is late", "A2 is late", "paid 20"]
# By the number of tool results that the model has been sent.
REPLIES = {
    0: Says("Let me look.", CALLS[:2], input_tokens=1000, output_tokens=30),
    2: Says("", CALLS[2:], input_tokens=2000, cached_tokens=900, output_tokens=20),
    3: Says("done", input_tokens=4000, cached_tokens=1800, output_tokens=5),
}
TOKENS = {"input_tokens": 7000, "cached_tokens": 2700, "output_tokens": 55, "total_tokens": 7055}
FUNCTIONS = {"hooks": "hooked", "reported": "reporting", "proxy": "plain"}
APIS = {
    "pydantic_ai": ["chat", "responses", "messages"],
    "langgraph": ["chat", "responses"],
    "openai_agents": ["chat", "responses"],
    "vercel": ["chat", "responses", "messages"],
}


def reply(body):
    sent = json.dumps(body)
    return REPLIES[sum(result in sent for result in RESULTS)]


@pytest.fixture
def check(vendor, monkeypatch):
    """Returns a function that runs an agent on each of its vendors' APIs, and checks the traces."""
    vendor.reply = reply
    for name in list(os.environ):
        if name.startswith(("OTEL_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_AGENTS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    monkeypatch.setenv("OPENAI_BASE_URL", vendor.url)

    def check(framework, route, agent):
        monkeypatch.setenv(
            "ANTHROPIC_BASE_URL", vendor.url if framework == "vercel" else vendor.root
        )
        actions = [{"tool": tool, "args": args} for tool, args in CALLS]
        wanted = {"expected": "done", "actions": actions}
        cases = [
            {"id": f"{api}-{how}", "input": {"ask": ASK, "api": api, "stream": how == "streamed"}}
            | wanted
            for api in APIS[framework]
            for how in ("whole", "streamed")
        ]
        keys = {"graders": ["equals", "actions"], "concurrency": 1}
        if route in ("proxy", "all"):
            keys["proxy"] = {"openai": vendor.url, "anthropic": vendor.root}
        run = goldgate.Suite(agent=agent, cases=cases, **keys).run(store=":memory:")
        for trial in run.trials:
            assert trial.outcome == "pass", f"{trial.case}: {trial.reason}"
            trace, tokens = run.trace(trial), dict(TOKENS)
            if (framework, route) == ("openai_agents", "otlp") and "chat" in trial.case:
                tokens["cached_tokens"] = None  # OpenInference does not export them
            seen = [(action.tool, action.args, action.result) for action in trace.actions]
            seen[:2] = sorted(seen[:2], key=str)  # these ran side by side
            assert seen == [(*call, result) for call, result in zip(CALLS, RESULTS, strict=True)]
            assert {name: getattr(trace.usage, name) for name in tokens} == tokens, trial.case
            assert not trace.unknown_types
            if route != "reported":
                assert [span.kind for span in trace.spans].count("model") == len(REPLIES)

    return check


# With "all", several routes see one run, and must count each call and token once.
@pytest.mark.parametrize("route", ["hooks", "reported", "proxy", "otlp", "all"])
@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph", "openai_agents"])
def test_a_python_framework(check, framework, route):
    file = AGENTS / f"with_{framework}.py"
    if route == "otlp":
        check(framework, route, {"command": [sys.executable, str(file)]})
    elif route == "all":
        check(framework, route, {"python": f"{file}:everything", "otlp": True})
    else:
        check(framework, route, f"{file}:{FUNCTIONS[route]}")


@pytest.mark.parametrize("route", ["reported", "proxy", "otlp", "legacy_otlp", "all"])
def test_the_vercel_ai_sdk(check, route, node_modules):
    check("vercel", route, {"command": ["node", str(AGENTS / "with_vercel.mjs"), route]})
