"""What `verify` found."""

from typing import Literal

import msgspec

from goldgate.records.results import Figures, Verdict
from goldgate.suite.definition.values import Change

VERIFY_FORMAT = 1


class Item(msgspec.Struct):
    """One entry of the three lists."""

    kind: Literal["case", "check", "change", "gap"]
    name: str
    reason: str = ""
    cases: list[str] = []  # those that a check or a gap is about


class Verification(msgspec.Struct, kw_only=True):
    """The document that `verify --json` prints."""

    format: int = VERIFY_FORMAT
    run: str
    suite: str
    since: str
    commit: str | None  # of `since`; None if there is no history
    verdict: Verdict  # the gate's checks, and those that only `verify` makes
    metrics: Figures
    passed: list[Item]
    broken: list[Item]
    not_checked: list[Item]
    changed: list[Change]
    accepted: bool
