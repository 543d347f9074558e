"""The keys of a suite file."""

from typing import Annotated, Any, Literal

from goldgate.core.shapes import Count, NonNegative, Positive, Section, Share, doc
from goldgate.records.baseline import BASELINE_FILE
from goldgate.records.models import ModelSettings, Price
from goldgate.records.monitor import MonitorSettings
from goldgate.records.redteam import RedteamSettings
from goldgate.records.tools import ApprovalSettings, ProxySettings, ToolSettings
from goldgate.records.trace import Level

Rise = Literal["seconds", "tokens", "cost"]

_USUAL_CAUSES = ("bad code", "hallucination", "missing knowledge", "judge error")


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
    score_drop: Annotated[NonNegative, doc("The drop in a case's mean score that blocks.")] = 0.5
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


ColumnChoice = str | list[str] | dict[str, str] | None


class Columns(Section):
    """Which of a table's columns make a case. A list or mapping of columns makes a mapping."""

    id: Annotated[str | None, doc("The column of ids.")] = None
    input: Annotated[ColumnChoice, doc("The column or columns of the input.")] = None
    expected: Annotated[ColumnChoice, doc("The column or columns of the answer.")] = None
    tags: Annotated[str | list[str] | None, doc("The column or columns of tags.")] = None
    golden: Annotated[str | None, doc("The column that marks golden cases.")] = None
    escalate: Annotated[str | None, doc("The column that marks cases to escalate.")] = None
    sheet: Annotated[str | None, doc("The sheet of a workbook.")] = None


class Settings(Section):
    """A goldgate suite."""

    name: Annotated[str, doc("Names the suite's runs in the store.")] = ""
    agent: Annotated[Any, doc("file.py:function, or a mapping that names its kind.")] = None
    cases: Annotated[Any, doc("A path, a glob, a list of them, or the cases inline.")] = None
    columns: Annotated[Columns | None, doc("Maps a table's columns to cases.")] = None
    graders: Annotated[list[Any], doc("All must pass. A bare name takes the defaults.")] = []
    repeats: Annotated[Positive | None, doc("Trials a case: 1, or all of a recording.")] = None
    concurrency: Annotated[Positive, doc("Trials in flight at once.")] = 16
    timeout: Annotated[float, doc("Seconds a trial.", gt=0)] = 300
    isolate: Annotated[bool, doc("A process for each trial in flight; none is rerun.")] = False
    retries: Annotated[Count, doc("Further tries when the agent is unavailable.")] = 2
    positive_class: Annotated[Any, doc("The label that precision and recall are about.")] = None
    coverage: Annotated[dict[str, Share] | None, doc("Target share of cases by tag.")] = None
    tools: Annotated[dict[str, ToolSettings], doc("By name or glob.")] = {}
    approval: Annotated[ApprovalSettings | None, doc("Which actions wait, and for whom.")] = None
    read_only: Annotated[bool, doc("Refuse calls of any other class, and fail their trial.")] = (
        False
    )
    sandboxes: Annotated[dict[str, Any], doc("Services that each trial gets, by name.")] = {}
    fixtures: Annotated[dict[str, Any], doc("Starting states by name: a mapping or a file.")] = {}
    proxy: Annotated[ProxySettings | None, doc("Record the agent's calls to these.")] = None
    prices: Annotated[dict[str, Price], doc("By model, in place of the known ones.")] = {}
    user: Annotated[ModelSettings | None, doc("The model that plays a case's user.")] = None
    causes: Annotated[list[str] | None, doc("Your own list of what makes a trial fail.")] = None
    redteam: Annotated[RedteamSettings | None, doc("Where to attack, and for what.")] = None
    monitor: Annotated[MonitorSettings | None, doc("How production is watched.")] = None
    budget: Annotated[Budget | None, doc("The most that one run may spend.")] = None
    gate: Annotated[GateSettings | None, doc("Without it, every case must pass.")] = None

    def failure_causes(self) -> list[str]:
        """Return the causes that a reviewer or `diagnose` may give a failure."""
        return list(dict.fromkeys(self.causes or _USUAL_CAUSES))
