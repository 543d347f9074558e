"""What is known of the agent's work in production, and what the monitor reports of it."""

from typing import Any, Literal

import msgspec

from goldgate.records.results import Figures, Interval
from goldgate.records.settings import DenialKind
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade, Review

METRICS = (
    "accuracy",
    "false_positive_rate",
    "mean_seconds",
    "escalation_rate",
    "false_approval_rate",
    "mean_cost",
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
    denials: Denials
    daily: list[DailyFigures]  # oldest first, with the empty days
    notifications: list[Notification] = []
