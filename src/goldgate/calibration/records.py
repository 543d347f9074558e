"""Answers and their labels, and the document that `calibrate --json` prints."""

from typing import Any, Literal

import msgspec

from goldgate.records.calibration import Agreement
from goldgate.records.results import Interval

# `error` is an agent that crashed: it has failed, whatever a grader or a person would say.
GraderVerdict = Literal["pass", "fail", "ungraded", "error"]


class GradedAnswer(msgspec.Struct, gc=False):
    """A trial, as someone who labels it sees it, and what the graders made of it."""

    case: str
    repeat: int
    input: Any
    expected: Any
    output: Any
    actions: list[Any] | None
    recorded_label: bool | None
    verdict: GraderVerdict
    by_grader: dict[str, GraderVerdict] = {}
    reason: str = ""
    score: float | None = None
    passages: str | None = None  # what was retrieved, one a line


class AnswerLabel(msgspec.Struct, gc=False):
    """An outside verdict on one answer."""

    accepted: bool
    weight: float | None = None  # the trials that it stands for, if it is known how it was drawn


class Labels(msgspec.Struct):
    """The labels that a source has for a list of answers."""

    found: dict[int, AnswerLabel]  # by the answer's position
    warnings: list[str] = []


class Disagreement(msgspec.Struct):
    """An answer whose label differs from the graders' verdict."""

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
