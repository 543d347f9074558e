"""What is known of the agent's work in production."""

from typing import Any, Literal

import msgspec

from goldgate.records.trace import Trace
from goldgate.records.trial import Grade

DenialKind = Literal["defect", "preference", "unknown"]


class Review(msgspec.Struct, omit_defaults=True, kw_only=True):
    """A person's verdict. It is kept beside the grade, never over it."""

    trace: str | None = None  # a production trace's id; or else a run's trial:
    run: str | None = None
    case: str | None = None
    repeat: int = 0
    time: str | None = None
    correct: bool | None = None
    fix_appropriate: bool | None = None
    time_acceptable: bool | None = None
    cause: str | None = None
    comment: str | None = None
    expected: Any = None  # what the answer should have been
    reviewer: str | None = None
    weight: float = 1  # one over the chance that the queue had of showing it


class Decision(msgspec.Struct, omit_defaults=True, kw_only=True):
    """An approver's answer that arrived after its trace."""

    trace: str
    decision: Literal["approved", "modified", "denied"]
    action: int | None = None  # its position in the trace; or else the tool's last call
    tool: str | None = None
    reason: str | None = None
    args: dict[str, Any] | None = None
    time: str | None = None


class Observed(msgspec.Struct):
    """A production trace, with its later decisions applied, and all that was said of it."""

    trace: Trace
    reviews: list[Review] = []  # oldest first
    grades: list[Grade] = []
    promoted: str | None = None  # the id of the case that it became

    @property
    def correct(self) -> bool | None:
        """The newest review's verdict, else the trace's own label."""
        said = [review.correct for review in self.reviews if review.correct is not None]
        return said[-1] if said else self.trace.label


class Totals(msgspec.Struct):
    """Sums over the production traces of some stretch of time."""

    traces: int = 0
    reviewed: int = 0
    correct: float = 0  # each counted by its review's weight, as is `wrong`
    wrong: float = 0  # reviewed as wrong, having neither escalated nor crashed
    escalated: int = 0
    timed: int = 0
    seconds: float = 0
    seconds_squared: float = 0
    costed: int = 0
    cost: float = 0
    cost_squared: float = 0
    requests: int = 0  # for approval
    approved: int = 0  # unmodified
    extra_weight: float = 0  # what the reviews' weights add to `reviewed`
    extra_weight_squared: float = 0


class Requests(msgspec.Struct):
    """One day's requests for approval of one kind that got one answer."""

    day: str
    playbook: str
    tool: str
    decision: str
    reason: str
    count: int
