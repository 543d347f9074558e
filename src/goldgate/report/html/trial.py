"""What pages are told of a trial."""

from typing import Any, NamedTuple

from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial

PAGE_SIZE = 50
NOT_PASSED = "not passed"
OUTCOMES = (NOT_PASSED, "pass", "fail", "abstain", "error", "ungraded")


class Listed(NamedTuple):
    position: int  # of its case in the run
    trial: Trial
    tags: tuple[str, ...]


class CallRow(NamedTuple):
    """An expected call and what became of it, or a call that nobody expected."""

    state: str  # matched, unfulfilled, wrong arguments, missing, unexpected or unknown
    tool: str
    args: Any
    position: int | None  # among the trace's actions
    notes: list[str]


class Detail(NamedTuple):
    case: Case
    trial: Trial
    trace: Trace
    calls: list[CallRow]

    @property
    def marks(self) -> dict[int, str]:
        return {row.position: row.state for row in self.calls if row.position is not None}
