"""Copies a bundled example into a user's folder."""

import os
from contextlib import ExitStack
from pathlib import Path

from goldgate.core.text import format_names
from goldgate.records.errors import BadInput


def example_files(name: str) -> dict[str, str]:
    """Return the example's text, by its files' paths."""
    folder = Path(__file__).parent / name
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in paths}


def write_new(folder: Path, files: dict[str, str], *, remedy: str) -> None:
    """Write the files, or none of them if any name is taken or any write fails."""
    folders = sorted({above for name in files for above in (folder / name).parents})
    for path in folders:
        if os.path.lexists(path) and not path.is_dir():
            raise BadInput("this is not a folder", file=path, remedy=remedy)
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise BadInput(
            f"{format_names(taken)} would be overwritten, so nothing was written",
            file=folder.resolve(),
            remedy=remedy,
        )
    with ExitStack() as undo:
        for path in folders:
            if not path.is_dir():
                path.mkdir()
                undo.callback(path.rmdir)
        for name, text in files.items():
            with (folder / name).open("x", encoding="utf-8") as file:
                undo.callback((folder / name).unlink)
                file.write(text)
        undo.pop_all()
