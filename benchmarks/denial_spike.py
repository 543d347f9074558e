"""Measures how often `denial_spike` fires on steady traffic and on real spikes, as Markdown tables.

    .venv/bin/python benchmarks/denial_spike.py

Each made-up day goes through the alert's own code, with its defaults. It is seeded.
"""

import argparse
from collections.abc import Iterator

import numpy as np

from goldgate.production.alerts import find_denial_spikes
from goldgate.production.records import Alert, RequestCount
from goldgate.records.settings import MONTH, MonitorSettings, SpikeRule

ByPair = np.ndarray

PAIRS = 50
# Each pair's mean requests a day, its share of denials, and how much a day's volume may swing.
STEADY = {
    "40 requests a day, 2% denied": (40, 0.02, 1),
    "1,000 requests a day, 10% denied": (1000, 0.1, 1),
    "2 to 2,000 requests, 1% to 30% denied": (
        np.geomspace(2, 2000, PAIRS),
        np.resize([0.01, 0.02, 0.05, 0.1, 0.3], PAIRS),
        1,
    ),
    "40 requests, 2% denied, days up to 10 times as busy": (40, 0.02, 10),
}
SPIKES = ((40, 0.3), (40, 0.2), (40, 0.1), (10, 0.5), (400, 0.06))


def alerts_on(
    denied: ByPair, asked: ByPair, denied_before: ByPair, asked_before: ByPair
) -> list[Alert]:
    now, before = list(_rows(denied, asked)), list(_rows(denied_before, asked_before))
    return find_denial_spikes(now, before, SpikeRule(), MonitorSettings(), {})


def _rows(denied: ByPair, asked: ByPair) -> Iterator[RequestCount]:
    for pair, (no, total) in enumerate(zip(denied, asked, strict=True)):
        yield RequestCount("", str(pair), "pay", "denied", "wrong_amount", int(no))
        yield RequestCount("", str(pair), "pay", "approved", "", int(total - no))


def false_alarms(
    volume: float | ByPair, share: float | ByPair, swing: float, days: int, seed: int = 1
) -> int:
    """Over one unbroken stretch of days, each held against the 30 before it."""
    random = np.random.default_rng(seed)
    busy = swing ** random.random((MONTH + days, 1))
    asked = random.poisson(busy * volume, (MONTH + days, PAIRS))
    denied = random.binomial(asked, share)
    return sum(
        len(
            alerts_on(
                denied[day],
                asked[day],
                denied[day - MONTH : day].sum(axis=0),
                asked[day - MONTH : day].sum(axis=0),
            )
        )
        for day in range(MONTH, MONTH + days)
    )


def caught(requests: int, share: float, tries: int, seed: int = 1) -> float:
    """How often it fires for the one pair of the 50 that goes from 2% to `share`."""
    random = np.random.default_rng(seed)
    asked = np.full(PAIRS, requests)
    shares = [share] + [0.02] * (PAIRS - 1)
    hits = 0
    for _ in range(tries):
        denied, before = random.binomial(asked, shares), random.binomial(asked * MONTH, 0.02)
        hits += any(a.playbook == "0" for a in alerts_on(denied, asked, before, asked * MONTH))
    return hits / tries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--months", type=int, default=100)
    parser.add_argument("--spikes", type=int, default=1000)
    options = parser.parse_args()
    print(f"| Steady traffic, each of {PAIRS} pairs | False alarms in {options.months} months |")
    print("|---|---|")
    for name, traffic in STEADY.items():
        print(f"| {name} | {false_alarms(*traffic, options.months * MONTH)} |")
    print(f"\n| One pair of {PAIRS} goes from 2% denied to | Caught, of {options.spikes:,} |")
    print("|---|---|")
    for requests, share in SPIKES:
        found = caught(requests, share, options.spikes)
        print(f"| {share:.0%} of {requests} requests | {found:.1%} |")


if __name__ == "__main__":
    main()
