"""Notices that an agent runs from an installed copy of the project, which has since changed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_INSTALLED = ("site-packages", "dist-packages")


def stale_copy_warning(files: Iterable[Path], root: Path) -> str | None:
    """`files` are the agent's, and `root` is the suite's folder."""
    for file in files:
        site = next((folder for folder in file.parents if folder.name in _INSTALLED), None)
        if site is None:
            continue
        for project in _projects(root):
            for home in (project / "src", project):
                if name := _first_difference(file.relative_to(site), site, home):
                    return (
                        "This run did NOT test your checkout. The agent was imported from an "
                        f"installed copy, and {site / name} differs from "
                        f"{os.path.relpath(home / name)}. Run `pip install -e .` in {project}."
                    )
    return None


def _projects(root: Path) -> Iterator[Path]:
    for folder in (root, *root.parents):
        is_top = os.path.exists(folder / ".git")
        if is_top or os.path.exists(folder / "pyproject.toml"):
            yield folder
        if is_top:
            return


def _first_difference(module: Path, site: Path, home: Path) -> Path | None:
    """Only in files that both have, since a build adds some and leaves others out."""
    if not os.path.isfile(home / module):
        return None
    package = (path.relative_to(site) for path in (site / module.parts[0]).rglob("*"))
    for name in (module, *sorted(package)):
        with suppress(OSError):  # a folder, or a file that the checkout lacks
            if name.suffix != ".pyc" and (home / name).read_bytes() != (site / name).read_bytes():
                return name
    return None
