"""How graders compare with outside labels."""

from typing import Annotated, Any, Literal

import msgspec

from goldgate.core.shapes import Count, Share
from goldgate.records.results import Check, Interval

CALIBRATION_FILE = "goldgate.calibration.json"
CALIBRATION_FORMAT = 1

# `error` is an agent that crashed: it has failed, whatever a grader or a person would say.
Ruling = Literal["pass", "fail", "ungraded", "error"]


class Answer(msgspec.Struct, gc=False):
    """A trial, as someone who labels it sees it, and what the graders made of it."""

    case: str
    repeat: int
    input: Any
    expected: Any
    output: Any
    actions: list[Any] | None
    recorded_label: bool | None
    ruling: Ruling
    by_grader: dict[str, Ruling] = {}
    reason: str = ""
    score: float | None = None


class Label(msgspec.Struct, gc=False):
    accepted: bool
    weight: float | None = None  # the trials that it stands for, if it is known how it was drawn


class Labels(msgspec.Struct):
    found: dict[int, Label]  # by the answer's position
    warnings: list[str] = []


class ConfusionTable(msgspec.Struct):
    """Labelled trials, counted as they are and not weighted."""

    both_pass: Count = 0
    both_fail: Count = 0
    false_pass: Count = 0
    false_fail: Count = 0


class Agreement(msgspec.Struct, kw_only=True):
    labels: Count  # on trials that were graded
    confusion: ConfusionTable
    agreement: Share | None
    kappa: Annotated[float, msgspec.Meta(ge=-1, le=1)] | None
    false_pass_rate: Share | None  # of those that the labels reject
    false_fail_rate: Share | None  # of those that the labels accept
    intervals: dict[str, Interval | None]  # 95%


class SavedGrader(Agreement, kw_only=True):
    fingerprint: str


class Calibrations(msgspec.Struct, kw_only=True):
    """The saved file."""

    format: int = CALIBRATION_FORMAT
    graders: dict[str, SavedGrader]


class Disagreement(msgspec.Struct):
    case: str
    repeat: int
    label: bool
    input: str
    output: str
    reason: str


class Calibration(Agreement, kw_only=True):
    """The document that `calibrate --json` prints."""

    suite: str
    run: str | None
    graders: list[str]
    trials: int
    ungraded: int
    errors: int
    weighted: bool
    accuracy: float | None
    corrected_accuracy: float | None
    interval: Interval  # 95%, of the corrected accuracy
    disagreements: list[Disagreement]
    warnings: list[str]
    saved: str | None = None


class Standing(msgspec.Struct, kw_only=True):
    """What the saved calibrations meant for a run when it began."""

    checks: list[Check] = []
    judge: str | None = None  # the one judge of the suite, if its calibration holds
    rates: SavedGrader | None = None
