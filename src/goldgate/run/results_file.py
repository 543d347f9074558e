"""Reads what `run --json` printed."""

from pathlib import Path
from typing import TypeVar

import msgspec

from goldgate.compare.comparison import ComparedRun
from goldgate.core.shapes import NonNegative
from goldgate.files.text import decode, open_bytes
from goldgate.files.versioned import FileFormat, read_versioned
from goldgate.records.results import RESULTS_FORMAT
from goldgate.records.trial import Outcome, Trial

T = TypeVar("T")

RESULTS_FILE = FileFormat(
    "results file",
    RESULTS_FORMAT,
    "Make one with: goldgate run --json > results.json",
    marker="run",
)


# Only what a comparison reads is declared. Outputs and grades, the bulk of a file, are skipped.
class _Trial(msgspec.Struct, gc=False):
    case: str
    outcome: Outcome
    repeat: int = 0
    seconds: NonNegative | None = None
    tokens: int | None = None
    messages: int | None = None
    cost: NonNegative | None = None
    rerun: bool = False


class _Versions(msgspec.Struct):
    graders: str | None = None


class _Regression(msgspec.Struct):
    stopped_early: bool = False


class _Results(msgspec.Struct):
    run: str
    trials: list[_Trial]
    case_hashes: dict[str, str] = {}
    complete: bool = True
    versions: _Versions | None = None
    regression: _Regression | None = None


def read_results(path: Path) -> ComparedRun:
    results = decode_results(path, _Results, RESULTS_FILE)
    trials = [
        Trial(t.case, t.repeat, t.outcome, (), t.seconds, t.tokens, t.messages, t.cost)
        for t in results.trials
        if not t.rerun
    ]
    return ComparedRun(
        name=str(path),
        run=results.run,
        trials=trials,
        case_hashes=results.case_hashes,
        graders=results.versions.graders if results.versions else None,
        complete=results.complete,
        stopped_early=bool(results.regression and results.regression.stopped_early),
    )


def decode_results(path: Path, shape: type[T], kind: FileFormat) -> T:
    """Return the file as `shape`. Another kind of file is refused before it is read whole."""
    with open_bytes(path) as stream:
        head: bytes = stream.read(4096)
        if not decode(head, lenient=True).text.lstrip().startswith("{"):
            raise kind.refusal("it holds no JSON object" if head else "it is empty", path)
        return read_versioned(head + stream.read(), kind, shape, file=path)
