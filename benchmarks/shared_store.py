"""Starts eight runs at once on one empty PostgreSQL store, and counts what arrives.

    source .ci/postgres.sh
    .venv/bin/python benchmarks/shared_store.py

Each run has a checkout of its own. The same is done on one SQLite file, to compare. The store is
a new schema, which is dropped afterwards. The exit code is 1 on an error or a lost trial.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psycopg

from goldgate.store.runs import Store

RUNS = 8
SUITE = "{name: shared, agent: agent.py:echo, cases: cases.jsonl, graders: [equals]}"


class Found(NamedTuple):
    errors: list[str]
    runs: int  # finished ones
    stored: int  # trials, each under its own run and case, with its own answer
    seconds: float


def eight_at_once(location: str, folder: Path, cases: int) -> Found:
    checkouts = [folder / f"checkout-{number}" for number in range(RUNS)]
    for checkout in checkouts:
        checkout.mkdir(parents=True)
        (checkout / "goldgate.yaml").write_text(SUITE)
        (checkout / "agent.py").write_text("async def echo(text): return text")
        texts = (f"{checkout.name} {n}" for n in range(cases))
        lines = (json.dumps({"id": text, "input": text, "expected": text}) for text in texts)
        (checkout / "cases.jsonl").write_text("\n".join(lines))
    started = time.perf_counter()
    processes = [
        subprocess.Popen(
            [sys.executable, "-P", "-m", "goldgate", "run"],
            cwd=checkout,
            env=os.environ | {"GOLDGATE_STORE": location},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for checkout in checkouts
    ]
    ended = [(process.communicate()[1], process.returncode) for process in processes]
    seconds = time.perf_counter() - started
    errors = [f"exit {code}: {said}" for said, code in ended if code]
    return Found(errors, *count_stored(Store(location, folder)), seconds)


def count_stored(store: Store) -> tuple[int, int]:
    with closing(store.database):
        runs, stored = store.runs(), 0
        for run in runs:
            checkout = Path(run.record.folder).name
            for position, (trial, trace) in enumerate(run.encoded_trials()):
                case, answer = json.loads(trial)["case"], json.loads(trace).get("output")
                stored += case == answer == f"{checkout} {position}"
        return sum(run.finished for run in runs), stored


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=10_000, help="of each run")
    cases = parser.parse_args().cases
    if not (server := os.environ.get("GOLDGATE_TEST_POSTGRES")):
        parser.error("there is no PostgreSQL to write to; in bash: source .ci/postgres.sh")
    schema = f"benchmark_{secrets.token_hex(6)}"
    url = f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}"
    with TemporaryDirectory() as scratch, psycopg.connect(server, autocommit=True) as connection:
        try:
            found = {
                "PostgreSQL": eight_at_once(url, Path(scratch, "postgres"), cases),
                "SQLite": eight_at_once(f"{scratch}/store.db", Path(scratch, "sqlite"), cases),
            }
        finally:
            connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
    print("| Store | Runs finished | Errors | Trials stored | Lost | Seconds | Against SQLite |")
    print("|---|---|---|---|---|---|---|")
    for name, one in found.items():
        print(
            f"| {name} | {one.runs} of {RUNS} | {len(one.errors)} | {one.stored:,} "
            f"| {RUNS * cases - one.stored:,} | {one.seconds:.1f} "
            f"| {one.seconds / found['SQLite'].seconds:.2f} |"
        )
        sys.stderr.writelines(one.errors)
    return any(one[:3] != ([], RUNS, RUNS * cases) for one in found.values())


if __name__ == "__main__":
    sys.exit(main())
