"""Reads what `run --json` printed."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from goldgate.compare.records import ComparedRun
from goldgate.core.shapes import NonNegative
from goldgate.files.text import open_bytes
from goldgate.records.errors import BadInput
from goldgate.records.results import RESULTS_FORMAT
from goldgate.records.trial import Outcome, Trial

T = TypeVar("T")

_REMEDY = "Make one with: goldgate run --json > results.json"


class _NotResults(Exception):
    """Says why not."""


class _Stamp(msgspec.Struct):
    """Read first, since a newer format may give the other keys another shape."""

    format: Any = RESULTS_FORMAT
    run: Any = None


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
    results = decode_results(path, _Results, _REMEDY)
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


def decode_results(path: Path, shape: type[T], remedy: str) -> T:
    """`remedy` says how to make such a file."""
    try:
        data = _json_in(path)
        stamp = msgspec.json.decode(data, type=_Stamp)
        if stamp.run is None:
            raise _NotResults("it names no `run`")
        if type(stamp.format) is not int or stamp.format < 1:
            raise _NotResults("its `format` is not a version number")
        if stamp.format > RESULTS_FORMAT:
            raise BadInput(
                f"a newer goldgate wrote these results: format {stamp.format}, and we read "
                f"{RESULTS_FORMAT}",
                remedy="Upgrade goldgate.",
                file=path,
            )
        return msgspec.json.decode(data, type=shape)
    except (_NotResults, msgspec.DecodeError, UnicodeError) as error:
        raise not_results(path, str(error), remedy) from None
    except RecursionError:
        raise not_results(path, "it is nested too deeply", remedy) from None


def _json_in(path: Path) -> bytes | str:
    """Any Unicode encoding will do: PowerShell's `>` writes UTF-16."""
    with open_bytes(path) as stream:
        head: bytes = stream.read(4096)
        encoding = json.detect_encoding(head)
        if not head.decode(encoding, "ignore").lstrip().startswith("{"):
            raise _NotResults("it holds no JSON object" if head else "it is empty")
        data: bytes = head + stream.read()
    return data if encoding == "utf-8" else data.decode(encoding)


def not_results(path: Path, why: str, remedy: str) -> BadInput:
    return BadInput(f"this is not a results file: {why}", remedy=remedy, file=path)
