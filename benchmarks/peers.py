"""Times goldgate beside its peers, as whole processes, and prints Markdown tables.

Run it with the Python that has goldgate installed, on an idle machine:

    .venv/bin/python benchmarks/peers.py
    .venv/bin/python benchmarks/peers.py --rows one help --tools goldgate pydantic-evals

Every tool reads the same JSON Lines file, calls the same echoing agent (contenders/workload.py)
and checks for an exact match; a run in which any case is not right stops the benchmark. goldgate
runs as `goldgate run`, with its worker processes and store. Tools take turns, each run in a new
folder, and a cell is the median. Inspect AI is slow, so it runs once and skips the largest row.

Memory is the sum of every process's own peak resident size (Linux only). That counts shared
pages more than once, so it errs high. It is watched in an extra, untimed run, or in the only run
of a slow tool.

Each peer is installed on first use, in its own environment under --cache.
"""

import argparse
import compileall
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from contenders.workload import PAUSE

import goldgate

CONTENDERS = Path(__file__).resolve().parent / "contenders"
GOLDGATE = Path(sysconfig.get_path("scripts")) / "goldgate"


@dataclass(frozen=True)
class Tool:
    title: str
    script: str = ""
    requirements: tuple[str, ...] = ()  # only peers have any
    slow: bool = False


@dataclass(frozen=True)
class Row:
    title: str
    cases: int  # 0 stands for --help
    agent: str = "instant"
    concurrency: int = 16
    memory: bool = False
    slow_tools: bool = True


@dataclass
class Cell:
    seconds: list[float] = field(default_factory=list)
    mebibytes: float | None = None

    def __str__(self) -> str:
        memory = f", {self.mebibytes:.0f} MiB" if self.mebibytes else ""
        return f"{statistics.median(self.seconds):.2f} s{memory}"


Cells = dict[tuple[str, str], Cell]  # by row and tool

TOOLS = {
    "goldgate": Tool("goldgate"),
    "bare": Tool("Bare loop", "bare_loop.py"),
    "pydantic-evals": Tool(
        "Pydantic Evals 2.62", "with_pydantic_evals.py", ("pydantic-evals==2.62.*",)
    ),
    "inspect": Tool(
        "Inspect AI 0.3.285",
        "with_inspect.py",
        ("inspect-ai==0.3.285", "agent-client-protocol<1"),
        slow=True,
    ),
}
ROWS = {
    "help": Row("`--help`", 0),
    "one": Row("One case", 1),
    "10k": Row("{:,} instant cases", 10_000, memory=True),
    "100k": Row("{:,} instant cases", 100_000, memory=True, slow_tools=False),
    "async": Row("{:,} of 200 ms, 200 at a time, async", 2_000, "sleeps_async", 200),
    "sync": Row("{:,} of 200 ms, 200 at a time, sync", 2_000, "sleeps_sync", 200),
}


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def python_for(name: str, cache: Path) -> Path:
    """The interpreter that runs a tool. A peer is installed first, if it has to be."""
    requirements = TOOLS[name].requirements
    if not requirements:
        return Path(sys.executable)
    python, stamp = cache / name / "bin" / "python", cache / name / "installed.txt"
    if not stamp.is_file() or tuple(stamp.read_text().split()) != requirements:
        note(f"Installing {TOOLS[name].title} in {cache / name}")
        subprocess.run([sys.executable, "-m", "venv", cache / name], check=True)
        install = [python, "-m", "pip", "install", "--quiet", *requirements]
        subprocess.run(install, check=True, stdout=sys.stderr)
        stamp.write_text("\n".join(requirements))
    return python


def prepare(name: str, python: Path, row: Row, folder: Path) -> list[str | Path]:
    """Writes a run's files, and returns its command."""
    if not row.cases:
        return [GOLDGATE if name == "goldgate" else python.with_name(name), "--help"]
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(row.cases):
            text = f"question {number}"
            print(json.dumps({"id": f"c{number}", "input": text, "expected": text}), file=file)
    if name != "goldgate":
        script = CONTENDERS / TOOLS[name].script
        return [python, script, "cases.jsonl", row.agent, str(row.concurrency)]
    shutil.copy(CONTENDERS / "workload.py", folder)
    suite = {
        "agent": f"workload.py:{row.agent}",
        "cases": "cases.jsonl",
        "graders": ["equals"],
        "concurrency": row.concurrency,
    }
    (folder / "goldgate.yaml").write_text(json.dumps(suite))
    return [GOLDGATE, "run"]


def peaks_under(root: int) -> Iterator[tuple[int, int]]:
    """The id and peak resident KiB of a process and of each of its descendants."""
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):  # it ended meanwhile
            children[int(stat.read_text().rpartition(")")[2].split()[1])].append(stat.parent.name)
    family = [root]
    for pid in family:
        family += map(int, children[pid])
        with suppress(OSError, IndexError):
            yield pid, int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def cases_passed(name: str, folder: Path) -> int:
    if name != "goldgate":
        return int((folder / "stdout").read_text().split()[-1])
    report = subprocess.check_output([GOLDGATE, "report", "--json"], cwd=folder)
    return sum(trial["outcome"] == "pass" for trial in json.loads(report)["trials"])


def run_once(name: str, python: Path, row: Row, *, watch: bool = False) -> tuple[float, float]:
    """Seconds, and MiB if memory is watched."""
    with TemporaryDirectory(prefix="goldgate-benchmark-") as scratch:
        folder = Path(scratch)
        command = prepare(name, python, row, folder)
        peaks: dict[int, int] = {}
        with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
            started = time.perf_counter()
            with subprocess.Popen(command, cwd=folder, stdout=out, stderr=err) as process:
                while watch and process.poll() is None:
                    peaks.update(peaks_under(process.pid))
                    time.sleep(0.25 if TOOLS[name].slow else 0.01)
            seconds = time.perf_counter() - started
        if process.returncode:
            said = (folder / "stdout").read_text() + (folder / "stderr").read_text()
            sys.exit(f"{name} exited with {process.returncode}:\n{said[-3000:]}")
        if row.cases and (passed := cases_passed(name, folder)) != row.cases:
            sys.exit(f"{name} got {passed} of {row.cases} cases right")
    return seconds, sum(peaks.values()) / 1024


def takes_part(name: str, row: Row) -> bool:
    if not row.cases:
        return name in ("goldgate", "inspect")  # the others have no command
    return row.slow_tools or not TOOLS[name].slow


def measure(rows: dict[str, Row], pythons: dict[str, Path], runs: int) -> Cells:
    # pip compiled the peers when it installed them; an editable goldgate may not have been.
    compileall.compile_dir(Path(goldgate.__file__).parent, quiet=1)
    for name, python in pythons.items():
        run_once(name, python, ROWS["one"])  # fills the bytecode and disk caches
    cells: Cells = {}
    for turn in range(runs):
        for key, row in rows.items():
            for name, python in pythons.items():
                slow = TOOLS[name].slow
                if not takes_part(name, row) or (slow and turn):
                    continue
                cell = cells.setdefault((key, name), Cell())
                seconds, mebibytes = run_once(name, python, row, watch=row.memory and slow)
                cell.seconds.append(seconds)
                if row.memory and not turn:
                    cell.mebibytes = mebibytes or run_once(name, python, row, watch=True)[1]
                note(f"{turn + 1}/{runs} {key} {name}: {seconds:.2f} s")
    return cells


def targets(rows: dict[str, Row], cells: Cells) -> Iterator[list[str]]:
    """goldgate against each target whose figures were measured."""
    median = {key: statistics.median(cell.seconds) for key, cell in cells.items()}

    def fastest_peer(row: str) -> float | None:
        peers = [name for name, tool in TOOLS.items() if tool.requirements]
        return min((median[row, name] for name in peers if (row, name) in median), default=None)

    def ideal(row: str) -> float | None:
        return -(-rows[row].cases // rows[row].concurrency) * PAUSE if row in rows else None

    for row, against, reference, limit in [
        ("help", "the fastest peer's one case", fastest_peer("one"), 0.25),
        ("one", "the fastest peer", fastest_peer("one"), 0.5),
        ("10k", "the fastest peer", fastest_peer("10k"), 0.6),
        ("10k", "the bare loop (a further aim)", median.get(("10k", "bare")), 2),
        ("100k", "a tenth as many", median.get(("10k", "goldgate")), 11),
        ("async", "the ideal", ideal("async"), 1.3),
        ("sync", "the ideal", ideal("sync"), 1.3),
    ]:
        if reference and (row, "goldgate") in median:
            ratio = median[row, "goldgate"] / reference
            met = "yes" if ratio <= limit else "no"
            yield [rows[row].title, f"Time over {against}", f"{ratio:.2f}", f"at most {limit}", met]
    if used := cells.get(("100k", "goldgate"), Cell()).mebibytes:
        met = "yes" if used < 300 else "no"
        yield [rows["100k"].title, "MiB in all processes", f"{used:.0f}", "under 300", met]


def print_table(header: list[str], lines: list[list[str]]) -> None:
    if lines:
        for line in [header, ["---"] * len(header), *lines]:
            print(f"| {' | '.join(line)} |")
        print()


def parse_options() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "goldgate" / "peers"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--runs", type=int, default=5, help="runs a cell (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="a share of the cases, to try it")
    parser.add_argument("--cache", type=Path, default=cache, help="default: %(default)s")
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be above 0")
    if "goldgate" in options.tools and not GOLDGATE.is_file():
        parser.error(f"goldgate is not installed for {sys.executable}; `make demo` sets up .venv")
    return options


def main() -> None:
    options = parse_options()
    rows = {}
    for key in options.rows:
        row = ROWS[key]
        cases = max(1, round(row.cases * options.scale)) if row.cases > 1 else row.cases
        rows[key] = replace(row, title=row.title.format(cases), cases=cases)
    pythons = {name: python_for(name, options.cache.resolve()) for name in options.tools}
    cells = measure(rows, pythons, options.runs)
    print_table(
        ["Work", *(TOOLS[name].title for name in pythons)],
        [
            [row.title, *(str(cells.get((key, name), "-")) for name in pythons)]
            for key, row in rows.items()
        ],
    )
    print_table(["Work", "Measure", "goldgate", "Target", "Met"], list(targets(rows, cells)))
    once = "".join(f" ({TOOLS[name].title}: one run)" for name in pythons if TOOLS[name].slow)
    print(
        f"Medians of {options.runs}{once}; Python {platform.python_version()} on "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores."
    )


if __name__ == "__main__":
    main()
