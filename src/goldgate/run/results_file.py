"""Reads what `run --json` printed."""

from pathlib import Path
from typing import TypeVar

from goldgate.files.text import decode, open_bytes
from goldgate.files.versioned import FileFormat, read_versioned
from goldgate.records.results import RESULTS_FORMAT

T = TypeVar("T")

RESULTS_FILE = FileFormat(
    "results file",
    RESULTS_FORMAT,
    "Make one with: goldgate run --json > results.json",
    marker="run",
)


def decode_results(path: Path, shape: type[T], kind: FileFormat) -> T:
    """Return the file as `shape`. Another kind of file is refused before it is read whole."""
    with open_bytes(path) as stream:
        head: bytes = stream.read(4096)
        if not decode(head, lenient=True).text.lstrip().startswith("{"):
            raise kind.refusal("it holds no JSON object" if head else "it is empty", path)
        return read_versioned(head + stream.read(), kind, shape, file=path)
