import asyncio
import dataclasses
import json
import threading

import pydantic
import pytest

import goldgate


def trace_of(agent, given, **settings):
    cases = [{"id": "a", "input": given}]
    suite = goldgate.Suite(agent=agent, cases=cases, graders=[lambda case, trace: True], **settings)
    run = suite.run(store=":memory:")
    return run.trace(run.trials[0])


async def doubled(x):
    return 2 * x


@pytest.mark.parametrize(
    ("agent", "given", "answer"),
    [
        (lambda logs, metrics: [logs, metrics], {"logs": 1, "metrics": 2, "extra": 3}, [1, 2]),
        (lambda ticket: ticket, {"logs": 1}, {"logs": 1}),
        (lambda a, b=5: [a, b], {"a": 1}, [1, 5]),
        (lambda a, b=5: [a, b], "text", ["text", 5]),
        (lambda ctx, question: [ctx.case_id, question], "why", ["a", "why"]),
        (lambda a, /, **more: [a, more], {"a": 1, "b": 2}, [1, {"b": 2}]),
        (lambda *args: args, {"a": 1}, [{"a": 1}]),
        (doubled, 4, 8),
        (lambda x: doubled(x), 4, 8),
        (str.upper, "a", "A"),
    ],
)
def test_input_reaches_the_parameters(agent, given, answer):
    assert trace_of(agent, given).output == answer


def test_a_missing_key_is_named():
    assert "lacks the agent's metrics" in trace_of(lambda logs, metrics: 1, {"logs": []}).error


def test_dataclasses_and_models_are_answers():
    @dataclasses.dataclass
    class Cause:
        name: str

    class Answer(pydantic.BaseModel):
        scores: tuple[int, ...]

    trace = trace_of(lambda _: [Cause("disk"), Answer(scores=(1, 2))], None)
    assert trace.output == [{"name": "disk"}, {"scores": [1, 2]}]


def test_reports_add_up_and_survive_an_exception():
    def agent(_, ctx):
        call = {"id": "1", "function": {"name": "refund", "arguments": '{"amount": 20}'}}
        ctx.record(messages=[{"role": "assistant", "tool_calls": [call]}])
        ctx.record(usage={"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.25})
        cached = {"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 3}
        ctx.record(usage=cached | {"cost": 0.5})
        raise ValueError("late")

    trace = trace_of(agent, None)
    assert trace.actions == [goldgate.Action("refund", {"amount": 20})]
    assert (trace.usage.total_tokens, trace.usage.cost) == (21, 0.75)
    assert trace.error.startswith("ValueError: late")


@pytest.mark.parametrize(
    "agent",
    [
        lambda _, ctx: ctx.escalate("unsure"),
        lambda _: {"escalate": True},
        lambda _: {"indeterminate": True},
    ],
)
def test_escalation(agent):
    assert trace_of(agent, None).escalated


def test_a_hung_function_times_out():
    release = threading.Event()

    async def waits(_):
        await asyncio.sleep(600)

    for agent in (lambda _: release.wait(), waits):
        assert trace_of(agent, None, timeout=0.05).failure == "timeout"
    release.set()


def test_no_repeat_sees_what_another_did_to_its_input():
    def agent(items):
        items.append(0)
        return len(items)

    cases = [{"id": "a", "input": [], "expected": 1}]
    suite = goldgate.Suite(agent=agent, cases=cases, graders=["equals"], repeats=3)
    assert suite.run(store=":memory:").metrics["accuracy"] == 1


def suite_of(project, agent, expected="x"):
    cases = [{"id": "a", "input": "x", "expected": expected}]
    project.write("goldgate.yaml", {"agent": agent, "cases": cases, "graders": ["equals"]})


@pytest.mark.parametrize(
    "target", ["pkg.bot:Bot.answer", "pkg/bot.py:Bot.answer", "pkg.bot:bot.answer", "pkg.bot:Bot"]
)
def test_methods_by_path(project, target):
    project.write("pkg/__init__.py", "")
    project.write("pkg/words.py", "SUFFIX = '!'")
    project.write(
        "pkg/bot.py",
        """
        from .words import SUFFIX

        class Bot:
            async def answer(self, text):
                return text + SUFFIX

            __call__ = answer

        bot = Bot()
        """,
    )
    suite_of(project, target, "x!")
    project.run("run", code=0)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "there is no file"),
        ("import missing_package", "No module named 'missing_package' (agent.py, line 1)"),
        ("def answer(:", "SyntaxError"),
        ("def answr(x): pass", "Did you mean 'answr'?"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os._exit(0)", "exited with code 0 while importing"),
        ("answer = 3", "is not a function"),
    ],
)
def test_an_agent_that_will_not_import(project, source, words):
    if source:
        project.write("agent.py", source)
    suite_of(project, "agent.py:answer")
    errors = project.run("run", code=2).stderr
    assert words in errors
    assert "goldgate.yaml, line 1, agent" in errors


def test_awkward_answers_break_nothing(project):
    project.write(
        "agent.py",
        r"""
        import os
        loop = []
        loop.append(loop)
        ANSWERS = [object(), loop, float("nan"), "a\0b", "\ud800", "\x1b[2J\x9b1m", 10**5000]

        def answer(n):
            print("noise")
            os.write(1, b"more noise")
            if n == len(ANSWERS):
                raise ValueError("\x1b]0;title\x07\udfff")
            return ANSWERS[n]
        """,
    )
    cases = [{"id": f"c{n}", "input": n, "expected": "x"} for n in range(8)]
    suite = {"agent": "agent.py:answer", "cases": cases, "graders": ["equals"]}
    project.write("goldgate.yaml", suite)
    printed = project.run("run", "--json", code=1).stdout
    assert printed.isascii()
    trials = json.loads(printed, parse_constant=pytest.fail)["trials"]
    assert [t["outcome"] for t in trials] == ["error"] * 2 + ["fail"] * 4 + ["error"] * 2
    assert [t["output"] for t in trials[2:5]] == ["NaN", "a\0b", "\ufffd"]
    assert project.run("report", code=0).stdout.replace("\n", "").isprintable()
