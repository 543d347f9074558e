"""What `verify` found."""

from typing import Any, Literal

import msgspec

from goldgate.records.results import Figures, Verdict

VERIFY_FORMAT = 1

Part = Literal["expectation", "grader", "threshold", "setting", "agent", "baseline", "calibration"]


class Change(msgspec.Struct, kw_only=True):
    """One way in which the test differs from the one at a git ref."""

    kind: Part
    case: str | None = None
    file: str | None = None  # if it is code or data that the suite refers to
    key: str = ""  # within the case, the file, or else the suite; empty for the whole
    how: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None
    blocking: bool = True  # false where it cannot make the test easier
    note: str = ""  # where the values alone do not show how it does

    @property
    def name(self) -> str:
        where = self.file if self.case is None else f"case {self.case}"
        return ": ".join(filter(None, (where, self.key)))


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
