"""What replay did in a run: the calls that it served, and where trials first differed."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from goldgate.records.replay import Difference, Divergence, ReplayFigures
from goldgate.records.run import RunRecord
from goldgate.records.trial import CallCounts, Outcome, Trial

Number = TypeVar("Number", int, float)

_MOST_CASES = 20


def replay_figures(record: RunRecord, trials: Sequence[Trial]) -> ReplayFigures | None:
    """Return the run's figures, or None if it had no recordings to go by."""
    if record.replay is None:
        return None
    counts = sum_counts([trial.replay for trial in trials if trial.replay])
    # Unless the gate paired them, a trial has nothing to do with the recording of its slot.
    now = {(t.case, t.repeat): t.outcome for t in trials} if record.probes else {}
    differences = [_summarise(group, now) for group in record.replay.divergences]
    differences.sort(key=lambda group: (-_estimate_loss(group), -group.trials, group.where))
    same = [probe for probe in record.probes if probe.after not in (None, "ungraded")]
    return ReplayFigures(
        replayed=counts.replayed,
        live=counts.live,
        diverged=sum(difference.trials for difference in differences),
        differences=differences,
        probed=record.replay.probed,
        paired=bool(record.probes),
        broken=sum(probe.before == "pass" != probe.after for probe in same),
        fixed=sum(probe.before != "pass" == probe.after for probe in same),
        saved_tokens=counts.saved_tokens,
        saved_cost=counts.saved_cost,
    )


def sum_counts(counts: Sequence[CallCounts]) -> CallCounts:
    return CallCounts(
        sum(each.replayed for each in counts),
        sum(each.live for each in counts),
        _total(each.saved_tokens for each in counts),
        _total(each.saved_cost for each in counts),
    )


def _summarise(group: Divergence, now: dict[tuple[str, int], Outcome]) -> Difference:
    finished = [now[slot] for p in group.probes if (slot := (p.case, p.repeat)) in now]
    return Difference(
        where=group.where,
        before=group.before,
        after=group.after,
        trials=len(group.probes),
        passed_before=sum(probe.before == "pass" for probe in group.probes),
        finished=len(finished),
        passed_now=finished.count("pass"),
        cases=sorted({probe.case for probe in group.probes})[:_MOST_CASES],
    )


def _estimate_loss(group: Difference) -> float:
    """Return how many passes the group has lost, going by its finished trials."""
    if not group.finished:
        return 0
    return group.passed_before - group.trials * group.passed_now / group.finished


def _total(amounts: Iterable[Number | None]) -> Number | None:
    """Return the sum, which is unknown if a part is."""
    listed = list(amounts)
    return None if None in listed else sum(filter(None, listed))
