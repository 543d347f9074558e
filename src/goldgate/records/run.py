"""What is known of a run before its first trial."""

from typing import Any

import msgspec

from goldgate.records.calibration import Standing
from goldgate.records.results import Changes, Selection, Versions


class RunRecord(msgspec.Struct, kw_only=True):
    id: str
    suite: str
    folder: str  # tells apart suites of one name that share a store
    started: str
    settings: dict[str, Any]  # the suite's keys as JSON, without its cases
    selection: Selection
    repeats: int | None
    gated: bool
    planned: int  # trials; where the gate chooses them, the fewest that can pass
    versions: Versions
    rerun: list[str]  # the command that runs this suite, for hints
    warnings: list[str] = []
    regraded_from: str | None = None
    changes: Changes | None = None
    calibration: Standing | None = None
    baseline: str | None = None  # the hash of the baseline that is stored with the run
    seed: int | None = None  # of the order of trials, where the gate chose them
