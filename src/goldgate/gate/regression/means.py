"""Tests of the suite's mean seconds, tokens, cost and scores against the baseline's."""

from collections.abc import Callable, Iterator, Sequence
from math import inf, sqrt
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from goldgate.metrics.catalog import format_metric, percent
from goldgate.metrics.sample import cut_short
from goldgate.metrics.scores import find_lower_is_better
from goldgate.records.baseline import Amount, BaselineCase
from goldgate.records.results import Check, Decision
from goldgate.records.settings import RegressionSettings
from goldgate.records.trial import Trial
from goldgate.stats.distributions import t_upper_tail

# While a rise is over its limit but may be noise, every case is run up to each of these counts.
_ROUNDS = (1, 2, 4, 8)

Before = Sequence[BaselineCase]
Trials = Sequence[Sequence[Trial]]  # each case's


class MeanCheck(NamedTuple):
    """The check of one mean over the suite, and the reruns that it still needs."""

    check: Check
    wants: int = 0  # the trials that every case should have before the next test


class _Pair(NamedTuple):
    before: Amount
    baseline_trials: int
    now: list[float]


def check_rise(
    amount: str, limit: float, level: float, before: Before, trials: Trials
) -> MeanCheck:
    """Check that the mean of seconds, tokens or cost rose by no more than `limit`."""
    name = f"{amount}_rise"
    if any(getattr(t, amount) is None and not cut_short(t) for own in trials for t in own):
        return MeanCheck(
            Check(name, "inconclusive", f"unknown, since not every trial gave its {amount}")
        )

    def compare(then: float, now: float) -> tuple[bool, str]:
        over = now > then * (1 + limit) * (1 + 1e-9)
        moved = f"{format_metric(f'mean_{amount}', then)} to {format_metric(f'mean_{amount}', now)}"
        return over, f"{moved}, {'over' if over else 'within'} the allowed rise of {percent(limit)}"

    old = [getattr(case, amount) for case in before]
    return _test_in_rounds(name, old, attrgetter(amount), compare, level, before, trials)


def check_mean_scores(
    settings: RegressionSettings, level: float, before: Before, trials: Trials
) -> Iterator[MeanCheck]:
    """Yield the scores that got worse over the whole suite, though by little in any one case."""
    names = sorted({name for case in before for name in case.scores})
    lower = find_lower_is_better(trial for own in trials for trial in own) if names else ()
    for name in names:
        summaries = [case.scores.get(name) for case in before]
        yes_no = all(summary.yes_no for summary in summaries if summary)
        allowed = settings.margin if yes_no else settings.score_drop

        sign = 1 if name in lower else -1  # a drop in a score is a rise in its negative

        def compare(
            then: float, now: float, allowed: float = allowed, sign: int = sign
        ) -> tuple[bool, str]:
            moved = f"its mean over all cases went from {sign * then:.3g} to {sign * now:.3g}"
            change = f"a {'rise' if sign > 0 else 'drop'} of more than {allowed:g}"
            return now - then > allowed + 1e-9, f"{moved}, {change}"

        def value(trial: Trial, name: str = name, sign: int = sign) -> float | None:
            return None if (score := trial.scores.get(name)) is None else sign * float(score)

        old = [
            Amount(sign * summary.mean, summary.deviation()) if summary else None
            for summary in summaries
        ]
        found = _test_in_rounds(name, old, value, compare, level / len(names), before, trials)
        if found.wants or found.check.status == "block":
            yield found


def _test_in_rounds(
    name: str,
    old: Sequence[Amount | None],
    value: Callable[[Trial], float | None],
    compare: Callable[[float, float], tuple[bool, str]],
    level: float,
    before: Before,
    trials: Trials,
) -> MeanCheck:
    """Test a rise at each whole round of repeats, until it is confirmed or gone.

    `compare` takes the old and new means, and says whether the rise is over its limit and why.
    """

    def result(status: Decision, reason: str, wants: int = 0) -> MeanCheck:
        return MeanCheck(Check(name, status, reason), wants)

    summary = "some cases have not run"
    for rounds in _ROUNDS:
        # Only whole rounds count: a part of one holds just the cases that had looked worse.
        if min(map(len, trials)) < rounds:
            return result(
                "inconclusive", f"{summary}, and it takes reruns to rule out noise", rounds
            )
        pairs = [
            _Pair(then, case.trials, values)
            for then, case, own in zip(old, before, trials, strict=True)
            if then and (values := [v for t in own[:rounds] if (v := value(t)) is not None])
        ]
        if not pairs:
            return result("inconclusive", "unknown, since no case has it both then and now")
        over, summary = compare(
            fmean(p.before.mean for p in pairs), fmean(fmean(p.now) for p in pairs)
        )
        if not over:
            return result("pass", summary)
        p_value = _p_across_cases(pairs) if rounds == 1 else _p_within_cases(pairs)
        if p_value <= level / len(_ROUNDS):
            return result("block", summary)
    why = f"{_ROUNDS[-1]} repeats cannot tell that from noise. Add cases, or allow more"
    return result("inconclusive", f"{summary}, but {why}")


def _p_across_cases(pairs: list[_Pair]) -> float:
    """Return the p-value of a rise with one trial a case, from how far the cases agree."""
    if len(pairs) < 10:
        return 1.0
    gaps = [pair.now[0] - pair.before.mean for pair in pairs]
    return _welch_p_value(fmean(gaps), [(_variance(gaps) / len(gaps), len(gaps) - 1)])


def _p_within_cases(pairs: list[_Pair]) -> float:
    """Return the p-value of Welch's test, which also finds a rise that lies in a few cases."""
    parts = []
    for before, baseline_trials, now in pairs:
        parts.append((before.sd**2 / baseline_trials, baseline_trials - 1))
        parts.append((_variance(now) / len(now), len(now) - 1))
    return _welch_p_value(sum(fmean(pair.now) - pair.before.mean for pair in pairs), parts)


def _variance(values: list[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / max(1, len(values) - 1)


def _welch_p_value(gap: float, parts: list[tuple[float, int]]) -> float:
    """Return the chance of a gap this large, given its variance's parts and their freedom."""
    variance = sum(part for part, _ in parts)
    if not 0 < variance < inf:
        return float(variance > 0)
    freedom = 1 / sum((part / variance) ** 2 / max(1, free) for part, free in parts)
    return t_upper_tail(gap / sqrt(variance), freedom)
