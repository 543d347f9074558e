import pytest

import goldgate
from goldgate.records.errors import BadInput
from goldgate.run.estimate import estimate_lines

CASES = [{"id": f"c{n}", "input": f"q{n}", "expected": "yes"} for n in range(4)]
PRICES = {name: {"input": 1000, "output": 5000} for name in ("openai/m", "openai/j")}


def judged(vendor, model="openai/m"):
    return goldgate.Suite(
        agent={"model": model, "base_url": vendor.url},
        cases=CASES,
        graders=[{"judge": {"model": "openai/j", "base_url": vendor.url}}],
        prices=PRICES,
    )


def test_with_no_run_it_goes_by_prompts_and_calls_and_stores_nothing(vendor, tmp_path):
    found = judged(vendor).estimate(store=tmp_path / "store", repeats=3, budget={"cost": 0.01})
    assert (found.trials, found.agent.basis, found.judges.basis) == ((12, 12), "prompts", "prompts")
    assert found.cost[0] == pytest.approx(found.agent.cost[0] + found.judges.cost[0])
    assert found.judges.tokens[0] > found.agent.tokens[0] > 0
    assert found.agent.seconds is None
    assert "budget" in found.warnings[0]
    assert not vendor.requests and not list(tmp_path.iterdir())


def test_it_scales_the_newest_run_of_the_same_model(vendor, tmp_path):
    verdict = {"reason": "It matches.", "correct": True}
    vendor.reply = lambda body: "yes" if body["model"] == "m" else verdict
    run = judged(vendor).run(store=tmp_path)
    assert run.verdict.decision == "pass"
    found = judged(vendor).estimate(store=tmp_path, repeats=5)
    assert (found.run, found.agent.tokens, found.judges.tokens) == (run.id, *[(2400, 2400)] * 2)
    assert found.cost == pytest.approx((8, 8))
    assert f"run {run.id}" in "\n".join(estimate_lines(found))

    judged(vendor).run(store=tmp_path)  # judged from the cache, which is no guide to new answers
    assert judged(vendor).estimate(store=tmp_path).judges.cost[0] > 0
    unpriced = judged(vendor, "openai/other").estimate(store=tmp_path)
    assert (unpriced.agent.basis, unpriced.agent.cost, unpriced.cost) == ("prompts", None, None)


def test_an_agent_in_code_that_has_not_run_is_unknown():
    calls = []
    suite = goldgate.Suite(agent=calls.append, cases=CASES, graders=["equals"])
    found = suite.estimate(store=":memory:")
    assert (found.agent.tokens, found.cost, found.judges.cost, calls) == (None, None, (0, 0), [])


def test_the_suite_is_checked():
    with pytest.raises(BadInput, match="nothing grades"):
        goldgate.Suite(agent=str, cases=CASES).estimate(store=":memory:")


def test_the_regression_gate_gives_a_range():
    answers = iter(range(10**6))
    suite = goldgate.Suite(
        agent=lambda text: "yes" if next(answers) % 7 else "no",
        cases=[{"input": n, "expected": "yes"} for n in range(30)],
        graders=["equals"],
        gate={"regression": {"margin": 0.1}},
    )
    ample, scant = (suite.baseline(repeats=n, store=":memory:") for n in (30, 1))
    fewest, most = suite.estimate(baseline=ample, store=":memory:").trials
    assert fewest == 30 < most
    assert suite.estimate(baseline=scant, store=":memory:").trials == (0, 0)


def test_a_judge_of_a_single_turn_is_counted(vendor):
    judge = {"judge": {"model": "openai/j", "base_url": vendor.url}}
    case = {"turns": [{"say": "Hi", "expected": "Hello", "graders": [judge]}, "Bye"]}
    suite = goldgate.Suite(agent=str, cases=[case], graders=[], prices=PRICES)
    assert suite.estimate(store=":memory:").judges.cost[0] > 0
