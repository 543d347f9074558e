"""The secret that decides which pseudonym a value gets."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from goldgate.core.own_secrets import read_variable
from goldgate.records.errors import BadInput
from goldgate.store.sqlite import make_folder

VARIABLE = "GOLDGATE_PSEUDONYM_KEY"
FILE_NAME = "pseudonym.key"
_SHORTEST = 16


def pseudonym_key(store_file: Path | None) -> bytes:
    """From the environment, else from a file beside the store, which is made once."""
    if given := read_variable(VARIABLE).strip():
        return _checked(os.fsencode(given), VARIABLE)
    if store_file is None:  # a store in memory leaves nothing behind
        return secrets.token_bytes(32)
    path = store_file.with_name(FILE_NAME)
    try:
        if not path.exists():
            _make(path)
        return _checked(path.read_bytes().strip(), str(path))
    except OSError as error:
        cause = f"the pseudonym key cannot be made or read: {error.strerror}"
        raise BadInput(cause, remedy=f"Set {VARIABLE} instead.", file=path) from None


def _make(path: Path) -> None:
    """The file appears whole and with mode 600, and the first of two writers wins."""
    make_folder(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:
        file.write(secrets.token_hex(32).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(file.name, path)


def _checked(key: bytes, where: str) -> bytes:
    if len(key) < _SHORTEST:
        raise BadInput(
            f"the key in {where} is under {_SHORTEST} characters, so it could be guessed",
            remedy="Use a random one, such as from: openssl rand -hex 32",
        )
    return key
