"""Times 1,000 judgments through `goldgate run` against a stand-in vendor, as a Markdown table.

    .venv/bin/python benchmarks/judges.py
    .venv/bin/python benchmarks/judges.py --model anthropic/claude-sonnet-4-5

The server takes 200 ms and allows 50 requests at a time. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random
from time import perf_counter
from typing import Any, NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from vendor import KEY, Fault, Vendor

DELAY, ALLOWS, TARGET = 0.2, 50, 1.5
RIGHT = {"reason": "It matches the reference.", "correct": True}


class Timing(NamedTuple):
    seconds: float
    cpu: float
    calls: int
    passed: int
    judging: float | None  # from the first request's arrival to the command's end


def write_suite(folder: Path, model: str, url: str, judgments: int, concurrency: int) -> None:
    (folder / "agent.py").write_text("async def answer(question):\n    return question.upper()\n")
    cases = [{"id": f"c{n}", "input": f"question {n}", "expected": "any"} for n in range(judgments)]
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    suite = {
        "agent": "agent.py:answer",
        "cases": "cases.jsonl",
        "concurrency": concurrency,
        "graders": [{"judge": {"model": model, "base_url": url}}],
    }
    (folder / "goldgate.yaml").write_text(json.dumps(suite))


def timed(folder: Path, vendor: Vendor, command: str, arrivals: list[float]) -> Timing:
    def cpu() -> float:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime

    vendor.requests.clear()
    arrivals.clear()
    keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    started, used = perf_counter(), cpu()
    ended = subprocess.run(
        [sys.executable, "-m", "goldgate", command, "--json"],
        cwd=folder,
        env=os.environ | keys,
        capture_output=True,
        text=True,
    )
    seconds = perf_counter() - started
    if not ended.stdout:
        sys.exit(ended.stderr)
    passed = sum(trial["outcome"] == "pass" for trial in json.loads(ended.stdout)["trials"])
    judging = started + seconds - arrivals[0] if arrivals else None
    return Timing(seconds, cpu() - used, len(vendor.requests), passed, judging)


def measure(model: str, judgments: int) -> Iterator[tuple[str, Timing, float | None, bool]]:
    """Each row's name, timing and ideal time, and whether it met its target."""
    arrivals: list[float] = []
    for concurrency, faulty in ((50, 0), (50, 0.1), (200, 0), (200, 0.1)):
        random = Random(0)

        def reply(body: Any, random: Random = random, faulty: float = faulty) -> Any:
            arrivals.append(perf_counter())
            return Fault(random.choice([429, 500])) if random.random() < faulty else RIGHT

        with Vendor() as vendor, tempfile.TemporaryDirectory() as name:
            vendor.reply, vendor.delay, vendor.allows = reply, DELAY, ALLOWS
            folder = Path(name)
            write_suite(folder, model, vendor.url, judgments, concurrency)
            run = timed(folder, vendor, "run", arrivals)
            # A 500 holds its place for 200 ms too, yet the ideal makes no room for it.
            ideal = judgments * DELAY / ALLOWS
            what = f"Concurrency {concurrency}" + (", a tenth 429 or 500" if faulty else "")
            yield what, run, ideal, run.passed == judgments and run.seconds <= TARGET * ideal
            if (concurrency, faulty) == (200, 0.1):
                again = timed(folder, vendor, "regrade", arrivals)
                yield (
                    "`regrade`, unchanged",
                    again,
                    None,
                    (again.calls, again.passed) == (0, judgments),
                )
                vendor.stop()
                write_suite(folder, f"{model}-other", vendor.url, judgments, 16)
                dead = timed(folder, vendor, "run", arrivals)
                yield "Server down, concurrency 16", dead, None, dead.passed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/gpt-4o-mini")
    parser.add_argument("--judgments", type=int, default=1000)
    options = parser.parse_args()
    print("| Run | Seconds | Times the ideal | After start-up | CPU | Calls | Passed | Target |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    missed = False
    for what, timing, ideal, met in measure(options.model, options.judgments):
        ratio = f"{timing.seconds / ideal:.2f}" if ideal else ""
        warm = f"{timing.judging / ideal:.2f}" if ideal and timing.judging else ""
        print(
            f"| {what} | {timing.seconds:.1f} | {ratio} | {warm} | {timing.cpu:.1f} "
            f"| {timing.calls:,} | {timing.passed:,} | {'met' if met else 'missed'} |",
            flush=True,
        )
        missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
