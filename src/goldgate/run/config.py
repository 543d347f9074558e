"""What one run asks for on top of the suite's settings."""

import os
from collections.abc import Callable, Sequence

import msgspec

from goldgate.llm.models import Models
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.results import Selection
from goldgate.records.settings import Budget
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.report.progress import Progress
from goldgate.store.runs import Location


class RunConfig(msgspec.Struct, kw_only=True):
    store: Location = None
    selection: Selection = msgspec.field(default_factory=Selection)
    repeats: int | None = None
    concurrency: int | None = None
    engine: str | None = None
    gated: bool = True
    not_a_release: list[str] = []  # why its decision will say nothing about a release
    resume: bool = False
    repeat_live: bool = False  # a trial may run again although it made a live changing call
    baseline: Baseline | str | os.PathLike[str] | None = None
    baseline_ref: str | None = None
    accept_changes: bool = False
    budget: Budget = msgspec.field(default_factory=Budget)
    read_only: bool = False
    record: bool = False
    models: Models | None = None
    seed: int | None = None
    progress: Progress | None = None
    # Asked, whenever all planned trials are in, how many repeats every case should have.
    extend: Callable[[Sequence[Trial]], int] | None = None
    on_trial: Callable[[Case, Trial, Trace], None] | None = None  # once it is stored
