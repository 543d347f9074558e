"""Hashes that tie a run to what produced it."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from goldgate.core.values import encode, fingerprint
from goldgate.records.case import Case

Commit = tuple[str | None, bool | None]  # its hash, and whether any file differs from it


def git(root: Path, *args: str) -> bytes | None:
    """What the command printed, or None if it failed or there is no git."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *args],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None


def agent_hash(described: Any, files: Iterable[Path]) -> str:
    return fingerprint([described, [file_hash(file) for file in files if os.path.isfile(file)]])


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cases_hash(cases: Sequence[Case], hashes: Sequence[str]) -> str:
    total = hashlib.sha256()
    for case, digest in zip(cases, hashes, strict=True):
        total.update(encode((case.id, digest, case.tags, case.golden)))
    return total.hexdigest()[:16]
