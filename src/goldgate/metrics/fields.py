"""Precision, recall and F1 of records' fields, from the counts of all trials together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import fsum

from goldgate.metrics.catalog import LABEL_METRICS
from goldgate.metrics.sample import UNKNOWN, Estimate
from goldgate.records.trial import FieldCounts, Trial
from goldgate.stats.intervals import wilson


def field_figures(trials: Sequence[Trial], supposing: bool | None = None) -> dict[str, Estimate]:
    """Return GRADER.f1, GRADER.FIELD.f1 and the like. Each case counts once, whatever its repeats.

    Those that rest on an ungraded trial are unknown, unless it is supposed all right or all wrong.
    """
    repeats = Counter(trial.case for trial in trials)
    sums: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(lambda: [0.0, 0.0]))
    unknown = set()
    for trial in trials:
        for name, own in _list_counts(trial):
            right, given, expected = own.right, own.given, own.expected
            if trial.outcome == "ungraded":
                right, given = (expected, expected) if supposing else (0, max(given, expected))
            for metric, hits, size in (
                (f"{name}.precision", right, given),
                (f"{name}.recall", right, expected),
                (f"{name}.f1", 2 * right, given + expected),
            ):
                total = sums[metric][trial.case]
                total[0] += hits / repeats[trial.case]
                total[1] += size / repeats[trial.case]
                if trial.outcome == "ungraded" and supposing is None:
                    unknown.add(metric)
    found: dict[str, Estimate] = {}
    for metric, by_case in sums.items():
        hits_by_case, sizes = zip(*by_case.values(), strict=True)
        if metric in unknown or not any(sizes):
            found[metric] = UNKNOWN
        else:  # the values of one record go wrong together, so the interval counts cases
            share = fsum(hits_by_case) / fsum(sizes)
            found[metric] = share, wilson(share, sum(map(bool, sizes)))
    return found


def has_field_figure(trial: Trial, metric: str) -> bool:
    of, _, kind = metric.rpartition(".")
    return kind in LABEL_METRICS and any(name == of for name, _ in _list_counts(trial))


def lowers_field_figure(trial: Trial, metric: str) -> bool:
    """Return whether the trial has a wrong value that this metric counts."""
    value = field_figures([trial], supposing=False).get(metric, UNKNOWN)[0]
    return value is not None and value < 1


def _list_counts(trial: Trial) -> Iterator[tuple[str, FieldCounts]]:
    """Yield each field's counts under its own name, and under its grader's."""
    for grade in trial.grades:
        for field, counts in (grade.fields or {}).items():
            yield grade.grader, counts
            yield f"{grade.grader}.{field}", counts
