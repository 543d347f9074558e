"""The golden cases, and their quarterly review."""

import msgspec

REASONS = ("business_critical", "costly", "regulatory", "frequent")


class Golden(msgspec.Struct):
    id: str
    reason: str | None
    review_by: str | None


class Uncovered(msgspec.Struct):
    """A kind of production failure that no case stands for."""

    kind: str  # a case with this tag covers it
    times: int
    traces: list[str]  # the newest few


class Stale(msgspec.Struct):
    id: str
    why: str


class GoldenReview(msgspec.Struct):
    goldens: int
    failures: int  # production failures in the quarter
    uncovered: list[Uncovered]
    stale: list[Stale]
    overdue: list[Golden]  # past their review date, or without one
