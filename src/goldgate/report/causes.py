"""The words for a run's causes, and for what else changed since its baseline."""

from goldgate.core.text import format_names, pluralize, shorten
from goldgate.metrics.catalog import format_metric, percent
from goldgate.records.causes import UNGRADED_CODE, Cause, Drift, SinceBaseline

MOST_CASES = 3
MOST_FILES = 8
_LONGEST_REASON = 300


def describe_cause(cause: Cause) -> str:
    """Return the cause's title with its size."""
    return f"{cause.title}: {count_trials(cause)}"


def count_trials(cause: Cause) -> str:
    cases = "" if cause.case_count == cause.trials else f" in {pluralize(cause.case_count, 'case')}"
    return pluralize(cause.trials, "trial") + cases


def describe_cost(cause: Cause) -> str:
    """Return the accuracy that the cause costs, and whether it is new."""
    if cause.code == UNGRADED_CODE:
        return ""
    age = {True: "new; ", False: "not new; ", None: ""}[cause.new]
    return f"{age}{cause.accuracy_lost * 100:.1f} points of accuracy"


def name_cases(cause: Cause) -> str:
    """Return the cause's first few cases, with the example's first."""
    named = list(dict.fromkeys([cause.example.case, *cause.cases]))[:MOST_CASES]
    more = cause.case_count - len(named)
    return format_names(named) + (f" and {more:,} more" if more > 0 else "")


def list_details(cause: Cause) -> list[tuple[str, str]]:
    """Return what is known of the cause, each after its label."""
    found = [("shared", words) for words in cause.shared]
    if (
        cause.before
        and cause.after
        and not (cause.before in cause.reason and cause.after in cause.reason)
    ):
        found += [("passing", cause.before), ("failing", cause.after)]
    return [
        *found,
        ("why", shorten(cause.reason, _LONGEST_REASON)),
        *([("try", cause.fix)] if cause.fix else []),
    ]


def list_changes(since: SinceBaseline) -> list[tuple[str, list[str]]]:
    """Return the changed files and the means that moved, each after its label."""
    found = []
    if since.files:
        more = since.file_count - len(shown := since.files[:MOST_FILES])
        names = format_names(shown, MOST_FILES) + (f" and {more:,} more" if more else "")
        found.append(("files", [f"{names}, since commit {(since.commit or '')[:7]}"]))
    if since.drifts:
        found.append(("per trial", [_describe_drift(drift) for drift in since.drifts]))
    return found


def _describe_drift(drift: Drift) -> str:
    def show(mean: float) -> str:
        if drift.name == "escalations":
            return percent(mean)
        return format_metric("mean_cost", mean) if drift.name == "cost" else f"{round(mean, 2):,g}"

    return f"{drift.name}: {show(drift.before)} before, {show(drift.after)} now"
