"""Writes a file whole, or not at all."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from goldgate.records.errors import BadInput


def write_atomically(path: str | os.PathLike[str], data: bytes | Iterable[bytes]) -> None:
    """Write the file and its folders. Whatever happens, it holds its old content or all `data`."""
    parts = [data] if isinstance(data, bytes) else data
    try:
        if is_stream(path):
            number = _find_descriptor(path)
            with open(path if number is None else os.dup(number), "wb") as stream:
                stream.writelines(parts)
        else:
            _replace(os.path.realpath(path), parts)
    except OSError as error:
        raise BadInput(
            f"the file cannot be written: {error.strerror or error}",
            remedy="Check the path, its folder's rights and free space.",
            file=path,
        ) from None


@contextmanager
def replacing(path: Path, data: bytes) -> Iterator[None]:
    """Write the file, and put back what it held if the block raises."""
    before = None
    with suppress(OSError):
        before = path.read_bytes()
    write_atomically(path, data)
    try:
        yield
    except BaseException:
        if before is None:
            path.unlink()
        else:
            write_atomically(path, before)
        raise


def append_line(path: str | os.PathLike[str], line: str, *, sync: bool) -> None:
    """Add a line that outlasts the process, and with `sync` a power cut too."""
    with open(path, "a", encoding="utf-8") as file:
        file.write(line + "\n")
    for each in (path, os.path.dirname(path)) if sync else ():
        descriptor = os.open(each, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Return whether it is a pipe, a device or an open descriptor, which are never replaced."""
    return os.path.exists(path) and (not os.path.isfile(path) or _find_descriptor(path) is not None)


def _find_descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return the number behind a name such as /dev/stdout, which may lead to a shell's log."""
    name = os.fspath(path)
    found = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(found[1]) if found else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _replace(target: str, parts: Iterable[bytes]) -> None:
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    staged = os.path.join(folder, f".goldgate-{os.urandom(6).hex()}.tmp")
    try:
        with open(staged, "xb") as stream:
            with suppress(FileNotFoundError):
                os.chmod(staged, stat.S_IMODE(os.stat(target).st_mode))
            stream.writelines(parts)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(staged, target)
    finally:
        with suppress(OSError):
            os.unlink(staged)
