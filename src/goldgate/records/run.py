"""What is known of a run before its first trial."""

from typing import Any

import msgspec

from goldgate.records.results import Selection, Versions


class RunRecord(msgspec.Struct, kw_only=True):
    id: str
    suite: str
    started: str
    settings: dict[str, Any]  # the suite's keys as JSON, without its cases
    selection: Selection
    repeats: int | None
    gated: bool
    planned: int  # trials
    versions: Versions
    rerun: list[str]  # the command that runs this suite, for hints
    warnings: list[str] = []
    regraded_from: str | None = None
