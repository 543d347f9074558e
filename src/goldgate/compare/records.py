"""What goes into a comparison of runs, and what comes out."""

from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from goldgate.records.results import Figures, Interval
from goldgate.records.trial import Trial

# `chance`: the gap could be chance. `unsettled`: ungraded trials could account for it.
Finding = Literal["better", "worse", "chance", "unsettled"]
Movement = Literal["broken", "fixed", "lost", "gained", "flaky"]


class ComparedRun(msgspec.Struct, kw_only=True):
    """One run, as far as a comparison needs it. What is unknown is not checked."""

    name: str
    run: str
    trials: Sequence[Trial]  # those that count towards figures
    case_hashes: Mapping[str, str] = {}
    graders: str | None = None  # their hash
    complete: bool = True
    stopped_early: bool = False


class Side(msgspec.Struct):
    name: str
    run: str
    metrics: Figures  # over the graded trials of the paired cases
    ungraded: int  # trials left out, among the cases that both runs have


class Moved(msgspec.Struct, gc=False):
    """A case's passes and graded trials in each run."""

    case: str
    a: tuple[int, int]
    b: tuple[int, int]


class Comparison(msgspec.Struct, kw_only=True):
    """B against A: the document that `compare --json` prints."""

    a: Side
    b: Side
    cases: int  # those with a graded trial in both runs
    difference: float  # in accuracy, B - A
    interval: Interval  # 95%
    p_value: float  # two-sided
    adjusted_p_value: float  # for the number of runs that were held against A
    finding: Finding
    broken: list[Moved]
    fixed: list[Moved]
    lost: list[Moved]  # flipped, in too few trials to tell that from flakiness
    gained: list[Moved]
    flaky: list[Moved]
    edited: list[str]
    only_in_a: list[str]
    only_in_b: list[str]
    ungraded_cases: list[str]  # in both runs, but with no graded trial in one
    warnings: list[str]
