"""Measures what the gate pays and how often it errs where trials are replayed, as Markdown tables.

    .venv/bin/python benchmarks/replay.py --tau-bench FOLDER
    .venv/bin/python benchmarks/replay.py --gates 200 --parts sixty/first

The folder has gpt-4o-airline.json.gz, from tau-bench's historical_trajectories. Every gate of a
cell gets a baseline and recordings of its own. The cells share their seeds.
"""

import argparse
import gzip
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import NamedTuple

from gate import random_suite
from simulated.agents import SIXTY
from simulated.replays import (
    PROMPT,
    Change,
    Conversation,
    Gated,
    World,
    accuracy_through,
    count,
    even_world,
    gate_against,
    gate_change,
    record,
)

from goldgate.gate.regression.capacity import PILOT_REPEATS, capacity_warning
from goldgate.records.settings import RegressionSettings

SHARES = (0.01, 0.05, 0.15, 0.3, 0.6, 1.0)
PROMISED_PASSES = 20
_RATE_BY_PASSES = (0.05, 0.25, 0.5, 0.75, 0.95)  # of a tau-bench task's four conversations


class Suite(NamedTuple):
    world: World
    margin: float
    repeats: int  # of the baseline


Suites = Callable[[Random], Suite]


class Cell(NamedTuple):
    """The shares of gates with each verdict, and the mean tokens that one paid for."""

    passed: float
    blocked: float
    tokens: float


def read_tau_bench(folder: Path) -> World:
    """Return the tasks' conversations. A model call's tokens are all its text so far, over four."""
    tasks = defaultdict(list)
    for row in json.loads(gzip.decompress((folder / "gpt-4o-airline.json.gz").read_bytes())):
        tasks[row["task_id"]].append(row)
    world = []
    for rows in tasks.values():
        rate, own = _RATE_BY_PASSES[round(sum(row["reward"] for row in rows))], []
        for row in rows:
            size, paid, paid_before = 0.0, 0.0, {PROMPT: 0.0}
            for message in row["traj"]:
                size += len(json.dumps([message.get("content"), message.get("tool_calls")])) / 4
                if message["role"] == "assistant":
                    paid += size
                elif message["role"] == "tool":
                    paid_before.setdefault(message["name"], paid)
            own.append(Conversation(rate, paid, {t: paid - at for t, at in paid_before.items()}))
        world.append(own)
    return world


def sixty(touched: float) -> Suites:
    return lambda random: Suite(even_world(SIXTY, touched, random), 0.08, 9)


def random_suites(touched: float) -> Suites:
    """Half of the changes touch any case's trials, and half all the trials of some cases."""

    def make(random: Random) -> Suite:
        setup = random_suite(random)
        world = even_world(setup.rates, touched, random, by_case=random.random() < 0.5)
        return Suite(world, setup.margin, max(setup.repeats, PILOT_REPEATS))

    return make


def measure(
    suites: Suites, tool: str | None, harm: str, gates: int, recordings: str = "first"
) -> Cell | None:
    """Gate a change to the tool. None if it can hardly ever do that harm.

    `harm` is "none", "margin", "all" (every touched trial fails), or "all, after the reply".
    `recordings` are the "first" baseline's, "renewed", "slid" (renewed, from a version that has
    lost half the margin), "against" (made beside the run), or "none".
    """
    found = list[tuple[str, float]]()
    for seed in range(20 * gates):
        if gated := _try_gate(suites, tool, harm, recordings, seed):
            found.append((gated.results.verdict.decision, gated.tokens))
        if len(found) == gates:
            verdicts, tokens = zip(*found, strict=True)
            return Cell(
                verdicts.count("pass") / gates, verdicts.count("block") / gates, fmean(tokens)
            )
        if seed == 200 and len(found) < 20:
            break
    return None


def _try_gate(suites: Suites, tool: str | None, harm: str, kind: str, seed: int) -> Gated | None:
    """Return one gate, unless the harm is out of reach or the baseline is refused as too small."""
    making, drawing, probing, running = (Random(4 * seed + part) for part in range(4))
    world, margin, repeats = suites(making)
    now, drop = (_slide(world, margin / 2), margin / 2) if kind == "slid" else (world, margin)
    kept = float(harm == "none")
    if harm == "margin":
        if (through := accuracy_through(now, tool or "")) < drop:
            return None
        kept = 1 - drop / through
    change = Change(tool, kept, after_reply=harm.endswith("reply"))
    recordings = record(world, repeats, drawing)
    baseline = count(recordings)
    if kind in ("renewed", "slid"):
        recordings = record(now, max(PILOT_REPEATS, repeats // 2), drawing)
    passes = sum(r.passed and tool in r.conversation.after for own in recordings for r in own)
    counts = [(case.passed, case.trials) for case in baseline.cases.values()]
    if harm.startswith("all") and passes < PROMISED_PASSES:
        return None
    if capacity_warning(counts, RegressionSettings(margin=margin)):
        return None
    if kind == "against":
        return gate_against(now, change, margin, running)
    recordings = [] if kind == "none" else recordings
    return gate_change(now, baseline, recordings, change, margin, running, probing=probing)


def _slide(world: World, drop: float) -> World:
    kept = 1 - drop / accuracy_through(world, PROMPT)
    return [[Conversation(c.rate * kept, c.tokens, c.after) for c in own] for own in world]


def print_row(
    name: str, suites: Suites, tool: str | None, recordings: str, today: float, gates: int
) -> float:
    """Print one change's cost and error rates, and return the cost as a share of today's."""
    harms = ("none", "margin", "all") if tool else ("none",)
    harmless, *others = (measure(suites, tool, harm, gates, recordings) for harm in harms)
    assert harmless
    worse, broken = others or (None, None)
    cells = [
        f"{harmless.tokens / today:.0%}",
        f"{harmless.blocked:.1%}",
        f"{max(0, 1 - harmless.passed - harmless.blocked):.1%}",
        f"{worse.passed:.1%}" if worse else "",
        f"{broken.blocked:.1%}" if broken else "",
    ]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return harmless.tokens / today


def start_table(title: str, suites: Suites, gates: int) -> float:
    """Print a table's head, and return the tokens of a gate with no recordings."""
    today = measure(suites, None, "none", gates, "none")
    assert today
    print(f"\n{title}. A live gate pays {today.tokens:,.0f}.\n")
    print("| Change | Cost | Blocked | Open | Passed at the margin | Blocked if all fail |")
    print("|---|--:|--:|--:|--:|--:|")
    return today.tokens


def tau_bench_table(world: World, gates: int) -> None:
    def suites(_: Random) -> Suite:
        return Suite(world, 0.1, 16)

    today = start_table("tau-bench, in tokens", suites, gates)
    print_row("A refactor", suites, None, "first", today, gates)
    print_row("A new prompt", suites, PROMPT, "first", today, gates)
    every = [each for own in world for each in own]
    tools = {tool for each in every for tool in each.after} - {PROMPT}
    shares = sorted((fmean(tool in each.after for each in every), tool) for tool in tools)
    costs = [
        print_row(f"`{tool}`, {share:.0%}", suites, tool, "first", today, gates)
        for share, tool in shares
    ]
    print(
        f"\nOver {len(costs)} tools the median is {median(costs):.0%}, the most {max(costs):.0%}."
    )


def shares_table(name: str, recordings: str, gates: int, shares: list[float]) -> None:
    make = {"sixty": sixty, "random": random_suites}[name]
    today = start_table(f"{name}, {recordings}, in trials", make(0), gates)
    print_row("A refactor", make(0), None, recordings, today, gates)
    for share in shares:
        print_row(f"{share:.0%} of trials", make(share), "tool", recordings, today, gates)
    if recordings == "first" and (
        bug := measure(make(0.05), "tool", "all, after the reply", gates)
    ):
        print(f"\nA bug after the reply, in 5%: {bug.blocked:.1%} blocked for {bug.tokens:g}.")


def main() -> None:
    parts = ["random/first", "random/renewed", "sixty/slid", "sixty/against"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=1000, help="a cell")
    parser.add_argument("--tau-bench", type=Path, metavar="FOLDER")
    parser.add_argument("--parts", nargs="*", default=parts, metavar="SUITES/RECORDINGS")
    parser.add_argument("--shares", nargs="+", type=float, default=list(SHARES))
    options = parser.parse_args()
    if options.tau_bench:
        tau_bench_table(read_tau_bench(options.tau_bench), options.gates)
    for part in options.parts:
        shares_table(*part.split("/"), options.gates, options.shares)


if __name__ == "__main__":
    main()
