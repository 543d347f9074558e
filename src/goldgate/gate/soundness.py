"""Reasons why a run cannot pass, whatever its figures are and whether or not it is gated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from goldgate.core.text import format_names, pluralize, shorten
from goldgate.records.case import Case
from goldgate.records.results import Check, Decision
from goldgate.records.trial import Trial

MOST_CAUSES = 3


def unfinished(cases: Sequence[Case], trials: Sequence[Trial], missing: int) -> Iterator[Check]:
    ran = {trial.case for trial in trials}
    waiting = [case.id for case in cases if case.id not in ran]
    if missing or waiting:
        left = pluralize(missing, "trial") if missing else pluralize(len(waiting), "case")
        yield Check("complete", "inconclusive", f"{left} did not run", waiting)


def nothing_graded(trials: Sequence[Trial], gated: bool) -> Iterator[Check]:
    """An agent that never answers has no false positives and is quick, so limits can miss it."""
    if all(trial.outcome in ("ungraded", "error") for trial in trials):
        why = f": {shorten(trials[0].reason, 300)}" if trials and trials[0].reason else ""
        if trials and all(trial.outcome == "error" for trial in trials):
            status: Decision = "block" if gated else "inconclusive"
            yield Check("graded", status, f"the agent crashed or timed out in every trial{why}")
        else:
            yield Check("graded", "inconclusive", f"no trial was graded{why}")


def unexplained_crashes(trials: Sequence[Trial]) -> Iterator[Check]:
    incidents = [(trial, trial.incident) for trial in trials if trial.incident is not None]
    explained = {incident.id for _, incident in incidents if incident.culprit}
    causes: dict[str, dict[str, bool]] = defaultdict(dict)
    for trial, incident in incidents:
        if incident.id not in explained:
            name = f"{trial.case} (repeat {trial.repeat + 1})" if trial.repeat else trial.case
            causes[incident.cause][name] = incident.rerun
    if causes:
        reasons = [_crash_reason(*found) for found in list(causes.items())[:MOST_CAUSES]]
        ids = dict.fromkeys(t.case for t, incident in incidents if incident.id not in explained)
        yield Check("crash", "inconclusive", "; ".join(reasons), list(ids))


def _crash_reason(cause: str, rerun_by_trial: dict[str, bool]) -> str:
    reason = f'a crash has no known culprit: "{shorten(cause, 300)}"'
    if rerun := [name for name, again in rerun_by_trial.items() if again]:
        return (
            f"{reason}; it did not recur when each of these was rerun alone: "
            f"{format_names(rerun, 16)}"
        )
    return f"{reason}; in flight were {format_names(list(rerun_by_trial), 16)}"
