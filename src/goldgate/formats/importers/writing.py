"""Puts a suite's files in place: all of them, or none."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from goldgate.core.text import format_names
from goldgate.records.errors import BadInput


def write_files(files: dict[str, bytes], folder: Path, *, force: bool, inputs: list[Path]) -> None:
    """A file that differs is replaced only with `force`, and one of the `inputs` never."""
    try:
        changed = {name: data for name, data in files.items() if not _holds(folder / name, data)}
        _check_replaceable([folder / name for name in changed], folder, force, inputs)
        if changed:
            _write_all(changed, folder)
    except OSError as error:
        raise BadInput(
            f"cannot write the suite: {error.strerror}",
            remedy="Check the folder's rights and free space, or choose another --out.",
            file=folder,
        ) from None


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def _check_replaceable(paths: list[Path], folder: Path, force: bool, inputs: list[Path]) -> None:
    elsewhere = "Choose another --out."
    if folder.exists() and not folder.is_dir():
        raise BadInput("it is a file, not a folder", remedy=elsewhere, file=folder)
    existing = [path for path in paths if path.exists()]
    for path in existing:
        if path.is_dir():
            raise BadInput("a folder is in the way of this file", remedy=elsewhere, file=path)
        if any(path.samefile(given) for given in inputs):
            raise BadInput("the suite would replace its own source", remedy=elsewhere, file=path)
    if existing and not force:
        raise BadInput(
            f"already there, with other content: {format_names([path.name for path in existing])}",
            remedy="Nothing was written. Choose another --out, or replace with --force.",
            file=folder,
        )


def _write_all(files: dict[str, bytes], folder: Path) -> None:
    with ExitStack() as undo:
        for parent in reversed((folder, *folder.parents)):
            if not parent.exists():
                parent.mkdir()
                undo.callback(parent.rmdir)
        staging = Path(tempfile.mkdtemp(prefix=".importing-", dir=folder))
        undo.callback(shutil.rmtree, staging)
        for name, data in files.items():
            (staging / name).write_bytes(data)
        # The suite file is first in `files` and last to appear, so it never names a missing file.
        for name in reversed(files):
            target, kept = folder / name, staging / f"{name}.old"
            if target.exists():
                target.replace(kept)
                undo.callback(kept.replace, target)
            (staging / name).replace(target)
            undo.callback(target.unlink)
        undo.pop_all()
    shutil.rmtree(staging)
