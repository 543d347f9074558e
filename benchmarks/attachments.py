"""The size of the store after 1,000 cases that share ten attached files of 5 MiB.

    .venv/bin/python benchmarks/attachments.py

The files are random, so nothing compresses them. The agent reads its copy and returns a checksum.
The suite runs twice, and the script fails unless the store holds each file once.
"""

import argparse
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import closing
from pathlib import Path

FILES, MIB = 10, 2**20
AGENT = "import pathlib, zlib\ndef run(scan): return zlib.crc32(pathlib.Path(scan).read_bytes())\n"


def write_suite(folder: Path, cases: int, size: int) -> None:
    sums = []
    for number in range(FILES):
        content = random.Random(number).randbytes(size)
        (folder / f"{number}.bin").write_bytes(content)
        sums.append(zlib.crc32(content))
    listed = [
        {"id": f"c{n}", "input": {"$file": f"{n % FILES}.bin"}, "expected": sums[n % FILES]}
        for n in range(cases)
    ]
    (folder / "agent.py").write_text(AGENT)
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, listed)))
    (folder / "goldgate.yaml").write_text(
        "{agent: agent.py:run, cases: cases.jsonl, graders: [equals]}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--mib", type=int, default=5)
    options = parser.parse_args()
    size = options.mib * MIB
    with tempfile.TemporaryDirectory() as name:
        write_suite(folder := Path(name), options.cases, size)
        for run in (1, 2):
            started = time.perf_counter()
            command = [sys.executable, "-m", "goldgate", "run"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds = time.perf_counter() - started
            on_disk = sum(path.stat().st_size for path in (folder / ".goldgate").rglob("*"))
            print(
                f"run {run}: {seconds:.1f} s; the store has {on_disk / MIB:.1f} MiB, "
                f"{on_disk / (FILES * size):.2f} times the files"
            )
        with closing(sqlite3.connect(folder / ".goldgate" / "store.db")) as database:
            [(stored,)] = database.execute("SELECT sum(length(body)) FROM attachments")
    if stored != FILES * size:
        sys.exit(f"the store has {stored:,} bytes of files, and not {FILES * size:,}")


if __name__ == "__main__":
    main()
