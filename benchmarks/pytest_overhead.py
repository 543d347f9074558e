"""Measures what the pytest plugin costs a session that has no suite, as a Markdown table.

    .venv/bin/python benchmarks/pytest_overhead.py

It exits with 1 if the plugin adds more than 5%.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

MOST_RATIO = 1.05
SIZES = {"1 test": (1, 1), "2,000 tests in 200 files": (200, 10)}


def seconds(folder: Path, plugin: str) -> float:
    # Other plugins would make the session longer, and so flatter the ratio.
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / ".bytecode")}
    command = [sys.executable, "-m", "pytest", "-q", "-p", plugin]
    began = perf_counter()
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return perf_counter() - began


def measure(files: int, tests: int, rounds: int) -> tuple[float, float, float]:
    """With an empty plugin, with ours, and their ratio: medians of pairs run back to back."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        body = "".join(f"def test_{n}():\n    assert {n} + 1\n" for n in range(tests))
        for n in range(files):
            (folder / f"test_{n}.py").write_text(body)
        # Naming a plugin makes pytest scan the installed packages, as every ordinary run does.
        (folder / "empty.py").touch()
        seconds(folder, "goldgate")  # fills the bytecode caches
        pairs = [(seconds(folder, "empty"), seconds(folder, "goldgate")) for _ in range(rounds)]
    off, on = zip(*pairs, strict=True)
    return median(off), median(on), median(after / before for before, after in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    print("| Session | An empty plugin | goldgate's | Ratio |\n|---|---|---|---|")
    missed = False
    for label, size in SIZES.items():
        off, on, ratio = measure(*size, rounds)
        missed |= ratio > MOST_RATIO
        print(f"| {label} | {off * 1000:,.0f} ms | {on * 1000:,.0f} ms | {ratio:.2f} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
