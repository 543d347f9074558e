"""The regression gate, through the Python API and the command."""

import asyncio
from random import Random

import pytest

import goldgate


def cases(count=60, **special):
    listed = [{"id": f"c{n}", "input": n, "expected": True} for n in range(count)]
    return [case | special.get(case["id"], {}) for case in listed]


def gate(before, now, *, listed=None, graders=("equals",), regression=None, repeats=16, **options):
    def suite(agent):
        return goldgate.Suite(
            agent=agent,
            cases=listed or cases(),
            graders=list(graders),
            gate={"regression": {"margin": 0.1} | (regression or {})},
            concurrency=8,
        )

    baseline = suite(before).baseline(repeats=repeats, store=":memory:")
    return suite(now).run(**{"baseline": baseline, "store": ":memory:", "seed": 1} | options)


def check(run, name):
    (found,) = [check for check in run.verdict.checks if check.name == name]
    return found


def noisy(salt, rate=0.8, pause=False):
    async def agent(n, ctx):
        right = Random(f"{salt} {n} {ctx.repeat}").random() < rate
        await asyncio.sleep(0.003 * (pause and right))
        return right

    return agent


def right(n):
    return True


def test_a_net_gain_is_allowed_and_the_broken_cases_are_listed():
    def before(n):
        return n >= 6

    def now(n):
        return n not in (10, 11, 12)

    run = gate(before, now)
    found = run.results.regression
    assert run.verdict.decision == "pass"
    assert [(s.case, s.confirmed) for s in found.broken] == [(f"c{n}", True) for n in (10, 11, 12)]
    assert len(found.fixed) == 6
    assert run.metrics["accuracy"] == pytest.approx(57 / 60)
    assert run.metrics["trials"] == found.calls == len(run.trials) > len(run.counted_trials)

    strict = gate(before, now, regression={"block_on_broken": True})
    assert strict.verdict.decision == "block"
    assert set(check(strict, "broken_cases").cases) <= {"c10", "c11", "c12"}


def test_a_clear_drop_stops_early():
    run = gate(right, lambda n: n % 2 == 0)
    assert [(c.name, c.status) for c in run.verdict.checks] == [("regression", "block")]
    assert run.results.regression.stopped_early
    assert run.results.complete
    assert len(run.trials) < 40


def test_the_order_of_completion_changes_nothing():
    found = [
        gate(noisy("then"), noisy("now", pause=pause), concurrency=width).results.regression
        for pause, width in [(False, 1), (True, 40)]
    ]
    assert found[0].difference == found[1].difference


def test_a_baseline_that_is_too_small_costs_nothing():
    calls = []
    run = gate(noisy("then"), calls.append, listed=cases(10), repeats=2)
    smallest = run.results.regression.smallest_margin
    assert (run.verdict.decision, calls) == ("inconclusive", [])
    assert f"the smallest margin it can serve is {smallest:g}" in check(run, "regression").reason
    served = gate(
        noisy("then"), right, listed=cases(10), repeats=2, regression={"margin": smallest}
    )
    assert served.verdict.decision == "pass"


def paying(n, ctx):
    ctx.record(usage={"cost": 0.5})
    return True


@pytest.mark.parametrize(
    ("agent", "budget", "trials", "words"),
    [
        (right, {"trials": 25}, 25, "35 more trials"),
        (paying, {"cost": 10}, 20, "20 in cost"),
        (right, {"cost": 10}, 1, "reports no cost"),
        (right, {"minutes": 0}, 0, "0 min is used up"),
    ],
)
def test_a_budget_ends_inconclusive(agent, budget, trials, words):
    run = gate(right, agent, budget=budget)
    assert (run.verdict.decision, len(run.trials)) == ("inconclusive", trials)
    assert words in check(run, "budget").reason


def test_a_budget_that_is_just_enough_passes():
    assert gate(right, right, budget={"trials": 60}).verdict.decision == "pass"


def test_ungraded_trials_are_counted_both_ways():
    def flaky_judge(share):
        return lambda case, trace: (
            None if trace.output == "new" and case.input < share * 60 else True
        )

    for share, decision in [(0.01, "pass"), (0.3, "inconclusive"), (1, "inconclusive")]:
        run = gate(lambda n: "old", lambda n: "new", graders=[flaky_judge(share)], repeats=4)
        assert run.verdict.decision == decision


def test_a_failed_golden_blocks_and_is_rerun_only_to_say_why():
    golden = {"golden": True}
    listed = cases(c0=golden, c1=golden, c2=golden | {"tags": ["safety"]})
    run = gate(right, lambda n, ctx: n > 2 or (n > 0 and ctx.repeat > 0), listed=listed)
    assert check(run, "golden").cases == ["c0", "c1", "c2"]
    assert run.results.regression.failed_goldens == {
        "c0": "broken",
        "c1": "flaky",
        "c2": "not rerun",
    }


@pytest.mark.parametrize(("every", "decision"), [(10, "pass"), (3, "block")])
def test_a_minimum_pass_rate(every, decision):
    listed = cases(c0={"golden": True, "min_pass_rate": 0.8})
    run = gate(right, lambda n, ctx: n > 0 or ctx.repeat % every > 0, listed=listed)
    assert check(run, "pass_rate").status == run.verdict.decision == decision


def test_a_safety_case_takes_no_pass_rate():
    with pytest.raises(goldgate.BadInput, match="safety case must pass every time"):
        gate(right, right, listed=cases(c0={"tags": ["safety"], "min_pass_rate": 0.9}))


def test_flaky_goldens_are_warned_of():
    listed = cases(c7={"golden": True})
    run = gate(lambda n, ctx: n != 7 or ctx.repeat > 2, right, listed=listed)
    assert "c7 (13 of 16)" in run.results.warnings[0]


def rubric(case, trace):
    return goldgate.Grade("pass", scores=trace.output)


def marks(**changed):
    def agent(n, ctx):
        usual = {"clarity": 4 + (n + ctx.repeat) % 2, "safety": True}
        return usual | {k: v(ctx.repeat) for k, v in changed.items()} if n == 5 else usual

    return agent


@pytest.mark.parametrize(
    ("now", "decision"),
    [
        (marks(clarity=lambda repeat: 2 + repeat % 2), "block"),
        (marks(safety=lambda repeat: False), "block"),
        (marks(clarity=lambda repeat: 5 * (repeat > 0)), "pass"),
        (marks(safety=lambda repeat: repeat > 0), "pass"),
    ],
)
def test_a_score_blocks_once_reruns_confirm_its_drop(now, decision):
    run = gate(marks(), now, graders=[rubric], listed=cases(30), repeats=8)
    assert check(run, "scores").status == run.verdict.decision == decision
    assert any(trial.rerun and trial.case == "c5" for trial in run.trials)


def test_a_drop_that_is_spread_over_the_cases_blocks():
    def sometimes_unsafe(n, ctx):
        return marks()(n, ctx) | {"safety": (n + ctx.repeat) % 5 > 0}

    run = gate(marks(), sometimes_unsafe, graders=[rubric], listed=cases(30), repeats=8)
    assert check(run, "python.safety").status == "block"


def test_a_flip_that_the_baseline_is_too_thin_to_confirm_is_no_pass():
    run = gate(marks(), marks(safety=lambda repeat: False), graders=[rubric], repeats=2)
    assert check(run, "scores").status == run.verdict.decision == "inconclusive"


@pytest.mark.parametrize(
    ("tokens", "decision"),
    [
        (lambda n, repeat: 110, "pass"),
        (lambda n, repeat: 150, "block"),
        (lambda n, repeat: 5000 if n == 3 else 100, "block"),
        (lambda n, repeat: 5000 if (n, repeat) == (3, 0) else 100, "pass"),
        (lambda n, repeat: None, "inconclusive"),
    ],
)
def test_a_rise_in_tokens(tokens, decision):
    def using(amount):
        def agent(n, ctx):
            ctx.record(usage={"total_tokens": amount(n, ctx.repeat)})
            return True

        return agent

    before = using(lambda n, repeat: 95 + 10 * (repeat % 2))
    run = gate(before, using(tokens), regression={"max_rise": {"tokens": 0.2}}, repeats=4)
    assert check(run, "tokens_rise").status == run.verdict.decision == decision


@pytest.fixture
def measured(project):
    project.write(
        "agent.py",
        """
        import os, random

        def answer(n, ctx):
            return random.Random(f"{os.environ['SALT']} {n} {ctx.repeat}").random() < 0.7
        """,
    )
    suite = {"agent": "agent.py:answer", "cases": cases(20), "graders": ["equals"]}
    project.write("goldgate.yaml", suite | {"gate": {"regression": {"margin": 0.1}}})
    project.run("baseline", "--repeats", 40, env={"SALT": "then"}, code=0)
    return project


def test_resuming_mid_decision_reaches_the_same_verdict(measured):
    env = {"SALT": "today"}
    whole = measured.json("run", "--seed", 1, env=env)
    cut = measured.json("run", "--seed", 1, "--max-trials", 24, env=env, code=3)
    assert cut["regression"]["more_trials"] > 0
    assert measured.json("report")["verdict"]["decision"] == "inconclusive"
    resumed = measured.json("run", "--resume", env=env)
    assert resumed["run"] == cut["run"]
    for other in (resumed, measured.json("regrade")):
        assert other["verdict"] == whole["verdict"]
        assert other["regression"]["difference"] == whole["regression"]["difference"]


def test_a_recording_is_judged_in_one_look(project):
    def record(passing):
        lines = [f'{{"case": "c{n}", "label": {str(n < passing).lower()}}}\n' for n in range(80)]
        project.write("traces.jsonl", "".join(lines * 4))

    suite = {"agent": {"recorded": "traces.jsonl"}, "graders": ["label"]}
    project.write("goldgate.yaml", suite | {"gate": {"regression": {"margin": 0.1}}})
    record(70)
    project.run("baseline", code=0)
    assert project.json("run", code=0)["metrics"]["trials"] == 320
    record(60)
    project.run("run", code=1)


@pytest.mark.parametrize("margin", [0, 1, 5, -0.1])
def test_a_margin_is_a_share(margin):
    with pytest.raises(goldgate.BadInput, match="above 0 and below 1"):
        goldgate.Suite(gate={"regression": {"margin": margin}})
