"""A `model` agent, its simulated user and its judge, replayed with no server and no key."""

import pytest
from vendor import KEY, Says

import goldgate
from goldgate.records.errors import RunStopped


def reply_to(body):
    first, last = body["messages"][0]["content"], body["messages"][-1]
    if body["model"] == "judge":
        return {"reason": "Fine.", "correct": True}
    if first.startswith("You play"):
        return "Where is my order?"
    return last["content"] if last["role"] == "tool" else Says(calls=[("get_order", {})])


@pytest.fixture
def shop(vendor, monkeypatch):
    """Returns a function that gates a version against a baseline, with the key gone."""
    vendor.reply, vendor.delay = reply_to, 0.02
    monkeypatch.setenv("SHOP_KEY", KEY)

    def suite(prompt="Help."):
        def model(name):
            return {"model": name, "base_url": vendor.url, "api_key_env": "SHOP_KEY"}

        return goldgate.Suite(
            agent=model("agent") | {"prompt": prompt},
            user=model("user"),
            tools={"get_order": {"risk": "read_only", "returns": "sent"}},
            graders=[{"judge": model("judge") | {"criteria": "Does it help?"}}],
            cases=[
                {"id": f"n{n}", "user": {"goal": f"Ask {n}.", "max_turns": 1}} for n in range(8)
            ],
            gate={"regression": {"margin": 0.4}},
        )

    baseline = suite().baseline(repeats=4, store=":memory:")
    monkeypatch.delenv("SHOP_KEY")
    vendor.stop()
    return lambda *args: suite(*args).run(baseline=baseline, store=":memory:")


@pytest.mark.slow
def test_every_call_is_replayed_with_its_tokens_and_time(shop):
    run = shop()
    assert (run.results.verdict.decision, run.results.replay.live) == ("pass", 0)
    trial = run.trials[0]
    assert (trial.replay.replayed, trial.tokens) == (4, 240) and trial.seconds >= 0.04
    spans = [span for span in run.trace(trial).spans if span.kind == "model"]
    assert [span.end - span.start >= span.replayed_seconds >= 0.02 for span in spans] == [True] * 2


@pytest.mark.slow
def test_a_live_call_asks_for_the_key(shop):
    with pytest.raises(RunStopped, match="Set SHOP_KEY"):
        shop("Be kind.")


SDK_AGENT = """
    import os, pathlib, openai

    if (file := pathlib.Path(__file__).with_name(".env")).exists():
        os.environ.setdefault(*file.read_text().split("="))
    client = openai.OpenAI()

    def answer(text):
        said = [{"role": "user", "content": text + os.environ.get("MORE", "")}]
        stream = client.chat.completions.create(model="m", messages=said, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in stream)
"""


@pytest.mark.slow
def test_an_sdk_that_insists_on_a_key_needs_none_until_a_call_is_live(vendor, project, monkeypatch):
    suite = goldgate.Suite(
        agent=f"{project.write('sdk_agent.py', SDK_AGENT)}:answer",
        proxy={"openai": vendor.url},
        cases=[{"id": f"n{n}", "input": f"Hi {n}", "expected": "Hello."} for n in range(8)],
        graders=["equals"],
        gate={"regression": {"margin": 0.4}},
        concurrency=1,
    )
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    baseline = suite.baseline(repeats=4, store=":memory:")
    monkeypatch.delenv("OPENAI_API_KEY")
    vendor.requests.clear()

    def gate():
        return suite.run(baseline=baseline, store=":memory:")

    assert gate().results.verdict.decision == "pass"
    monkeypatch.setenv("MORE", "!")
    run = gate()
    assert (run.results.verdict.decision, vendor.requests) == ("inconclusive", [])
    assert "set OPENAI_API_KEY" in run.trials[0].reason
    project.write(".env", f"OPENAI_API_KEY={KEY}")
    assert gate().results.verdict.decision == "pass"
