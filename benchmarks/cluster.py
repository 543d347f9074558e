"""Times the cluster engine beside the local one, and a CPU-bound agent on two cores beside one.

Run it with the Python that has goldgate[dask] installed, on an idle Linux machine:

    .venv/bin/python benchmarks/cluster.py

Each figure is the median time of the whole `goldgate run` command, and the two sides of a ratio
take turns. The cluster is a scheduler and two workers of one thread each on loopback, started
beforehand. The CPU-bound agents do a fixed amount of arithmetic, with the suite's default
settings. A run in which any case is not right stops the benchmark.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from goldgate.core.processes import ChildProcess

AGENTS = """
import asyncio, time

def sleeps_sync(text):
    time.sleep(0.2)
    return text

async def sleeps_async(text):
    await asyncio.sleep(0.2)
    return text

def computes_sync(steps):
    sum(step * step for step in range(steps))
    return steps

async def computes_async(steps):
    return computes_sync(steps)
"""
STYLES = ("sync", "async")
STEPS = 160_000_000  # in all, however many cases share them


@contextmanager
def cluster() -> Iterator[str]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        process = ChildProcess("goldgate.cluster.local", folder, python_flags=["-Wignore"])
        with process.channel:  # the cluster ends when it closes
            yield f"dask://{process.read_greeting(60)}"
        process.has_ended(within=10)


def seconds(agent: str, inputs: list[object], *flags: str, cores: set[int] | None = None) -> float:
    with TemporaryDirectory() as name:
        folder = Path(name)
        cases = ({"id": f"c{n}", "input": each, "expected": each} for n, each in enumerate(inputs))
        (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        (folder / "agent.py").write_text(AGENTS)
        suite = {"agent": f"agent.py:{agent}", "cases": "cases.jsonl", "graders": ["equals"]}
        (folder / "goldgate.yaml").write_text(json.dumps(suite))
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "goldgate", "run", "--json", *flags],
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=300,
            preexec_fn=cores and partial(os.sched_setaffinity, 0, cores),
        )
        elapsed = time.perf_counter() - started
    if done.returncode or json.loads(done.stdout)["metrics"]["trials"] != len(inputs):
        sys.exit(f"{agent} did not get every case right:\n{done.stderr}")
    return elapsed


def row(work: str, sides: list[Callable[[], float]], runs: int, low: float, high: float) -> bool:
    turns = [[side() for side in sides] for _ in range(runs)]
    first, second = map(statistics.median, zip(*turns, strict=True))
    met = low <= first / second <= high
    verdict = "met" if met else "MISSED"
    print(f"| {work} | {first:.2f} s | {second:.2f} s | {first / second:.2f} | {verdict} |")
    return met


def against_local(runs: int) -> Iterator[bool]:
    print("\n| 2,000 cases of 200 ms, 200 at a time | Cluster | Local | Ratio | At most 1.5 |")
    print("|---|---|---|---|---|")
    with cluster() as engine:
        for style in STYLES:
            local = partial(seconds, f"sleeps_{style}", ["hi"] * 2000, "--concurrency", "200")
            yield row(style, [partial(local, "--engine", engine), local], runs, 0, 1.5)


def against_one_core(runs: int) -> Iterator[bool]:
    first, second, *_ = sorted(os.sched_getaffinity(0))
    print("\n| A CPU-bound agent | One core | Two cores | Ratio | At least 1.7 |")
    print("|---|---|---|---|---|")
    for cases in (16, 400):
        for style in STYLES:
            run = partial(seconds, f"computes_{style}", [STEPS // cases] * cases)
            sides = [partial(run, cores={first}), partial(run, cores={first, second})]
            yield row(f"{style}, {cases} cases", sides, runs, 1.7, float("inf"))


def main() -> None:
    parts = {"cluster": against_local, "cores": against_one_core}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    chosen = [parts[options.only]] if options.only else parts.values()
    met = [each for part in chosen for each in part(options.runs)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
