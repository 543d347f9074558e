"""What is known of the agent's work in production, and what the monitor reports of it."""

from typing import Any, Literal, NamedTuple

import msgspec

from goldgate.records.results import Figures, Interval
from goldgate.records.settings import DenialKind
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade, Review

NO_REFERENCE = "a production trace has no case."  # in the reason of a grade that needed one
METRICS = (
    "accuracy",
    "false_positive_rate",
    "mean_seconds",
    "escalation_rate",
    "false_approval_rate",
    "mean_cost",
    "error_rate",
    "fix_appropriate",
    "time_acceptable",
)


class LateDecision(msgspec.Struct, omit_defaults=True, kw_only=True):
    """An approver's answer that arrived after its trace."""

    trace: str
    decision: Literal["approved", "modified", "denied"]
    action: int | None = None  # its position in the trace; or else the tool's last call
    tool: str | None = None
    reason: str | None = None
    args: dict[str, Any] | None = None
    time: str | None = None


class Consent(msgspec.Struct, omit_defaults=True, kw_only=True):
    """Leave to make a case of a trace, given or withdrawn apart from the trace itself."""

    trace: str
    consent: bool
    time: str | None = None


class ObservedTrace(msgspec.Struct):
    """A production trace, with its later decisions applied, and all that was said of it."""

    trace: Trace
    reviews: list[Review] = []  # oldest first
    grades: list[Grade] = []
    promoted: str | None = None  # the id of the case that it became

    @property
    def correct(self) -> bool | None:
        """Return the newest review's verdict, else the trace's own label."""
        said = [review.correct for review in self.reviews if review.correct is not None]
        return said[-1] if said else self.trace.label


class ReviewSubject(NamedTuple):
    """What a review is about: a trial of a run, or with no run a production trace."""

    run: str | None
    id: str  # of the case or the trace
    repeat: int = 0


def find_cause(reviews: list[Review]) -> str | None:
    """Return the cause that stands after these reviews of one trace or trial, oldest first.

    A new verdict replaces the cause. One that turns wrong into right ends it, even if repeated.
    """
    cause = None
    of_wrong: set[str | None] = set()
    for review in reviews:
        if review.correct is not None or review.cause:
            cause = None if review.correct and review.cause in of_wrong else review.cause or None
            if not review.correct:
                of_wrong.add(cause)
    return cause


class Totals(msgspec.Struct):
    """Sums over the production traces of some stretch of time."""

    traces: int = 0
    reviewed: int = 0
    escalated: int = 0
    timed: int = 0
    seconds: float = 0
    seconds_squared: float = 0
    costed: int = 0
    cost: float = 0
    cost_squared: float = 0
    requests: int = 0  # for approval
    approved: int = 0  # unmodified


class Signals(msgspec.Struct, frozen=True, omit_defaults=True):
    """What happened in a trace, and what was said of it. The store counts traces by these."""

    crashed: bool = False
    reasons: str | None = None  # of its denied and modified actions, as its row has them
    grades: tuple[tuple[str, str], ...] = ()  # each grader with its status
    correct: bool | None = None
    wrong: bool | None = None  # reviewed as wrong, having neither escalated nor crashed
    fix_appropriate: bool | None = None
    time_acceptable: bool | None = None
    cause: str | None = None
    drawn: bool = False  # these two are of its first verdict, so a correction changes neither
    weight: float = 1

    @property
    def failed(self) -> bool:
        return self.crashed or any(status == "fail" for _, status in self.grades)


class RequestCount(msgspec.Struct):
    """One day's requests for approval of one kind that got one answer."""

    day: str
    playbook: str
    tool: str
    decision: str
    reason: str
    count: int


class Alert(msgspec.Struct, omit_defaults=True):
    """A rule of `monitor.alerts` that fires."""

    name: str
    message: str
    value: float | None = None
    threshold: float | None = None  # for a spike, the usual share of denials
    count: int | None = None  # what the value rests on
    playbook: str | None = None  # these three are a spike's
    risk: str | None = None
    p_value: float | None = None


class DenialReason(msgspec.Struct):
    """How often one reason was given for a denial."""

    reason: str | None
    kind: DenialKind
    count: int


class Denials(msgspec.Struct):
    """Denied requests, counted by what they say about the agent."""

    defects: int
    preferences: int
    unknown: int
    modified: int  # approved after a change, and so in none of the counts above
    reasons: list[DenialReason]  # the commonest first


class DenialRate(msgspec.Struct):
    """How often the requests of one playbook and risk class were denied."""

    playbook: str | None
    risk: str
    requests: int
    denied: int
    rate: float


class Preference(msgspec.Struct):
    """A playbook, tenant or argument that requests refused for a preference have in common."""

    by: Literal["playbook", "tenant", "argument"]
    value: str
    reason: str  # the commonest
    count: int
    share: float  # of the requests refused for a preference
    usual_share: float | None  # of all requests; unknown for an argument that approvers changed


class ProductionCause(msgspec.Struct):
    """The failed traces that first went wrong at the same step, as in `Cause`."""

    title: str
    traces: int
    example: str  # the id of the newest
    shared: list[str]


class SampledGrader(msgspec.Struct):
    """What one grader made of the sampled traces."""

    name: str
    traces: int
    failed: int
    ungraded: int


class DailyFigures(msgspec.Struct):
    """The metrics of one day, in UTC."""

    day: str
    traces: int
    reviewed: int
    metrics: Figures


class PreRelease(msgspec.Struct):
    """The last whole run of the suite."""

    run: str
    started: str
    metrics: Figures


class Notification(msgspec.Struct):
    """One post to the webhook."""

    alert: str
    event: Literal["started", "ended"]
    error: str | None = None  # why it was not delivered


class MonitorReport(msgspec.Struct, kw_only=True):
    """The 30 days before `as_of`. Each mapping has all of METRICS, and unknown is None."""

    suite: str
    since: str
    as_of: str
    traces: int
    reviewed: int
    metrics: Figures
    intervals: dict[str, Interval | None]  # 95%
    counts: dict[str, int]  # the traces or requests that each metric rests on
    previous: Figures  # the 30 days before these
    change: Figures  # metrics less previous
    pre_release: PreRelease | None
    gap: Figures  # metrics less the pre-release run's
    alerts: list[Alert]
    graders: list[SampledGrader]
    denials: Denials
    denial_rates: list[DenialRate]  # the highest first
    preferences: list[Preference]
    daily: list[DailyFigures]  # oldest first, with the empty days
    causes: list[ProductionCause] = []  # the largest first
    notifications: list[Notification] = []
