import pytest
from vendor import Says

import goldgate

KNOWN = {"input_tokens": 3, "output_tokens": 1, "cost": 0.5}


def trial_of(agent, case, **keys):
    case = {"id": "a", "expected": "ok"} | case
    suite = goldgate.Suite(agent=agent, cases=[case], graders=["equals"], **keys)
    return suite.run(store=":memory:").trials[0]


@pytest.mark.parametrize("case", [{"turns": ["a", "b"]}, {"events": [{"type": "a"}] * 2}])
@pytest.mark.parametrize(
    ("usages", "total"),
    [
        ([KNOWN, KNOWN], (8, 1)),
        ([KNOWN, None], (None, None)),
        ([None, KNOWN], (None, None)),
        ([KNOWN, {"input_tokens": 3, "output_tokens": 1}], (8, None)),
    ],
)
def test_a_total_with_an_unknown_part_is_unknown(case, usages, total):
    left = iter(usages)

    def agent(given, ctx):
        ctx.record(usage=next(left))
        return "ok"

    trial = trial_of(agent, case)
    assert (trial.outcome, trial.tokens, trial.cost) == ("pass", *total)


@pytest.mark.parametrize("order", [1, -1])
def test_two_reports_of_which_one_has_a_cost_give_an_unknown_cost(order):
    def agent(given, ctx):
        for usage in [{"total_tokens": 10, "cost": 1}, {"total_tokens": 10_000}][::order]:
            ctx.record(usage=usage)
        return "ok"

    trial = trial_of(agent, {"input": "q"})
    assert (trial.tokens, trial.cost) == (10_010, None)


def test_so_is_that_of_a_model_whose_server_counts_only_some_replies(vendor):
    vendor.script(Says(calls=[("look", {})]), Says("ok", usage=False))
    agent = {"model": "openai/m", "base_url": vendor.url}
    trial = trial_of(agent, {"input": "q"}, tools={"look": {"risk": "read_only", "returns": 1}})
    assert (trial.outcome, trial.tokens) == ("pass", None)


def test_the_simulated_user_spends_the_budget_also_after_a_resume(vendor, tmp_path):
    def agent(message, ctx):
        ctx.record(usage={"cost": 0})
        return "ok"

    user = {"goal": "Say hello.", "max_turns": 1}
    suite = goldgate.Suite(
        agent=agent,
        cases=[{"id": f"c{n}", "user": user, "expected": "ok"} for n in range(5)],
        graders=["equals"],
        user={"model": "openai/u", "base_url": vendor.url},
        prices={"u": {"input": 10_000, "output": 0}},  # 1 a reply
    )
    for resume in (False, True):
        run = suite.run(store=tmp_path, budget={"cost": 2.5}, resume=resume)
        assert (run.verdict.decision, len(vendor.requests)) == ("inconclusive", 2)


def test_an_attempt_that_is_retried_spends_the_budget(tmp_path):
    calls = []

    def agent(given, ctx):
        calls.append(given)
        ctx.record(usage={"cost": 0.5})
        if calls.count(given) == 1:
            raise goldgate.Unavailable("the provider is down")
        return "ok"

    cases = [{"id": f"c{n}", "input": n, "expected": "ok"} for n in range(3)]
    suite = goldgate.Suite(agent=agent, cases=cases, graders=["equals"], retries=1)
    for resume in (False, True):
        run = suite.run(store=tmp_path, budget={"cost": 1.5}, resume=resume)
        assert (run.verdict.decision, calls) == ("inconclusive", [0, 0])
    assert run.trials[0].cost == 0.5  # the outage is not held against the agent
