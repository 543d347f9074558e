"""Tests of the suite's mean seconds, tokens and cost against the baseline's."""

from collections.abc import Sequence
from math import inf, sqrt
from statistics import fmean
from typing import NamedTuple

from goldgate.metrics.amounts import cut_short
from goldgate.metrics.catalog import percent, written
from goldgate.records.baseline import Amount, BaselineCase
from goldgate.records.results import Check, Decision
from goldgate.records.trial import Trial
from goldgate.stats.student import t_upper_tail

# While a rise is over its limit but may be noise, every case is run up to each of these counts.
_ROUNDS = (1, 2, 4, 8)


class Rise(NamedTuple):
    check: Check
    wants: int = 0  # the trials that every case should have before the next test


class _Pair(NamedTuple):
    before: Amount
    baseline_trials: int
    now: list[float]


def rise_of(
    amount: str,
    limit: float,
    level: float,
    before: Sequence[BaselineCase],
    trials: Sequence[Sequence[Trial]],
) -> Rise:
    def found(status: Decision, reason: str, wants: int = 0) -> Rise:
        return Rise(Check(f"{amount}_rise", status, reason), wants)

    if any(getattr(t, amount) is None and not cut_short(t) for own in trials for t in own):
        return found("inconclusive", f"unknown, since not every trial reported its {amount}")
    for rounds in _ROUNDS:
        pairs = [
            _Pair(getattr(case, amount), case.trials, values)
            for case, own in zip(before, trials, strict=True)
            if (values := [v for t in own[:rounds] if (v := getattr(t, amount)) is not None])
            and getattr(case, amount)
        ]
        if not pairs:
            return found("inconclusive", f"unknown, since no case has {amount} both then and now")
        then, now = fmean(p.before.mean for p in pairs), fmean(fmean(p.now) for p in pairs)
        moved = f"{written(f'mean_{amount}', then)} to {written(f'mean_{amount}', now)}"
        if now <= then * (1 + limit) * (1 + 1e-9):
            return found("pass", f"{moved}, within the allowed rise of {percent(limit)}")
        over = f"{moved}, over the allowed rise of {percent(limit)}"
        if min(map(len, trials)) < rounds:
            return found("inconclusive", f"{over}, and it takes reruns to rule out noise", rounds)
        chance = _across_cases(pairs) if rounds == 1 else _within_cases(pairs)
        if chance <= level / len(_ROUNDS):
            return found("block", over)
    return found("pass", f"{over}, but {_ROUNDS[-1]} repeats cannot tell that from noise")


def _across_cases(pairs: list[_Pair]) -> float:
    """With one trial a case, only the cases' agreement shows that a rise is real."""
    if len(pairs) < 10:
        return 1.0
    gaps = [pair.now[0] - pair.before.mean for pair in pairs]
    return _chance(fmean(gaps), [(_variance(gaps) / len(gaps), len(gaps) - 1)])


def _within_cases(pairs: list[_Pair]) -> float:
    """Welch's test, which also finds a rise that lies in a few cases."""
    parts = []
    for before, baseline_trials, now in pairs:
        parts.append((before.sd**2 / baseline_trials, baseline_trials - 1))
        parts.append((_variance(now) / len(now), len(now) - 1))
    return _chance(sum(fmean(pair.now) - pair.before.mean for pair in pairs), parts)


def _variance(values: list[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / max(1, len(values) - 1)


def _chance(gap: float, parts: list[tuple[float, int]]) -> float:
    """Of a gap this large by chance, given the parts of its variance with their freedom."""
    variance = sum(part for part, _ in parts)
    if not 0 < variance < inf:
        return float(variance > 0)
    freedom = 1 / sum((part / variance) ** 2 / max(1, free) for part, free in parts)
    return t_upper_tail(gap / sqrt(variance), freedom)
