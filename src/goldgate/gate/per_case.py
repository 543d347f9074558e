"""Checks that hold single cases to a standard of their own."""

from collections.abc import Iterator, Sequence

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.catalog import percent
from goldgate.records.case import Case
from goldgate.records.results import Check
from goldgate.records.trial import Trial


def must_pass(name: str, noun: str, ids: list[str], trials: Sequence[Trial]) -> Check:
    """Every trial of these cases must pass."""
    passed = {trial.case for trial in trials if trial.outcome == "pass"}
    others = [trial for trial in trials if trial.outcome != "pass"]
    failed = {trial.case for trial in others if trial.outcome != "ungraded"}
    total = pluralize(len(ids), noun)
    if against := [case for case in ids if case in failed]:
        return Check(
            name, "block", f"{len(against):,} of {total} failed: {format_names(against)}", against
        )
    passed.difference_update(trial.case for trial in others)
    if open_ := [case for case in ids if case not in passed]:
        reason = (
            f"{len(open_):,} of {total} could not be graded or did not run: {format_names(open_)}"
        )
        return Check(name, "inconclusive", reason, open_)
    if not ids:
        return Check(name, "inconclusive", f"there is no {noun}")
    return Check(name, "pass", f"{len(ids):,} of {total} passed")


def untolerated(trials: Sequence[Trial], *, compared: bool) -> Iterator[Check]:
    """Blocks on these trials, which did not pass and count against no limit."""
    failed = [trial for trial in trials if trial.outcome != "ungraded"]
    ids = list(dict.fromkeys(trial.case for trial in failed or trials))
    if not ids:
        return
    noun = "new or edited case" if compared else "case"
    how = "failed in a way that no limit counts" if failed else "could not be graded"
    reason = (
        f"{pluralize(len(ids), noun)} {how}: {format_names(ids)}. "
        "To tolerate failures, set gate.min.accuracy (0 tolerates any)"
    )
    yield Check("all_cases", "block" if failed else "inconclusive", reason, ids)


def pass_rates(cases: Sequence[Case], trials: Sequence[Trial]) -> Iterator[Check]:
    """Trials that are ungraded or still to run are counted both ways."""
    lenient = {case.id: case for case in cases if case.min_pass_rate is not None}
    if not lenient:
        return
    outcomes: dict[str, list[str]] = {name: [] for name in lenient}
    for trial in trials:
        if trial.case in outcomes:
            outcomes[trial.case].append(trial.outcome)
    below, open_ = {}, {}
    for name, own in outcomes.items():
        least = lenient[name].min_pass_rate or 0
        passed, size = own.count("pass"), max(len(own), lenient[name].fewest_trials)
        unknown = own.count("ungraded") + size - len(own)
        told = f"{name} passed {passed} of {size} and needs {percent(least)}"
        if passed + unknown < least * size - 1e-9:
            below[name] = told
        elif passed < least * size - 1e-9:
            open_[name] = f"{told} ({unknown} unknown)"
    if below:
        yield Check("pass_rate", "block", format_names(list(below.values())), list(below))
    elif open_:
        yield Check("pass_rate", "inconclusive", format_names(list(open_.values())), list(open_))
    else:
        yield Check("pass_rate", "pass", f"{pluralize(len(lenient), 'case')} met the minimum")
