"""Writes a file whole, or not at all."""

import os
import stat
from contextlib import suppress

from goldgate.records.errors import BadInput


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Whatever happens, the path holds its old content or all of `data`. Folders are made."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as stream:  # a pipe or a device must not be replaced
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise BadInput(
            f"the file cannot be written: {error.strerror or error}",
            remedy="Check the path, its folder's rights and free space.",
            file=path,
        ) from None


def _replace(target: str, data: bytes) -> None:
    folder = os.path.dirname(target)
    os.makedirs(folder, exist_ok=True)
    staged = os.path.join(folder, f".goldgate-{os.urandom(6).hex()}.tmp")
    try:
        with open(staged, "xb") as stream:
            with suppress(FileNotFoundError):
                os.chmod(staged, stat.S_IMODE(os.stat(target).st_mode))
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(staged, target)
    finally:
        with suppress(OSError):
            os.unlink(staged)
