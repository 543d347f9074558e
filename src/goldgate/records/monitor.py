"""The suite file's `monitor` section: how production is watched."""

from typing import Annotated, Literal

import msgspec

from goldgate.core.secrets import remember
from goldgate.core.shapes import NonNegative, Positive, Section, Share, doc

MONTH = 30  # days
DenialKind = Literal["defect", "preference", "unknown"]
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
