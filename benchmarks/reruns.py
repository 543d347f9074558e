"""Measures the gate's error rates where a team reruns a job until it passes, as a Markdown table.

    .venv/bin/python benchmarks/reruns.py --tau-bench FOLDER

A rerun shares only the baseline, its recordings and the kept attempts with the runs before it, as
in a fresh checkout. Every version gets a baseline of its own. It is seeded.
"""

import argparse
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

from replay import Suite, Suites, random_suites, read_tau_bench, sixty
from simulated.replays import PROMPT, Change, accuracy_through, count, gate_change, record

from goldgate.gate.regression.capacity import PILOT_REPEATS, capacity_warning
from goldgate.records.results import Attempt
from goldgate.records.settings import RegressionSettings

RUNS = 4  # the first, and three reruns


class Shipped(NamedTuple):
    """The shares of versions that shipped."""

    at_once: float
    with_reruns: float
    if_forgotten: float  # had each rerun been judged alone


def measure(
    suites: Suites, tool: str, versions: int, *, worse: bool, renewed: bool = False
) -> Shipped:
    """Rerun versions that change the tool, and are as good or `worse` by the margin."""
    random, found = Random(f"{tool} {worse} {renewed}"), list[tuple[bool, bool, bool]]()
    while len(found) < versions:
        world, margin, repeats = suites(random)
        through, recordings = accuracy_through(world, tool), record(world, repeats, random)
        baseline = count(recordings)
        counts = [(case.passed, case.trials) for case in baseline.cases.values()]
        if through < margin or capacity_warning(counts, RegressionSettings(margin=margin)):
            continue
        if renewed:
            recordings = record(world, max(PILOT_REPEATS, repeats // 2), random)
        change, attempts, passes = Change(tool, 1 - worse * margin / through), list[Attempt](), []
        while len(passes) < RUNS and not any(passes):
            gated = gate_change(world, baseline, recordings, change, margin, random, attempts)
            passes.append(gated.results.verdict.decision == "pass")
            attempts += filter(None, [gated.results.attempt])
        found.append((passes[0], passes[-1], any(each.decision == "pass" for each in attempts)))
    return Shipped(*map(fmean, zip(*found, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=1000, help="versions a cell")
    parser.add_argument("--tau-bench", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    rows: list[tuple[str, Suites, str, bool]] = [
        ("60 cases, a new prompt", sixty(1), PROMPT, False),
        ("60 cases, 30% of trials", sixty(0.3), "tool", False),
        ("60 cases, 30% of trials, renewed", sixty(0.3), "tool", True),
        ("Random suites, a new prompt", random_suites(1), PROMPT, False),
        ("Random suites, 30% of trials", random_suites(0.3), "tool", False),
    ]
    if options.tau_bench:
        suite = Suite(read_tau_bench(options.tau_bench), 0.1, 16)
        rows.append(("tau-bench, a new prompt", lambda _: suite, PROMPT, False))
        rows.append(("tau-bench, `get_user_details`", lambda _: suite, "get_user_details", False))
    print(
        "| Change | Worse: passes at once | With reruns | If they were judged alone "
        "| As good: held at first | After reruns |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, suites, tool, renewed in rows:
        worse, good = (
            measure(suites, tool, options.gates, worse=harm, renewed=renewed)
            for harm in (True, False)
        )
        shares = *worse, 1 - good.at_once, 1 - good.with_reruns
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
