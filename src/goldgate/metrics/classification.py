"""Precision, recall and F1, from the labels on trials. Each case weighs the same."""

from collections import Counter
from collections.abc import Sequence
from math import fsum
from typing import cast

from goldgate.metrics.catalog import LABEL_METRICS
from goldgate.metrics.sample import UNKNOWN, Estimate, Sample
from goldgate.records.trial import ESCALATED, NO_ANSWER, Trial
from goldgate.stats.intervals import wilson

Weights = dict[str | None, float]


def classification(sample: Sample, positive: str | None) -> dict[str, Estimate]:
    """Returns the three figures, which are unknown unless every trial has an expected label."""
    right: Weights = {}
    missed: Weights = {}  # expected, and another label was answered
    mistaken: Weights = {}  # answered, and another label was expected
    for repeats, block in sample.blocks.items():
        if any(trial.expected is None for trial in block):
            return dict.fromkeys(LABEL_METRICS, UNKNOWN)
        wrong = [trial for trial in block if trial.expected != trial.answered]
        right = _added(right, [t.expected for t in block if t.expected == t.answered], repeats)
        missed = _added(missed, [trial.expected for trial in wrong], repeats)
        mistaken = _added(mistaken, [trial.answered for trial in wrong], repeats)
    if not (right or missed):
        return dict.fromkeys(LABEL_METRICS, UNKNOWN)
    if positive is not None:
        hits, lost, false = (side.get(positive, 0) for side in (right, missed, mistaken))
        return _one_label(hits, hits + lost, hits + false)
    # A label that was never answered rightly adds 0 to each sum, and one never confused adds 1.
    mixed = [
        (right[label], missed.get(label, 0), mistaken.get(label, 0))
        for label in missed.keys() | mistaken.keys()
        if label in right
    ]
    sums = (
        fsum(hits / (hits + false) for hits, _, false in mixed),
        fsum(hits / (hits + lost) for hits, lost, _ in mixed),
        fsum(2 * hits / (2 * hits + lost + false) for hits, lost, false in mixed),
    )
    flawless = len(right) - len(mixed)
    # As in scikit-learn, an answer that no case expects is a label too. Giving none is not.
    answers = mistaken.keys() - {None, NO_ANSWER, ESCALATED}
    labels = len(right) + sum(label not in right for label in missed.keys() | answers)
    # No interval: with a handful of cases a label, the usual ones are far too narrow.
    return {
        name: ((flawless + total) / labels, None)
        for name, total in zip(LABEL_METRICS, sums, strict=True)
    }


def label_fields(trials: Sequence[Trial]) -> list[str]:
    """Returns the fields of the answer that the labels are of."""
    return sorted({trial.field for trial in trials if trial.field})


def _added(weights: Weights, labels: list[str | None], repeats: int) -> Weights:
    counts = cast(Weights, Counter(labels))
    if repeats > 1 or weights:
        for label, times in counts.items():
            weights[label] = weights.get(label, 0) + times / repeats
    return weights or counts


def _one_label(right: float, expected: float, answered: float) -> dict[str, Estimate]:
    found = {
        name: (right / size, wilson(right / size, size)) if size else UNKNOWN
        for name, size in (("precision", answered), ("recall", expected))
    }
    either = expected + answered - right
    if not either:
        return found | {"f1": UNKNOWN}
    # F1 is 2J / (1 + J), and J = right / either is a plain share, which has an interval.
    low, high = (2 * end / (1 + end) for end in wilson(right / either, either))
    return found | {"f1": (2 * right / (expected + answered), (low, high))}
