"""Why a run's trials failed, and what else changed since its baseline."""

import msgspec

UNGRADED_CODE = "ungraded"  # of the one cause that holds every trial with no grade


class TrialRef(msgspec.Struct, frozen=True):
    """Names a stored trial."""

    run: str
    case: str
    repeat: int


class Cause(msgspec.Struct, kw_only=True):
    """The failing trials that first went wrong at the same step, in the same way."""

    title: str  # names of tools, arguments and graders stand between backticks
    trials: int
    case_count: int
    cases: list[str]  # a run's results hold the first few, and `diagnose` all
    accuracy_lost: float  # as a share; each case weighs the same
    code: str | None = None  # of the example's first failed grade
    example: TrialRef
    twin: TrialRef | None = None  # a passing trial of the example's case, in this run or an earlier
    reason: str  # why the example did not pass
    rerun: str  # the command that reruns the example's case
    before: str | None = None  # the step as a passing trial had it
    after: str | None = None  # and as the example has it
    new: bool | None = None  # whether it came after the baseline; None without one
    shared: list[str] = []  # tags and input fields that its cases share beyond chance, in words
    fix: str | None = None  # a model's suggestion


class Drift(msgspec.Struct):
    """A mean for each trial that moved beyond chance, over the cases that both versions ran."""

    name: str  # messages, escalations, tokens, cost, tool calls, or "calls of" a tool
    before: float
    after: float


class SinceBaseline(msgspec.Struct):
    """What changed since the baseline, whatever became of the pass rate."""

    commit: str | None
    files: list[str]  # the first few that differ from the commit's
    file_count: int
    drifts: list[Drift]
