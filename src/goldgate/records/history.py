"""A suite's past runs: the document that `report --history --json` prints."""

import msgspec

from goldgate.records.results import Figures, Unreliable


class PastRun(msgspec.Struct, kw_only=True):
    run: str
    started: str
    decision: str  # the verdict, or "unfinished"; with no release verdict, "not gated" or "failed"
    git_commit: str | None
    git_dirty: bool | None
    partial: bool  # filtered, or stopped by the gate before every case had run
    complete: bool
    regraded_from: str | None
    superseded_by: str | None  # a later grading of the same answers
    metrics: Figures


class History(msgspec.Struct):
    suite: str
    runs: list[PastRun]  # newest first
    older_runs: int
    least_reliable: list[Unreliable]
