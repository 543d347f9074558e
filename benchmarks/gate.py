"""Measures the regression gate's error rates and calls, and prints Markdown tables.

    .venv/bin/python benchmarks/gate.py
    .venv/bin/python benchmarks/gate.py --gates 200 --parts random

Every gate gets a baseline of its own, so the baseline's noise is in the figures. It is seeded.
"""

import argparse
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from random import Random
from statistics import fmean

from simulated.agents import MUCH_WORSE, NO_WORSE, WORSE, Rates, quantiles
from simulated.gates import Setup, run_gate

from goldgate.gate.regression.capacity import fixed_size_repeats
from goldgate.records.settings import RegressionSettings

TAU_BENCH = [0.05] * 14 + [0.25] * 12 + [0.5] * 10 + [0.75] * 4 + [0.95] * 10
SUITES = {
    "flaky": Setup(quantiles(0.54, 0.36, 115), 0.05),
    "mature": Setup(quantiles(1.5, 0.17, 100), 0.05),
    "small": Setup(quantiles(1.5, 0.17, 20), 0.1),
    "tau-bench": Setup(TAU_BENCH, 0.1),
}
AGENTS = NO_WORSE | WORSE | MUCH_WORSE
Outcome = tuple[str, int, int]  # the decision, its calls, and those of the fixed-size test


def fixed_size_calls(setup: Setup) -> int:
    """A one-sided paired z-test that is told the true variances, in whole repeats."""
    cases, within = len(setup.rates), fmean(rate * (1 - rate) for rate in setup.rates)
    settings = RegressionSettings(margin=setup.margin)
    repeats = fixed_size_repeats(fmean(setup.rates), within, cases, setup.repeats, settings)
    return cases * (repeats or 0)


def random_suite(random: Random) -> Setup:
    while True:
        size = round(10 * 30 ** random.random())
        a, b = random.uniform(0.3, 4), 0.05 * 60 ** random.random()
        rates: Rates = [random.betavariate(a, b) for _ in range(size)]
        setup = Setup(rates, random.uniform(0.03, 0.2), random.choice([2, 4, 8, 16, 32]))
        if fmean(rates) > 0.3:
            return setup


def measure(suite: str, agent: str, gates: int) -> list[Outcome]:
    """Leaves out random suites whose baseline is refused as too small, before any call."""
    random, outcomes = Random(f"{suite} {agent}"), list[Outcome]()
    while len(outcomes) < gates:
        setup = SUITES.get(suite) or random_suite(random)
        setup = setup._replace(scores="scores" in agent)
        results = run_gate(setup, AGENTS[agent](setup.rates, setup.margin, random), random)
        calls = int(results.metrics["trials"] or 0)
        if calls or suite in SUITES:
            outcomes.append((results.verdict.decision, calls, fixed_size_calls(setup)))
    return outcomes


def cell(agent: str, outcomes: list[Outcome]) -> str:
    shares = Counter(decision for decision, _, _ in outcomes)
    wrong = "block" if agent in NO_WORSE else "pass"
    text = f"{shares[wrong] / len(outcomes):.1%}"
    if shares["inconclusive"]:
        text += f" ({shares['inconclusive'] / len(outcomes):.1%} open)"
    return f"{text}, {fmean(calls for _, calls, _ in outcomes):.0f} calls"


def error_table(suites: list[str], agents: list[str], gates: int) -> None:
    with ProcessPoolExecutor() as pool:
        jobs = {(s, a): pool.submit(measure, s, a, gates) for a in agents for s in suites}
        print(f"| Agent | Wrong verdict | {' | '.join(suites)} |\n{'|---' * (len(suites) + 2)}|")
        for agent in agents:
            wrong = "blocked" if agent in NO_WORSE else "passed"
            cells = " | ".join(cell(agent, jobs[suite, agent].result()) for suite in suites)
            print(f"| {agent} | {wrong} | {cells} |", flush=True)
    if "unchanged" not in agents:
        return
    print(
        "\n| Suite | Baseline's calls | Fixed-size test | goldgate, unchanged |\n|---|---|---|---|"
    )
    for suite in suites:
        outcomes = [found for found in jobs[suite, "unchanged"].result() if found[2]]
        calls, fixed = (fmean(found[part] for found in outcomes) for part in (1, 2))
        before = f"{len(SUITES[suite].rates) * 16:,}" if suite in SUITES else "varies"
        print(f"| {suite} | {before} | {fixed:.0f} | {calls:.0f} ({calls / fixed:.0%}) |")


def arithmetic() -> None:
    """An upper bound: it includes the simulation itself, and making the baseline."""
    for cases, margin, gates in ((100, 0.05, 20), (10_000, 0.005, 2)):
        setup, random = Setup(quantiles(0.54, 0.36, cases), margin), Random(0)
        started = time.perf_counter()
        runs = [run_gate(setup, setup.rates, random) for _ in range(gates)]
        each = (time.perf_counter() - started) / sum(run.metrics["trials"] or 0 for run in runs)
        print(f"The gate's own work at {cases:,} cases: {each * 1000:.2f} ms a trial.")


def main() -> None:
    parts = [*SUITES, "random", "arithmetic"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=1000, help="a row and suite")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    options = parser.parse_args()
    if suites := [part for part in options.parts if part != "arithmetic"]:
        error_table(suites, options.agents, options.gates)
    if "arithmetic" in options.parts:
        arithmetic()


if __name__ == "__main__":
    main()
