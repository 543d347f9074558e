"""The keys of a suite file."""

from typing import Annotated, Any

import msgspec

from goldgate.records.shapes import Count, Positive, Share, doc


class Section(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """A mapping in a suite file. Unknown keys are errors."""


class Thresholds(Section):
    """Inclusive limits, by the metric's name."""

    min: Annotated[dict[str, float], doc("Lowest allowed value of each metric.")] = {}
    max: Annotated[dict[str, float], doc("Highest allowed value of each metric.")] = {}


class GateSettings(Thresholds):
    """What a version must reach to ship. Golden cases must always pass."""

    slices: Annotated[dict[str, Thresholds], doc("Limits for the cases with a tag.")] = {}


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
    agent: Annotated[Any, doc("file.py:function, or a command, http or recorded mapping.")] = None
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
    gate: Annotated[GateSettings | None, doc("Without it, every case must pass.")] = None
