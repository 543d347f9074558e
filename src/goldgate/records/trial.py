"""A graded attempt at one case."""

from typing import Literal

import msgspec

from goldgate.records.conduct import ToolStats
from goldgate.records.trace import Incident, Usage

Status = Literal["pass", "fail", "ungraded"]
Outcome = Literal["pass", "fail", "abstain", "error", "ungraded"]
Slot = tuple[int, int, bool]  # a trial to run: its case's position, its repeat, and `rerun`

# Labels for trials that have no answer to show.
ESCALATED = "(escalated)"
NO_ANSWER = "(no answer)"


class Grade(msgspec.Struct, gc=False):
    """One grader's finding. `ungraded` means that the grader could not tell."""

    status: Status
    score: float | None = None  # from 0 to 1
    reason: str = ""
    grader: str = ""
    scores: dict[str, bool | float] | None = None  # named criteria
    usage: Usage | None = None  # what grading took, apart from the agent's own
    code: str | None = None  # the kind of failure, such as wrong_arguments, where there are several


class Trial(msgspec.Struct, gc=False):
    """All that metrics and the gate need. The trace stays in the store, since it can be large."""

    case: str
    repeat: int  # counted from 0
    outcome: Outcome
    grades: tuple[Grade, ...] = ()
    seconds: float | None = None
    tokens: int | None = None
    messages: int | None = None
    cost: float | None = None
    escalated: bool = False
    error: str | None = None
    # Short labels for precision, recall and grouping failures; equal when the answer was right.
    expected: str | None = None
    answered: str | None = None
    incident: Incident | None = None
    rerun: bool = False  # asked for because of an earlier result, so left out of the metrics
    lucky: bool = False  # right on some of the case's fixtures, but not on all
    conduct: ToolStats | None = None  # where actions were expected or seen
    field: str | None = None  # of the answer, where the labels are of a part of it
    skipped: tuple[str, ...] = ()  # graders that were due, but the trial was lost before they ran

    @property
    def scores(self) -> dict[str, bool | float]:
        """Every named score, as GRADER.NAME. Higher, and true, are better."""
        return {
            f"{grade.grader}.{name}": value
            for grade in self.grades
            if grade.scores
            for name, value in grade.scores.items()
        }

    @property
    def called(self) -> bool:
        """Whether a call of a tool was seen."""
        return bool(self.conduct and self.conduct.tools)

    @property
    def reason(self) -> str:
        """Why it did not pass."""
        if self.error:
            return self.error
        return "; ".join(f"{g.grader}: {g.reason}" for g in self.grades if g.status != "pass")
