"""Has the real tools write the files under tests/formats/importers/peers again, offline.

    .venv/bin/python scripts/write_peer_files.py [TOOL...]

Each tool must be installed in a folder of its name under --cache, as benchmarks/peers.py does it.
promptfoo needs Node 22.22 or later on PATH. A tool's `write.py` runs in a copy of its folder, and
what it leaves in `written/` replaces the files of the checkout.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))
from arena.tools import OFFLINE

PEERS = Path(__file__).resolve().parents[1] / "tests" / "formats" / "importers" / "peers"
TOOLS = ("deepeval", "inspect", "promptfoo", "pydantic-evals")


def write(tool: str, cache: Path) -> None:
    programs = cache / tool / ("node_modules/.bin" if tool == "promptfoo" else "bin")
    if not programs.is_dir():
        sys.exit(f"{tool} is not installed in {cache / tool}")
    python = sys.executable if tool == "promptfoo" else programs / "python"
    with TemporaryDirectory() as home:
        folder = Path(home) / tool
        shutil.copytree(PEERS / tool, folder, ignore=shutil.ignore_patterns("written"))
        (folder / "written").mkdir()
        # Nothing else is inherited, so no key can reach a tool or its files.
        env = OFFLINE | {"HOME": home, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run([python, "write.py"], cwd=folder, env=env, check=True)
        for file in (folder / "written").iterdir():
            if any(bytes(local) in file.read_bytes() for local in (Path(home), cache)):
                sys.exit(f"{tool} left a path of this machine in {file.name}")
        shutil.rmtree(PEERS / tool / "written", ignore_errors=True)
        shutil.copytree(folder / "written", PEERS / tool / "written")


def main() -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "goldgate" / "peers"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tools", nargs="*", metavar="TOOL", help=f"default: {', '.join(TOOLS)}")
    parser.add_argument("--cache", type=Path, default=cache, help="default: %(default)s")
    options = parser.parse_args()
    for tool in options.tools or TOOLS:
        write(tool, options.cache.resolve())


if __name__ == "__main__":
    main()
