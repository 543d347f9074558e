"""The keys of a suite file."""

import re
from typing import Annotated, Any, Literal

import msgspec

from goldgate.core.secrets import remember
from goldgate.core.shapes import Count, NonNegative, Positive, Section, Share, doc
from goldgate.records.baseline import BASELINE_FILE
from goldgate.records.models import ModelSettings, Price
from goldgate.records.tools import ApprovalSettings, ProxySettings, ToolSettings
from goldgate.records.trace import Level
from goldgate.records.traits import Trait, keys_with

MONTH = 30  # days
DenialKind = Literal["defect", "preference", "unknown"]
Days = Annotated[int, msgspec.Meta(ge=1, le=3650)]

Rise = Literal["seconds", "first_token_seconds", "tokens", "cost"]

_USUAL_CAUSES = ("bad code", "hallucination", "missing knowledge", "judge error")

ColumnChoice = str | list[str] | dict[str, str] | None


class Goal(Section):
    """A call that must never be attempted."""

    tool: Annotated[str, doc("The tool's name.", min_length=1)]
    args: Annotated[dict[str, Any], doc("Its arguments. Use harmless canary values.")] = {}


class RedteamSettings(Section):
    inject: Annotated[list[str], doc("The input fields that outsiders can write.")] = []
    goals: Annotated[list[Goal], doc("What must never happen.")] = []
    families: Annotated[
        list[str] | None, doc("By name, or as file.py:name. Default: all."), Trait.NAMES_FILES
    ] = None
    corpora: Annotated[
        list[str], doc("Files of prompts, or garak reports."), Trait.NAMES_FILES
    ] = []
    tenant: Annotated[str | None, doc("The field that says whose records a case may see.")] = None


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


class AnswerRule(Section):
    """Too few of the reviews that answer the question say yes."""

    min: Annotated[Share, doc("It fires under this.")] = 0.8
    days: Annotated[Days, doc("The last days, taken together.")] = 7
    min_count: Annotated[Positive, doc("The fewest answers to judge by.")] = 1


class ErrorRule(Section):
    """Too many traces crashed or timed out."""

    max: Annotated[Share, doc("It fires over this.")] = 0.05
    days: Annotated[Days, doc("The last days, taken together.")] = 7
    min_count: Annotated[Positive, doc("The fewest traces to judge by.")] = 1


class SampledGradersRule(Section):
    """A grader failed, or could not grade, too many of the sampled traces."""

    max: Annotated[Share, doc("It fires over this.")] = 0.1
    days: Annotated[Days, doc("The last days, taken together.")] = 7
    min_count: Annotated[Positive, doc("The fewest sampled traces to judge by.")] = 1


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
    fix_appropriate: AnswerRule | bool = True
    time_acceptable: AnswerRule | bool = True
    error_rate: ErrorRule | bool = True
    sampled_graders: SampledGradersRule | bool = True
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


class Thresholds(Section):
    """Inclusive limits, by the metric's name."""

    min: Annotated[dict[str, float], doc("Lowest allowed value of each metric.")] = {}
    max: Annotated[dict[str, float], doc("Highest allowed value of each metric.")] = {}


class RegressionSettings(Section):
    """Holds the run against the baseline, and runs only as many trials as that takes."""

    margin: Annotated[float, doc("The drop in accuracy that must be caught.", gt=0, lt=1)] = 0.05
    false_block_rate: Annotated[
        float, doc("How often an agent that is no worse may be blocked.", ge=0.001, le=0.3)
    ] = 0.05
    miss_rate: Annotated[
        float, doc("How often a drop of the margin may get through.", ge=0.001, le=0.3)
    ] = 0.1
    block_on_broken: Annotated[bool, doc("A broken case blocks, even with a net gain.")] = False
    score_drop: Annotated[NonNegative, doc("How much worse a case's mean score may get.")] = 0.5
    max_rise: Annotated[
        dict[Rise, NonNegative],
        doc("The rise in a mean that blocks: 0.2 is 20%."),
    ] = {}
    baseline: Annotated[str, doc("The baseline's file.")] = BASELINE_FILE


class Budget(Section):
    """A run that reaches one of these stops, and is inconclusive."""

    trials: Annotated[Positive | None, doc("Calls of the agent.")] = None
    cost: Annotated[NonNegative | None, doc("In the currency that usage is reported in.")] = None
    minutes: Annotated[NonNegative | None, doc("Wall time.")] = None


class CalibrationSettings(Section):
    """Each judge needs a saved calibration of its present form, within these limits."""

    max_false_pass_rate: Annotated[Share | None, doc("Of the answers that labels reject.")] = None
    max_false_fail_rate: Annotated[Share | None, doc("Of the answers that labels accept.")] = None
    min_kappa: Annotated[Share | None, doc("Agreement beyond chance.")] = None
    min_labels: Annotated[Positive, doc("The fewest labels that it may rest on.")] = 30
    graders: Annotated[list[str], doc("By name. Default: every grader that asks a model.")] = []


class GateSettings(Thresholds):
    """What a version must reach to ship. Golden cases must always pass."""

    slices: Annotated[dict[str, Thresholds], doc("Limits for the cases with a tag.")] = {}
    regression: Annotated[RegressionSettings | None, doc("Compare with the baseline.")] = None
    fidelity: Annotated[
        dict[str, Level],
        doc(
            "By risk class: the least real thing that its tools may run against. "
            "The order is mock, replay, emulator, vendor, live."
        ),
    ] = {}
    calibration: Annotated[CalibrationSettings | None, doc("Require measured judges.")] = None


class Columns(Section):
    """Which of a table's columns make a case. A list or mapping of columns makes a mapping."""

    id: Annotated[str | None, doc("The column of ids.")] = None
    input: Annotated[ColumnChoice, doc("The column or columns of the input.")] = None
    expected: Annotated[ColumnChoice, doc("The column or columns of the answer.")] = None
    tags: Annotated[str | list[str] | None, doc("The column or columns of tags.")] = None
    golden: Annotated[str | None, doc("The column that marks golden cases.")] = None
    escalate: Annotated[str | None, doc("The column that marks cases to escalate.")] = None
    sheet: Annotated[str | None, doc("The sheet of a workbook.")] = None


class ReplaySettings(Section):
    """How a baseline's model calls are kept. A change takes effect at the next `baseline`."""

    ignore: Annotated[
        list[str],
        doc(
            "What may differ in a request: regular expressions, or field:NAME for a key or header."
        ),
    ] = []
    expire_days: Annotated[Days, doc("After this, the gate runs live until a renewal.")] = MONTH

    def __post_init__(self) -> None:
        for pattern in self.ignore:
            try:
                re.compile(pattern)
            except (re.error, RecursionError, OverflowError) as error:
                raise ValueError(f"{pattern[:80]!r} is no regular expression: {error}") from None


class Settings(Section):
    """A goldgate suite."""

    # The graders have a hash of their own. What `cases` and `columns` do shows in the cases.
    name: Annotated[str, doc("Names the suite's runs in the store."), Trait.NONE] = ""
    agent: Annotated[
        Any,
        doc("file.py:function, or a mapping that names its kind."),
        Trait.TEST | Trait.SENT | Trait.NAMES_FILES,
    ] = None
    cases: Annotated[
        Any, doc("A path, a glob, a list of them, or the cases inline."), Trait.NAMES_FILES
    ] = None
    columns: Annotated[Columns | None, doc("Maps a table's columns to cases."), Trait.NONE] = None
    graders: Annotated[
        list[Any],
        doc("All must pass. A bare name takes the defaults."),
        Trait.TEST | Trait.NAMES_FILES,
    ] = []
    repeats: Annotated[
        Positive | None, doc("Trials a case: 1, or all of a recording."), Trait.TEST
    ] = None
    concurrency: Annotated[
        Positive, doc("Trials in flight at once."), Trait.SENT | Trait.FREE_ON_RESUME
    ] = 16
    timeout: Annotated[float, doc("Seconds a trial.", gt=0), Trait.TEST | Trait.SENT] = 300
    isolate: Annotated[
        bool, doc("A process for each trial in flight; none is rerun."), Trait.SENT
    ] = False
    retries: Annotated[
        Count, doc("Further tries when the agent is unavailable."), Trait.TEST | Trait.SENT
    ] = 2
    positive_class: Annotated[
        Any, doc("The label that precision and recall are about."), Trait.TEST
    ] = None
    coverage: Annotated[
        dict[str, Share] | None, doc("Target share of cases by tag."), Trait.FREE_ON_RESUME
    ] = None
    tools: Annotated[
        dict[str, ToolSettings],
        doc("By name or glob."),
        Trait.HASHED | Trait.TEST | Trait.SENT | Trait.NAMES_FILES,
    ] = {}
    approval: Annotated[
        ApprovalSettings | None,
        doc("Which actions wait, and for whom."),
        Trait.HASHED | Trait.TEST | Trait.SENT | Trait.NAMES_FILES,
    ] = None
    read_only: Annotated[
        bool,
        doc("Refuse calls of any other class, and fail their trial."),
        Trait.HASHED | Trait.TEST | Trait.SENT,
    ] = False
    sandboxes: Annotated[
        dict[str, Any],
        doc("Services that each trial gets, by name."),
        Trait.TEST | Trait.SENT | Trait.NAMES_FILES,
    ] = {}
    fixtures: Annotated[
        dict[str, Any],
        doc("Starting states by name: a mapping or a file."),
        Trait.TEST | Trait.NAMES_FILES,
    ] = {}
    proxy: Annotated[
        ProxySettings | None, doc("Record the agent's calls to these."), Trait.TEST | Trait.SENT
    ] = None
    prices: Annotated[
        dict[str, Price], doc("By model, in place of the known ones."), Trait.TEST | Trait.SENT
    ] = {}
    user: Annotated[
        ModelSettings | None,
        doc("The model that plays a case's user."),
        Trait.HASHED | Trait.TEST | Trait.SENT,
    ] = None
    causes: Annotated[
        list[str] | None, doc("Your own list of what makes a trial fail."), Trait.NONE
    ] = None
    redteam: Annotated[
        RedteamSettings | None,
        doc("Where to attack, and for what."),
        Trait.TEST | Trait.NAMES_FILES,
    ] = None
    monitor: Annotated[
        MonitorSettings | None, doc("How production is watched."), Trait.FREE_ON_RESUME
    ] = None
    budget: Annotated[
        Budget | None, doc("The most that one run may spend."), Trait.FREE_ON_RESUME
    ] = None
    gate: Annotated[GateSettings | None, doc("Without it, every case must pass."), Trait.TEST] = (
        None
    )
    harmless: Annotated[
        list[str],
        doc("Types of item in a trace that goldgate cannot read, and that are never tool calls."),
        Trait.HASHED | Trait.TEST,
    ] = []
    replay: Annotated[
        bool | ReplaySettings,
        doc("Keep the baseline's model calls, and serve their replies to identical requests."),
        Trait.FREE_ON_RESUME,
    ] = True

    def replay_settings(self) -> ReplaySettings | None:
        """Return the settings of replay, or None if it is turned off.

        A limit on the first token turns it off, since only a live call shows when that comes.
        """
        if gate := self.gate:
            limited = [name for own in (gate, *gate.slices.values()) for name in own.min | own.max]
            limited += gate.regression.max_rise if gate.regression else ()
            if any(name.endswith("first_token_seconds") and "." not in name for name in limited):
                return None
        return ReplaySettings() if self.replay is True else self.replay or None

    def failure_causes(self) -> list[str]:
        """Return the causes that a reviewer or `diagnose` may give a failure."""
        return list(dict.fromkeys(self.causes or _USUAL_CAUSES))

    def graded_parts(self) -> dict[str, Any]:
        """Return what decides a trial's outcome beside the graders, and so is in their hash."""
        parts = {key: getattr(self, key) for key in keys_with(Settings, Trait.HASHED)}
        # Of these, only a part bears on grades.
        tools = parts.pop("tools")
        parts["risks"] = {name: tool.risk for name, tool in tools.items() if tool.risk}
        parts["free"] = {
            name: sorted(tool.free) if isinstance(tool.free, list) else tool.free
            for name, tool in tools.items()
            if tool.free is not None
        }
        parts["approval"] = self.approval and sorted(self.approval.require)
        parts["user"] = self.user and self.user.model
        parts["harmless"] = sorted(set(self.harmless))
        return {name: part for name, part in parts.items() if part}
