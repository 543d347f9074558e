"""Refuses an agent that runs from an installed copy of the project, which has since changed."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from goldgate.records.errors import BadInput

_INSTALLED = ("site-packages", "dist-packages")
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_IMPORT = re.compile(r"(?m)^\s*(?:from|import)\s+(\w+)")


def refuse_stale_copy(files: Sequence[Path], root: Path) -> None:
    """Raise `BadInput` if the agent's files, or what they import, are a stale installed copy."""
    homes = [(p, home) for p in _find_projects(root) for home in (p / "src", p)]
    for file in (*files, *_find_imported(files, root, [home for _, home in homes])):
        site = next((folder for folder in file.parents if folder.name in _INSTALLED), None)
        if site is None:
            continue
        for project, home in homes:
            if name := _first_difference(file.relative_to(site), site, home):
                raise BadInput(
                    f"the agent imports an installed copy, not your checkout: {site / name} "
                    f"differs from {os.path.relpath(home / name)}",
                    remedy=f"Run `pip install -e .` in {project}.",
                )


def _find_imported(files: Sequence[Path], root: Path, homes: list[Path]) -> Iterator[Path]:
    """Yield where the files get the project's own packages from, as a thin wrapper does."""
    for file in files:
        if not (homes and file.suffix == ".py" and file.is_file()):
            continue
        for name in set(_IMPORT.findall(file.read_text("utf-8", "replace"))):
            if any(os.path.isdir(home / name) for home in homes):
                nearby = PathFinder.find_spec(name, [str(file.parent), str(root)])
                spec = nearby if nearby and nearby.origin else PathFinder.find_spec(name)
                if spec and spec.origin:
                    yield Path(spec.origin)


def _find_projects(root: Path) -> Iterator[Path]:
    for folder in (root, *root.parents):
        is_top = os.path.exists(folder / ".git")
        if is_top or any(os.path.exists(folder / name) for name in PROJECT_FILES):
            yield folder
        if is_top:
            return


def _first_difference(module: Path, site: Path, home: Path) -> Path | None:
    """Return the first differing file that both have: a build adds some and leaves others out."""
    if not os.path.isfile(home / module):
        return None
    package = (path.relative_to(site) for path in (site / module.parts[0]).rglob("*"))
    for name in (module, *sorted(package)):
        with suppress(OSError):  # a folder, or a file that the checkout lacks
            if name.suffix != ".pyc" and (home / name).read_bytes() != (site / name).read_bytes():
                return name
    return None
