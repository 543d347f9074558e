"""Measures ingest, monitor, the web app and the HTML report on made-up data, as a Markdown table.

    .venv/bin/python benchmarks/production.py
    .venv/bin/python benchmarks/production.py --traces 20000 --trials 500

The report needs Playwright, and chromium on PATH. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from html import unescape
from pathlib import Path
from random import Random
from statistics import median
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, build_opener

from goldgate.core.times import DAY, iso

GOLDGATE = [sys.executable, "-m", "goldgate"]
REASONS = ["wrong_amount", "wrong_recipient", "wrong_tone", "not_now"]
MOST_PAGES = 40
# No link leads to these. A search that finds nothing is the slowest.
SEARCHES = [
    f"/production/traces?{query}"
    for query in ("text=absent", "only=denied", "only=wrong", "only=failed&tenant=tenant-1")
]

Row = tuple[str, str, str, bool]  # what, measured, target, and whether it was met


def write_traces(file: Path, traces: int) -> None:
    """Over the last 60 days, with 50 playbooks; a tenth is reviewed and a third asks approval."""
    random, start = Random(0), time.time() - 60 * DAY
    with file.open("w") as out:
        for number in range(traces):
            trace = {
                "id": f"{random.getrandbits(64):016x}",
                "time": iso(int(start + 60 * DAY * number / traces)),
                "input": {"invoice": f"INV-{number}"},
                "output": "paid",
                "seconds": round(random.uniform(1, 90), 1),
                "playbook": f"playbook-{random.randrange(50)}",
                "tenant": f"tenant-{random.randrange(20)}",
            }
            if random.random() < 0.1:
                trace["label"] = random.random() < 0.9
            if random.random() < 0.33:
                denial = {"decision": "denied", "reason": random.choice(REASONS)}
                approval = denial if random.random() < 0.2 else {"decision": "approved"}
                trace["actions"] = [{"tool": "pay", "args": {"amount": 20}, "approval": approval}]
            out.write(json.dumps(trace) + "\n")


def timed(folder: Path, *args: str, codes: tuple[int, ...] = (0,)) -> tuple[float, float, bytes]:
    """Seconds, peak MiB, and what the command printed."""
    started = time.perf_counter()
    with subprocess.Popen([*GOLDGATE, *args], cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in codes, f"{args[0]} exited with {process.returncode}"
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return time.perf_counter() - started, usage.ru_maxrss / unit, out


def ingest(folder: Path, traces: int) -> Iterator[Row]:
    peaks = []
    for size, store in ((traces // 10, ["--store", "small"]), (traces, [])):
        write_traces(folder / "traces.jsonl", size)
        seconds, peak, out = timed(folder, "ingest", "traces.jsonl", "--json", *store)
        assert json.loads(out)["added"] == size
        peaks.append(peak)
        rate = size / seconds
        yield f"`ingest`, {size:,} traces", f"{rate:,.0f} a second", "10,000", rate >= 10_000
    both = f"{peaks[0]:.0f} and {peaks[1]:.0f} MiB"
    yield "Its peak memory at those sizes", both, "within 25%", peaks[1] < 1.25 * peaks[0]


def monitor(folder: Path) -> Iterator[Row]:
    seconds = median(timed(folder, "monitor", "--json", codes=(0, 1))[0] for _ in range(3))
    yield "`monitor`", f"{seconds:.2f} s", "2 s", seconds < 2


def kind_of(link: str) -> str:
    """Links that differ only in an id, a cursor or a number lead to the same kind of page."""
    parts = urlsplit(link)
    query = [f"{k}={v[0]}" if k == "only" else k for k, v in sorted(parse_qs(parts.query).items())]
    return re.sub(r"[^/]*\d[^/]*", "ID", parts.path) + "?" * bool(query) + "&".join(query)


def pages(folder: Path) -> Iterator[Row]:
    """Follows the app's own links, so that no kind of page is forgotten."""
    fetch = build_opener(ProxyHandler({})).open
    command = [*GOLDGATE, "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            base = json.loads(server.stdout.readline())["url"].rstrip("/")
            links = ["/", *SEARCHES]
            kinds = set(map(kind_of, links))
            for link in links:
                times = []
                for _ in range(3):
                    started = time.perf_counter()
                    with fetch(base + link) as reply:
                        body = reply.read().decode()
                    times.append(time.perf_counter() - started)
                seconds = median(times)
                yield f"`{kind_of(link)}`", f"{seconds * 1000:.0f} ms", "300 ms", seconds < 0.3
                for found in map(unescape, re.findall(r'<a [^>]*href="([/?][^"#]*)', body)):
                    found = found if found[0] == "/" else urlsplit(link).path + found
                    is_new = kind_of(found) not in kinds and ".csv" not in found
                    if is_new and len(links) < MOST_PAGES:
                        kinds.add(kind_of(found))
                        links.append(found)
        finally:
            server.terminate()


def write_suite(folder: Path, trials: int) -> None:
    """One trial in ten fails."""
    with (folder / "cases.jsonl").open("w") as cases, (folder / "said.jsonl").open("w") as said:
        for n in range(trials):
            print(json.dumps({"id": f"c{n}", "input": f"Pay {n}?", "expected": "yes"}), file=cases)
            print(json.dumps({"case": f"c{n}", "output": "yes" if n % 10 else "no"}), file=said)
    suite = {"agent": {"recorded": "said.jsonl"}, "cases": "cases.jsonl", "graders": ["equals"]}
    (folder / "goldgate.yaml").write_text(json.dumps(suite))


def report(folder: Path, trials: int) -> Iterator[Row]:
    from playwright.sync_api import sync_playwright

    timed(folder, "run", "--html", "report.html", codes=(1,))
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(3):
            page = browser.new_page()
            started = time.perf_counter()
            page.goto((folder / "report.html").as_uri())
            page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
            times.append(time.perf_counter() - started)
            page.close()
        browser.close()
    seconds = median(times)
    yield f"Opening the report of {trials:,} trials", f"{seconds:.2f} s", "2 s", seconds < 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=1_000_000)
    parser.add_argument("--trials", type=int, default=10_000)
    options = parser.parse_args()
    if not shutil.which("chromium"):  # said now, not after a million traces
        parser.error("chromium is not on PATH. Install it: apt-get install chromium")
    missed = False
    print("| What | Measured | Target | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_suite(folder, options.trials)
        for part in (
            ingest(folder, options.traces),
            monitor(folder),
            report(folder, options.trials),
            pages(folder),
        ):
            for *cells, met in part:
                print("|", " | ".join([*cells, "yes" if met else "**no**"]), "|", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
