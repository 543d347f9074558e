"""How production is watched, and what was found."""

from typing import Annotated, Literal

import msgspec

from goldgate.core.secrets import remember
from goldgate.core.shapes import NonNegative, Positive, Section, Share, doc
from goldgate.records.production import DenialKind
from goldgate.records.results import Figures, Interval

MONTH = 30  # days
METRICS = (
    "accuracy",
    "false_positive_rate",
    "mean_seconds",
    "escalation_rate",
    "false_approval_rate",
    "mean_cost",
)

Days = Annotated[int, msgspec.Meta(ge=1, le=3650)]


class AccuracyRule(Section):
    """Too few reviewed traces were right."""

    min: Annotated[Share, doc("It fires under this.")] = 0.8
    days: Annotated[Days, doc("The last days, taken together.")] = 7
    min_count: Annotated[Positive, doc("The fewest reviewed traces to judge by.")] = 1


class FalsePositiveRule(Section):
    """Too many reviewed traces were wrong."""

    max: Annotated[Share, doc("It fires over this.")] = 0.15
    days: Annotated[Days, doc("The last days, taken together.")] = 7
    min_count: Annotated[Positive, doc("The fewest reviewed traces to judge by.")] = 1


class SecondsRule(Section):
    """Answers take too long on average."""

    max: Annotated[NonNegative, doc("It fires over this many seconds.")] = 600
    days: Annotated[Days, doc("The last days, taken together.")] = 7
    min_count: Annotated[Positive, doc("The fewest timed traces to judge by.")] = 1


class FalseApprovalRule(Section):
    """Nearly every request is approved unchanged."""

    max: Annotated[Share, doc("It fires over this.")] = 0.95
    days: Annotated[Days, doc("The last days, taken together.")] = 7
    min_count: Annotated[Positive, doc("The fewest requests to judge by.")] = 100


class SpikeRule(Section):
    """A playbook's actions of one risk class are suddenly denied more often."""

    level: Annotated[
        float, doc("The most chance of a false alarm in a day, over all pairs.", gt=0, le=0.5)
    ] = 0.01
    baseline_days: Annotated[Days, doc("The days that the last one is held against.")] = MONTH
    preferences: Annotated[bool, doc("Denials for a preference count too.")] = True


class NoDataRule(Section):
    """Traces or reviews have stopped arriving."""

    trace_days: Annotated[Days | None, doc("Days without a trace; null: any number.")] = 2
    review_days: Annotated[Days | None, doc("Days without a review; null: any number.")] = 7


class AlertSettings(Section):
    """Each is on, with its defaults, unless it is given settings or `false`."""

    accuracy: AccuracyRule | bool = True
    false_positive_rate: FalsePositiveRule | bool = True
    mean_seconds: SecondsRule | bool = True
    denial_spike: SpikeRule | bool = True
    false_approval_rate: FalseApprovalRule | bool = True
    no_data: NoDataRule | bool = True


class Webhook(Section):
    url: Annotated[str, doc("It is a secret, so write it as ${NAME}.", min_length=1)]
    format: Annotated[Literal["json", "slack"], doc("The form of what is posted.")] = "json"


class MonitorSettings(Section):
    sample: Annotated[Share, doc("The share of arriving traces that the graders check.")] = 0
    denials: Annotated[
        dict[str, DenialKind], doc("What reasons for a denial mean, on top of the usual ones.")
    ] = {}
    alerts: AlertSettings = msgspec.field(default_factory=AlertSettings)
    webhook: Annotated[Webhook | str | None, doc("Where to post when an alert starts or ends.")] = (
        None
    )

    def __post_init__(self) -> None:
        # A URL that is written out would otherwise be stored with each run's settings.
        url = self.webhook.url if isinstance(self.webhook, Webhook) else self.webhook
        if url and "://" in url and "${" not in url:
            remember(url, "webhook")


class Alert(msgspec.Struct, omit_defaults=True):
    name: str
    message: str
    value: float | None = None
    threshold: float | None = None  # for a spike, the usual share of denials
    count: int | None = None  # what the value rests on
    playbook: str | None = None  # these three are a spike's
    risk: str | None = None
    p_value: float | None = None


class DenialReason(msgspec.Struct):
    reason: str | None
    kind: DenialKind
    count: int


class Denials(msgspec.Struct):
    defects: int
    preferences: int
    unknown: int
    modified: int  # approved after a change, and so in none of the counts above
    reasons: list[DenialReason]  # the commonest first


class Day(msgspec.Struct):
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
    daily: list[Day]  # oldest first, with the empty days
    notifications: list[Notification] = []
