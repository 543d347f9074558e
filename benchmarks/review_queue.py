"""Simulates production's accuracy and its alert while the review queue is worked, as a table.

    .venv/bin/python benchmarks/review_queue.py
    .venv/bin/python benchmarks/review_queue.py --traces 500 5800 --tries 200

A month of made-up traces goes into a real store, and its real queue is worked. The queue's order
does not depend on the verdicts, so each try draws them anew for the same reviewed traces. It exits
with 1 if a target is missed.
"""

import argparse
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from goldgate.core.times import DAY, iso
from goldgate.production.alerts import check_limits
from goldgate.production.figures import Period, estimate_metrics, read_period
from goldgate.production.records import Signals
from goldgate.production.review_queue import ProductionQueue
from goldgate.production.store.traces import ProductionStore
from goldgate.records.settings import MONTH, MonitorSettings, Settings
from goldgate.records.trace import Action, Approval, Trace
from goldgate.records.trial import Review
from goldgate.store.runs import Store

AGENTS = (0.6, 0.75, 0.9, 0.95, 0.98)
DENIED = 0.08
SETTINGS = MonitorSettings()


class Measured(NamedTuple):
    """What the tries of one agent gave."""

    held: float  # the share whose interval held the truth
    widest: float
    alerted: float


def fill(store: Store, traces: int, random: Random) -> None:
    production, now = ProductionStore(store, "shop"), time.time()
    denied = [Action("pay", approval=Approval("denied", "wrong_amount"))]
    store.database.expect_bulk()
    for first in range(0, traces, 5000):
        production.add(
            [
                Trace(
                    id=f"{number:07}",
                    time=iso(now - (MONTH - 0.1) * DAY * (1 - number / traces)),
                    actions=denied if random.random() < DENIED else None,
                )
                for number in range(first, min(traces, first + 5000))
            ]
        )


def work_queue(store: Store) -> Iterator[tuple[int | None, Period]]:
    """Yield the month after 10, 25 and 100 reviews, and with None after all."""
    queue, done = ProductionQueue(Settings(name="shop"), store), 0
    for reviews in (10, 25, 100, None):
        while items := queue.waiting(20_000 if reviews is None else reviews - done):
            # As `queue.record` stores them, but many at a time.
            said = [Review(trace=i.observed.trace.id, correct=True, drawn=i.drawn) for i in items]
            ProductionStore(store, "shop").add_reviews(said)
            done += len(items)
        now = time.time()
        yield reviews, read_period(ProductionStore(store, "shop").sums(), now - MONTH * DAY, now)


def count_hits(random: Random, size: int, chance: float) -> int:
    """Return a binomial count, by skipping from hit to hit, or for many by the normal curve."""
    if chance in (0, 1):
        return round(size * chance)
    if (variance := size * chance * (1 - chance)) > 200:
        return round(random.gauss(size * chance, math.sqrt(variance)))
    hits = place = 0
    while (place := place + int(math.log(1 - random.random(), 1 - chance)) + 1) <= size:
        hits += 1
    return hits


def draw_verdicts(month: Period, accuracy: float, random: Random) -> tuple[Period, float]:
    """Return the month with new verdicts, and its true accuracy.

    Half the time, denials hold as many as four in five of the mistakes; else they say nothing.
    """
    wrong = 1 - accuracy
    if_denied = min(1, 0.8 * wrong / DENIED) if random.random() < 0.5 else wrong
    otherwise = (wrong - DENIED * if_denied) / (1 - DENIED)
    parts, mistakes = [], 0
    for part in month.parts:
        counts: Counter[Signals] = Counter()
        for signals, size in part.items():
            bad = count_hits(random, size, if_denied if signals.reasons else otherwise)
            mistakes += bad
            counts[signals] += size - bad
            counts[replace(signals, correct=False, wrong=True) if signals.drawn else signals] += bad
        parts.append(+counts)
    return month._replace(parts=parts), 1 - mistakes / month.totals.traces


def measure(month: Period, accuracy: float, tries: int, random: Random) -> Measured:
    held, widest, alerted = 0, 0.0, 0
    for _ in range(tries):
        tried, truth = draw_verdicts(month, accuracy, random)
        found = estimate_metrics(tried, SETTINGS)["accuracy"]
        assert found.value is not None and found.interval
        low, high = found.interval
        held += low - 1e-9 <= truth <= high + 1e-9
        widest = max(widest, high - low)
        periods = {MONTH: tried, 7: tried._replace(parts=tried.parts[:1])}
        alerted += any(a.name == "accuracy" for a in check_limits(periods.__getitem__, SETTINGS))
    return Measured(held / tries, widest, alerted / tries)


def simulate(
    store: Store, traces: int, tries: int
) -> Iterator[tuple[int | None, dict[float, Measured]]]:
    """Yield each number of reviews with what each agent measured."""
    random = Random(traces)
    fill(store, traces, random)
    for reviews, month in work_queue(store):
        yield reviews, {agent: measure(month, agent, tries, random) for agent in AGENTS}


def meets_targets(reviews: int | None, agents: dict[float, Measured]) -> bool:
    if min(found.held for found in agents.values()) < 0.93 or agents[0.9].alerted > 0.05:
        return False
    widest = max(found.widest for found in agents.values())
    return reviews in (10, 25) or (widest <= 0.25 and agents[0.6].alerted >= 0.9)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, nargs="+", default=[500, 5800, 1_000_000])
    parser.add_argument("--tries", type=int, default=1000)
    options = parser.parse_args()
    missed = False
    print("| Traces | Reviews | Held, at worst | Widest | 90% alerts | 60% alerts | Met |")
    print("|--:|--:|--:|--:|--:|--:|---|")
    for traces in options.traces:
        with tempfile.TemporaryDirectory() as folder:
            store = Store(None, Path(folder))
            with closing(store.database):
                for reviews, agents in simulate(store, traces, options.tries):
                    met = meets_targets(reviews, agents)
                    missed |= not met
                    print(
                        f"| {traces:,} | {reviews or 'all'} "
                        f"| {min(found.held for found in agents.values()):.1%} "
                        f"| {max(found.widest for found in agents.values()) * 100:.1f} "
                        f"| {agents[0.9].alerted:.1%} | {agents[0.6].alerted:.1%} "
                        f"| {'yes' if met else '**no**'} |",
                        flush=True,
                    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
