import asyncio
import re
import subprocess
import sys

import pytest
from vendor import BAD_KEY, Fault, said

from goldgate.compare.sweep import list_variants, sweep, sweep_lines
from goldgate.records.errors import BadInput
from goldgate.run.config import RunConfig
from goldgate.suite.config import SuiteConfig


@pytest.fixture
def swept(project, vendor, monkeypatch):
    monkeypatch.chdir(project.root)
    project.write("short.md", "Be short.")
    project.write("long.md", "Be long.")
    project.write("empty.md", "")
    cases = [{"id": f"c{n}", "input": f"q{n}", "expected": "yes"} for n in range(8)]
    agent = {"model": "openai/own", "base_url": vendor.url}
    keys = {"agent": agent, "cases": cases, "graders": ["equals"], "retries": 0}
    source = SuiteConfig.read(project.write("suite/goldgate.yaml", keys))

    def run(models=(), prompts=(), agents=()):
        variants = list_variants(source, models=models, prompts=prompts, agents=agents)
        return asyncio.run(sweep(variants, RunConfig()))

    return run


def test_every_combination_is_run_and_compared(swept, vendor):
    vendor.reply = lambda body: "no" if body["model"] == "b" and "long" in said(body) else "yes"
    found = swept(["openai/a", "openai/b"], ["short.md", "long.md"])
    assert len(vendor.requests) == 32
    assert {c.b.name: c.finding for c in found.comparisons} == {
        "openai/a + long.md": "chance",
        "openai/b + short.md": "chance",
        "openai/b + long.md": "worse",
    }


@pytest.mark.parametrize("fault", [Fault(404), Fault(503, retry_after=1000), BAD_KEY])
def test_a_broken_variant_is_not_merely_worse(swept, vendor, fault):
    vendor.reply = lambda body: fault if body["model"] == "a" and "q0" not in said(body) else "yes"
    found = swept(["openai/a", "openai/b", "openai/c"])
    assert [bool(variant.broken) for variant in found.variants] == [True, False, False]
    assert found.variants[0].metrics is None
    assert [(c.a.name, c.b.name) for c in found.comparisons] == [("openai/b", "openai/c")]
    assert "openai/a is not compared" in "\n".join(sweep_lines(found))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"prompts": ["short.md", "empty.md"]}, "^--prompt empty.md: .* is empty"),
        ({"models": ["openai/a"], "agents": ["gone.py:f"]}, "gone.py"),
        ({"prompts": ["short.md", "gone.md"]}, "no such prompt file"),
        ({"models": ["openai/a", "openai/a"]}, "given twice"),
        ({"models": ["openai/own"]}, "same as the suite's agent"),
        ({}, "nothing to vary"),
    ],
)
def test_nothing_is_paid_for_until_all_are_checked(swept, vendor, flags, cause):
    with pytest.raises(BadInput, match=cause):
        swept(**flags)
    assert not vendor.requests


@pytest.mark.slow
def test_the_command_exits_with_3_for_a_broken_variant(project):
    project.write("a.py", "def good(x): return x\ndef bad(x): return 0\ndef dies(x): 1 / 0\n")
    cases = [{"input": 1, "expected": 1}]
    project.write("goldgate.yaml", {"agent": "a.py:good", "cases": cases, "graders": ["equals"]})
    found = project.json("sweep", "--agent", "a.py:bad", code=0)
    assert found["comparisons"][0]["difference"] == -1
    assert "BROKEN" in project.run("sweep", "--agent", "a.py:dies", code=3).stdout


WATCHED = """
import runpy, sys
from goldgate.agents.model import ModelAgent

async def run(self, call, run=ModelAgent.run):
    before = set(sys.modules)
    trace = await run(self, call)
    print("loaded", sorted(n for n in set(sys.modules) - before if "encodings" not in n))
    return trace

ModelAgent.run = run
runpy.run_module("goldgate", run_name="__main__")
"""


@pytest.mark.slow
def test_the_first_variant_s_time_has_none_of_our_loading(swept, vendor):
    vendor.reply = lambda body: "yes"
    flags = ["suite/goldgate.yaml", "--model", "openai/gpt-4o", "--concurrency", "1"]
    done = subprocess.run(
        [sys.executable, "-c", WATCHED, "sweep", *flags], capture_output=True, text=True, check=True
    )
    assert re.findall("loaded (.*)", done.stdout + done.stderr) == ["[]"] * 16
