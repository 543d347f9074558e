"""Saved calibrations: how graders compared with outside labels, as the gate reads it."""

from typing import Annotated

import msgspec

from goldgate.core.shapes import Count, Share
from goldgate.records.results import Check, Interval

CALIBRATION_FILE = "goldgate.calibration.json"
CALIBRATION_FORMAT = 1


class ConfusionTable(msgspec.Struct):
    """Labelled trials, counted as they are and not weighted."""

    both_pass: Count = 0
    both_fail: Count = 0
    false_pass: Count = 0
    false_fail: Count = 0


class Agreement(msgspec.Struct, kw_only=True):
    """How a grader's verdicts compare with outside labels."""

    labels: Count  # on trials that were graded
    confusion: ConfusionTable
    agreement: Share | None
    kappa: Annotated[float, msgspec.Meta(ge=-1, le=1)] | None
    false_pass_rate: Share | None  # of those that the labels reject
    false_fail_rate: Share | None  # of those that the labels accept
    intervals: dict[str, Interval | None]  # 95%


class SavedGrader(Agreement, kw_only=True):
    """A grader's figures, which hold while its fingerprint stays the same."""

    fingerprint: str


class Calibrations(msgspec.Struct, kw_only=True):
    """The saved file."""

    format: int = CALIBRATION_FORMAT
    graders: dict[str, SavedGrader]


class CalibrationStatus(msgspec.Struct, kw_only=True):
    """What the saved calibrations meant for a run when it began."""

    checks: list[Check] = []
    judge: str | None = None  # the one judge of the suite, if its calibration holds
    rates: SavedGrader | None = None
