"""Precision, recall and F1 of records' fields, from the counts of all trials together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from goldgate.metrics.sample import UNKNOWN, Estimate
from goldgate.records.trial import FieldCounts, Trial
from goldgate.stats.intervals import clustered_share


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
    found = {}
    for metric, by_case in sums.items():
        shares = [(hits, size) for hits, size in by_case.values() if size]
        known = shares and metric not in unknown
        found[metric] = clustered_share(shares, len(shares)) if known else UNKNOWN
    return found


def has_field_figure(trial: Trial, metric: str) -> bool:
    return any(name == metric.rpartition(".")[0] for name, _ in _list_counts(trial))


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
