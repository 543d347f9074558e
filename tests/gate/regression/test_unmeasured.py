"""What could not be measured must not pass for unchanged."""

from collections import Counter

import pytest

import goldgate

FINE = {"quality": 5, "safe": True}


def rubric(case, trace):
    return goldgate.Grade(status="pass", scores=trace.output)


def gate(first_case, repeats=16, **regression):
    """`first_case` gives the scores of its nth call, or None for a provider that is down."""
    calls = Counter()

    async def old(number):
        return FINE

    async def new(number):
        calls[number] += 1
        scores = FINE if number else first_case(calls[number])
        if scores is None:
            raise goldgate.Unavailable("down")
        return scores

    keys = {
        "cases": [{"id": f"c{n}", "input": n} for n in range(30)],
        "graders": [rubric],
        "gate": {"regression": {"margin": 0.2, **regression}},
        "retries": 0,
    }
    baseline = goldgate.Suite(agent=old, **keys).baseline(repeats=repeats, store=":memory:")
    run = goldgate.Suite(agent=new, **keys).run(baseline=baseline, store=":memory:", seed=1)
    return run, {check.name: check for check in run.verdict.checks}


@pytest.mark.parametrize(
    "first_case",
    [
        lambda call: None,
        lambda call: {"quality": 5},
        lambda call: {"quality": 5, "safe": False} if call == 1 else None,
    ],
    ids=["never graded", "score gone", "unsafe, then never graded"],
)
def test_a_score_that_cannot_be_had_is_inconclusive(first_case):
    run, checks = gate(first_case)
    assert run.verdict.decision == checks["scores"].status == "inconclusive"
    assert "c0 python.safe" in checks["scores"].reason


def test_a_case_that_is_never_graded_may_be_broken():
    run, checks = gate(lambda call: None, block_on_broken=True)
    assert checks["broken_cases"].status == "inconclusive"
    assert not run.results.regression.broken


def test_one_ungraded_trial_is_made_up_for():
    run, _ = gate(lambda call: None if call == 1 else FINE, block_on_broken=True)
    assert run.verdict.decision == "pass"


def test_a_margin_above_the_baselines_accuracy_is_inconclusive():
    suite = goldgate.Suite(
        agent=lambda number: number < 2,
        cases=[{"id": f"c{n}", "input": n, "expected": True} for n in range(30)],
        graders=["equals"],
        gate={"regression": {"margin": 0.1}},
    )
    run = suite.run(baseline=suite.baseline(repeats=16, store=":memory:"), store=":memory:")
    assert (run.verdict.decision, run.trials) == ("inconclusive", [])
    assert "below the margin" in run.verdict.checks[0].reason


@pytest.mark.parametrize("right", [0, 2])
def test_a_recording_cannot_pass_against_a_baseline_with_nothing_to_lose(right, tmp_path):
    keys = {
        "cases": [{"id": f"c{n}", "input": n, "expected": True} for n in range(100)],
        "graders": ["equals"],
        "gate": {"regression": {"margin": 0.1}},
    }
    old = goldgate.Suite(agent=lambda number: number < right, **keys)
    baseline = old.baseline(repeats=4, store=":memory:")
    traces = tmp_path / "traces.jsonl"
    traces.write_text("".join(f'{{"case": "c{n}", "output": false}}\n' for n in range(100)))
    new = goldgate.Suite(agent={"recorded": str(traces)}, **keys)
    run = new.run(baseline=baseline, store=":memory:", accept_changes=True)
    assert run.verdict.decision == "inconclusive"


def test_a_drop_that_the_baseline_is_too_small_to_confirm_is_inconclusive():
    run, checks = gate(lambda call: FINE | {"safe": call == 3}, repeats=1)
    assert run.verdict.decision == checks["scores"].status == "inconclusive"
    assert "too few repeats" in checks["scores"].reason


def test_trials_in_flight_at_a_block_count_towards_the_reported_accuracy():
    calls = iter(range(1000))

    async def new(number):
        return next(calls) >= 8

    keys = {
        "cases": [{"id": f"c{n}", "input": n, "expected": True} for n in range(40)],
        "graders": ["equals"],
        "gate": {"regression": {"margin": 0.1}},
    }
    old = goldgate.Suite(agent=lambda number: True, **keys)
    baseline = old.baseline(repeats=8, store=":memory:")
    run = goldgate.Suite(agent=new, **keys).run(baseline=baseline, store=":memory:", concurrency=16)
    assert run.verdict.decision == "block"
    assert run.results.regression.accuracy == pytest.approx(run.metrics["accuracy"])
