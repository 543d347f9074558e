"""What the self-test found."""

from typing import Literal

import msgspec

from goldgate.records.results import Decision

Kind = Literal[
    "wrong_pass",
    "expected_fails",
    "expected_unread",
    "conflict",
    "ungraded",
    "given_away",
    "duplicate",
    "not_checked",
]
# The rest are advice, apart from `ungraded`, which leaves the question open.
WEAKNESSES: tuple[Kind, ...] = ("wrong_pass", "expected_fails", "expected_unread", "conflict")


class Finding(msgspec.Struct):
    kind: Kind
    case: str
    reason: str
    stand_in: str | None = None


class StandInResult(msgspec.Struct, kw_only=True):
    """Cases by how the stand-in fared on them, and what the gate makes of it."""

    name: str
    caught: int
    passed_rightly: int
    passed_wrongly: int
    ungraded: int
    skipped: int
    gate: Decision | None  # None if it applies to no case
    reason: str
    ships: bool  # the gate passes it, and it is wrong somewhere


class SelfTest(msgspec.Struct, kw_only=True):
    """The document that `selftest --json` prints."""

    suite: str
    decision: Literal["pass", "weak", "inconclusive"]
    cases: int
    weak_cases: list[str]
    stand_ins: list[StandInResult]
    findings: list[Finding]
    warnings: list[str]
