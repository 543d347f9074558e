"""Replay from end to end: OpenAI's SDK, a tool, and a real model that samples its replies."""

import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# So small a model cannot call functions, so two examples teach it to ask for the tool in words.
AGENT = """
import re

from openai import OpenAI

EXAMPLES = [
    "What is the weather in Lima?", "weather(Lima)", "Result: snowy", "Expect a snowy day.",
    "What is the weather in Bern?", "weather(Bern)", "Result: foggy", "It looks foggy there.",
]
client = OpenAI()


def ask(said):
    turns = [{"role": ("user", "assistant")[n % 2], "content": s} for n, s in enumerate(said)]
    reply = client.chat.completions.create(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        messages=[{"role": "system", "content": "Call a tool."}, *turns],
        temperature=0.8,
        max_tokens=8,
        extra_body={"generation_config": '{"do_sample": true}'},  # or this server does not sample
    )
    return reply.choices[0].message.content


def answer(question, ctx):
    said = [*EXAMPLES, question]
    reply = ask(said)
    if wanted := re.match(r"weather\\((\\w+)", reply):
        weather = ctx.call("get_weather", city=wanted[1])
        return ask([*said, reply, f"Result: {weather}"])
    return reply
"""
WEATHER = dict.fromkeys(("Paris", "Rome", "Cairo", "Tokyo"), "sunny")
WEATHER |= dict.fromkeys(("London", "Berlin", "Madrid", "Dublin"), "rainy")
TOOL = f"def get_weather(city):\n    return {WEATHER}.get(city, 'unknown')\n"
REFACTORED = f"""
KNOWN = {WEATHER}


def get_weather(city):
    return KNOWN[city] if city in KNOWN else "unknown"
"""


@pytest.fixture
def server(model_url):
    """A server of this test's own, which it may stop. It ends when its input closes."""
    script = "source .ci/model.sh >&2 && echo $GOLDGATE_TEST_MODEL_URL && read"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-c", script], cwd=Path(__file__).parents[2], **pipes) as shell:
        yield shell


def test_a_broken_tool_is_blocked_and_a_refactor_passes_with_the_server_stopped(project, server):
    cases = [
        {"id": city, "input": f"What is the weather in {city}?", "expected": weather}
        for city, weather in WEATHER.items()
    ]
    tool = {"risk": "read_only", "python": "weather.py:get_weather", "live": True}
    suite = {
        "agent": "agent.py:answer",
        "proxy": {"openai": server.stdout.readline().strip()},
        "tools": {"get_weather": tool},
        "cases": cases,
        "graders": ["contains"],
        "concurrency": 1,
        "gate": {"regression": {"margin": 0.3}},
    }
    project.write("goldgate.yaml", suite)
    project.write("agent.py", AGENT)
    project.write("weather.py", TOOL)
    key = {"OPENAI_API_KEY": "dummy-Key-0123456789"}
    project.run("baseline", "--repeats", "5", code=0, env=key, timeout=900)
    answers = defaultdict(set)
    for trial in project.json("report")["trials"]:
        answers[trial["case"]].add(trial["output"])
    assert any(len(own) > 1 for own in answers.values())  # it samples

    project.write("weather.py", TOOL.replace("rainy", "cloudy"))
    shown = project.run("run", code=1, env=key, timeout=900).stdout
    assert "DEPLOY BLOCKED  by regression" in shown
    [difference] = project.json("report")["replay"]["differences"]
    assert "rainy" in difference["before"] and "cloudy" in difference["after"]
    assert difference["before"] in shown and difference["after"] in shown
    assert difference["passed_before"] > difference["passed_now"]

    server.communicate()
    project.write("weather.py", REFACTORED)
    results = project.json("run", code=0, env={"OPENAI_API_KEY": ""})
    assert (results["replay"]["live"], results["replay"]["diverged"]) == (0, 0)
    assert results["replay"]["replayed"] >= len(cases) and results["metrics"]["mean_tokens"] > 50
