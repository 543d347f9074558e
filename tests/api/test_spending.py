"""Work far beyond real use is refused before any call, and `budget.trials` allows it."""

import asyncio

import pytest

import goldgate
from goldgate.calibration.calibrate import calibrate
from goldgate.compare.sweep import sweep
from goldgate.run.config import RunConfig
from goldgate.selftest.run import run_selftest
from goldgate.suite import spending
from goldgate.suite.config import SuiteConfig

CASE = {"id": "a", "input": "x", "expected": "x"}
LIFT = r"(?s)the limit is .*`budget: \{trials: \d+\}`"


@pytest.fixture
def calls():
    return []


@pytest.fixture
def keys(calls):
    def answer(text):
        calls.append(text)
        return text

    return {"agent": answer, "graders": ["equals"], "cases": [CASE]}


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ({"repeats": 10**9}, {}),
        ({}, {"repeats": 10**9}),
        ({"concurrency": 10**9}, {}),
        ({}, {"concurrency": 10**9}),
        ({"retries": 10**9}, {}),
        ({"agent": {"model": "openai/any", "max_turns": 10**9}}, {}),
        ({"cases": [CASE | {"user": {"goal": "x", "max_turns": 10**9}}]}, {}),
    ],
)
def test_a_run_over_a_limit_is_refused(keys, calls, more, options):
    with pytest.raises(goldgate.BadInput, match=LIFT):
        goldgate.Suite(**keys | more).run(store=":memory:", **options)
    assert not calls


@pytest.mark.parametrize(
    "more", [{"repeats": 10**6}, {"repeats": 10**9, "retries": 500, "budget": {"trials": 10**9}}]
)
def test_a_million_trials_need_no_setting_and_a_budget_allows_more(keys, more):
    assert goldgate.Suite(**keys | more).estimate(store=":memory:").trials[0] == more["repeats"]


def test_a_baseline_does_not_choose_a_huge_size_unasked(keys, calls):
    keys["gate"] = {"regression": {"margin": 0.005}}
    with pytest.raises(goldgate.BadInput, match=LIFT):
        goldgate.Suite(**keys).baseline(store=":memory:")
    assert not calls
    goldgate.Suite(**keys).baseline(store=":memory:", repeats=3)
    assert len(calls) == 3


def test_a_sweep_counts_all_its_variants(keys, calls):
    variants = {name: SuiteConfig(keys) for name in "abc"}
    with pytest.raises(goldgate.BadInput, match="3,000,000 trials"):
        asyncio.run(sweep(variants, RunConfig(store=":memory:", repeats=10**6)))
    assert not calls


@pytest.mark.parametrize("work", [run_selftest, calibrate])
def test_judge_calls_have_a_limit(project, vendor, monkeypatch, work):
    monkeypatch.setattr(spending, "MOST_UNASKED_CALLS", 2)
    recorded = project.write("t.jsonl", '{"case": "a", "output": "x", "label": true}\n')
    judge = {"model": "openai/any", "base_url": vendor.url, "votes": 3}
    keys = {"agent": {"recorded": str(recorded)}, "graders": [{"judge": judge}], "cases": [CASE]}
    with pytest.raises(goldgate.BadInput, match=LIFT):
        asyncio.run(work(SuiteConfig(keys), store=":memory:"))
    assert not vendor.requests
