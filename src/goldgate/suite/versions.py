"""Hashes that tie a run to what produced it."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from goldgate.core.values import encode, fingerprint
from goldgate.records.case import Case

Commit = tuple[str | None, bool | None]  # its hash, and whether any file differs from it


def agent_hash(described: Any, files: Iterable[Path]) -> str:
    """Return the agent's version, from its description and the content of its files."""
    return fingerprint([described, [file_hash(file) for file in files if os.path.isfile(file)]])


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cases_hash(cases: Sequence[Case], hashes: Sequence[str]) -> str:
    """Return one hash of the cases' ids, content, tags and golden marks."""
    total = hashlib.sha256()
    for case, digest in zip(cases, hashes, strict=True):
        total.update(encode((case.id, digest, case.tags, case.golden)))
    return total.hexdigest()[:16]
