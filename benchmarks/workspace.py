"""Times how long a trial waits for a workspace of 5,000 files, against `cp -a` of the same folder.

    .venv/bin/python benchmarks/workspace.py

It exits with 1 if that takes more than 1.5 times as long.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter
from typing import TypeVar

from goldgate.records.workspace import WorkspaceSettings
from goldgate.tools.sandboxes.base import Site
from goldgate.tools.sandboxes.workspace import Workspace, files

T = TypeVar("T")
TARGET = 1.5


def make_project(folder: Path, count: int) -> None:
    """Write made-up files of up to 16 KiB, 25 to a folder."""
    luck = Random(0)
    for number in range(count):
        file = folder / f"package{number // 500}" / f"part{number // 25}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(luck.randbytes(luck.randrange(8192)).hex())


def timed(times: list[float], call: Callable[[], T]) -> T:
    started = perf_counter()
    result = call()
    times.append(perf_counter() - started)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    once, copying, opening, comparing = ([] for _ in range(4))
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        make_project(root / "repo", args.files)
        workspace = Workspace(WorkspaceSettings(source="repo"), Site("workspace", root, 1, 300))
        try:
            timed(once, workspace.start)
            for number in range(args.rounds):
                copy = ["cp", "-a", root / "repo", root / f"copy{number}"]
                timed(copying, lambda copy=copy: subprocess.run(copy, check=True))
                space = timed(opening, workspace.open)
                assert sum(name.endswith(".py") for name, _ in files.walk(space.path)) == args.files
                timed(comparing, space.changes)
        finally:
            workspace.close()
    ratio = median(ours / theirs for ours, theirs in zip(opening, copying, strict=True))
    print(f"cp -a                   {median(copying):.3f} s")
    print(f"a trial's workspace     {median(opening):.3f} s, {ratio:.2f} times cp -a")
    print(f"its diff, afterwards    {median(comparing):.3f} s")
    print(f"the snapshot, once      {once[0]:.3f} s")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
