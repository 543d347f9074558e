"""What the self-test found."""

from typing import Literal

import msgspec

from goldgate.records.results import Decision

FindingKind = Literal[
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
WEAKNESSES: tuple[FindingKind, ...] = (
    "wrong_pass",
    "expected_fails",
    "expected_unread",
    "conflict",
)


class SelfTestFinding(msgspec.Struct):
    """One weakness of a case, or a note on it."""

    kind: FindingKind
    case: str
    reason: str
    stand_in: str | None = None


class MutantResult(msgspec.Struct, kw_only=True):
    """Counts cases by how one mutant did on them, and says what the gate makes of it."""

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
    stand_ins: list[MutantResult]
    findings: list[SelfTestFinding]
    warnings: list[str]
