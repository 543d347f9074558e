"""Measures what a baseline costs over a project's life, and whether its bar holds.

    .venv/bin/python benchmarks/renewal.py
    .venv/bin/python benchmarks/renewal.py --lives 100 --parts cost --suites sixty

Each life begins with a baseline of its own, of the size that its pilot asks for. It is seeded.
"""

import argparse
from collections.abc import Callable
from random import Random
from statistics import fmean, quantiles

from gate import random_suite
from simulated.agents import SIXTY, Rates, fixing
from simulated.renewals import Project
from simulated.replays import PROMPT, Change

Suites = Callable[[Random], tuple[Rates, float]]  # with the margin

SUITES: dict[str, Suites] = {
    "sixty": lambda _: (SIXTY, 0.08),
    "random": lambda random: random_suite(random)[:2],
}
# What each change touches, and whether the agent's calls are recorded.
KINDS = {"a prompt": (PROMPT, True), "a tool": ("tool", True), "no recordings": (PROMPT, False)}
TOOL_SHARE = 0.3
NEW_CASES = "new cases"


def start(suites: Suites, random: Random, *, replays: bool) -> Project:
    return Project(*suites(random), {"tool": TOOL_SHARE}, random, replays=replays)


def merge_twenty(suites: Suites, random: Random, *, replays: bool) -> tuple[float, ...]:
    """Return what 20 pull requests cost, in all and in gates, and the shares blocked and open."""
    tools = {f"tool {number}": 0.15 for number in range(6)}
    rates, margin = suites(random)
    project = Project(rates, margin, tools, random, replays=replays)
    changes, statuses = [None] * 8 + [*tools] + [PROMPT] * 3 + [NEW_CASES] * 3, []
    for changed in random.sample(changes, len(changes)):
        if changed == NEW_CASES:
            project.add_cases(random.sample(rates, 2))
        change = Change(None if changed == NEW_CASES else changed)
        statuses.append(project.gate(change))
        project.gate(change)  # the generated workflows gate the main branch too
        project.merge(change)
    shares = (statuses.count(status) / len(statuses) for status in ("block", "inconclusive"))
    return project.paid, project.paid_in_gates, *shares


def drop_ten_times(suites: Suites, kind: str, random: Random) -> float:
    """Return the margins lost to ten drops of 0.4 margin, each merged if the gate passes it."""
    tool, replays = KINDS[kind]
    project = start(suites, random, replays=replays)
    first = project.accuracy()
    for _ in range(10):
        left = max(project.accuracy(tool), 1e-9)
        change = Change(tool, max(0.0, 1 - 0.4 * project.margin / left))
        if project.gate(change) == "pass":
            project.merge(change)
    return (first - project.accuracy()) / project.margin


def renew_twenty_times(suites: Suites, kind: str, random: Random) -> tuple[str, str, int]:
    """Return the gate's status for an equal agent and a worse one, and the refused renewals."""
    tool, replays = KINDS[kind]
    project = start(suites, random, replays=replays)
    refused = sum(bool(project.renew(tool).refusal) for _ in range(20))
    worse = Change(PROMPT, 1 - project.margin / project.accuracy())
    return project.gate(Change(tool)), project.gate(worse), refused


def gain_and_revert(suites: Suites, random: Random, *, replays: bool) -> tuple[bool, str]:
    """Return whether a new prompt's gain of a margin is locked in, and the status of undoing it."""
    rates, margin = suites(random)
    project = Project(rates, margin, {}, random, replays=replays)
    before = project.world
    better = zip(before, fixing(rates, margin, random), strict=True)
    project.world = [[way._replace(rate=rate) for way in own] for own, rate in better]
    raised = project.renew(PROMPT).reference == "raised"
    project.world = before
    return raised, project.gate(Change(PROMPT))


def print_cost(suites: Suites, lives: int, random: Random) -> None:
    for name, replays in (("recordings", True), ("no recordings", False)):
        found = [merge_twenty(suites, random, replays=replays) for _ in range(lives)]
        paid, gates, blocked, undecided = zip(*found, strict=True)
        print(
            f"20 pull requests, {name}: {fmean(paid):,.0f} trials (90% under "
            f"{quantiles(paid, n=10)[-1]:,.0f}), {fmean(gates):,.0f} of them in gates, "
            f"{fmean(blocked):.1%} of gates blocked, {fmean(undecided):.1%} open"
        )


def print_drops(suites: Suites, lives: int, random: Random) -> None:
    for kind in KINDS:
        lost = [drop_ten_times(suites, kind, random) for _ in range(lives)]
        print(
            f"Ten drops, {kind}: {fmean(lost):.2f} margins lost, a margin or more in "
            f"{fmean(each >= 1 for each in lost):.1%}, over 1.3 in "
            f"{fmean(each > 1.3 for each in lost):.1%}"
        )


def print_equal(suites: Suites, lives: int, random: Random) -> None:
    for kind in KINDS:
        found = [renew_twenty_times(suites, kind, random) for _ in range(lives)]
        equal, worse, refused = zip(*found, strict=True)
        print(
            f"After 20 renewals, {kind}: {equal.count('block') / lives:.1%} blocked, "
            f"{equal.count('inconclusive') / lives:.1%} open, {worse.count('pass') / lives:.1%} "
            f"passed at the margin, {sum(refused)} of {20 * lives:,} renewals refused"
        )


def print_gains(suites: Suites, lives: int, random: Random) -> None:
    for name, replays in (("recordings", True), ("no recordings", False)):
        found = [gain_and_revert(suites, random, replays=replays) for _ in range(lives)]
        raised, statuses = zip(*found, strict=True)
        print(
            f"A gain of a margin, {name}: {fmean(raised):.1%} locked in, "
            f"{statuses.count('pass') / lives:.1%} of reverts passed"
        )


def main() -> None:
    parts = {"cost": print_cost, "drops": print_drops, "equal": print_equal, "gains": print_gains}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=1000, help="a row")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    options = parser.parse_args()
    for suite in options.suites:
        print(f"\n{suite}")
        for part in options.parts:
            if suite == "sixty" or part in ("drops", "equal"):  # the others are about that suite
                parts[part](SUITES[suite], options.lives, Random(f"{suite} {part}"))


if __name__ == "__main__":
    main()
