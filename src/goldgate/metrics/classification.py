"""Precision, recall and F1, from the labels on trials. Each case weighs the same."""

from collections import Counter
from math import fsum

from goldgate.metrics.catalog import LABEL_METRICS
from goldgate.metrics.sample import UNKNOWN, Estimate, Sample
from goldgate.stats.intervals import wilson

Weights = dict[str | None, float]


def classification(sample: Sample, positive: str | None) -> dict[str, Estimate]:
    expected: Weights = {}
    answered: Weights = {}
    right: Weights = {}
    for repeats, block in sample.blocks.items():
        labelled = [trial for trial in block if trial.expected is not None]
        _add(expected, [trial.expected for trial in labelled], repeats)
        _add(answered, [trial.answered for trial in labelled], repeats)
        _add(right, [t.expected for t in labelled if t.expected == t.answered], repeats)
    if not expected:
        return dict.fromkeys(LABEL_METRICS, UNKNOWN)
    if positive is not None:
        return _one_label(*(side.get(positive, 0) for side in (right, expected, answered)))
    # A label that was never answered rightly adds 0 to each sum.
    sums = (
        fsum([hits / answered[label] for label, hits in right.items()]),
        fsum([hits / expected[label] for label, hits in right.items()]),
        fsum([2 * hits / (expected[label] + answered[label]) for label, hits in right.items()]),
    )
    # No interval: with a handful of cases a label, the usual ones are far too narrow.
    return {n: (total / len(expected), None) for n, total in zip(LABEL_METRICS, sums, strict=True)}


def _add(weights: Weights, labels: list[str | None], repeats: int) -> None:
    counts = Counter(labels)
    if repeats == 1 and not weights:
        weights.update(counts)
        return
    for label, times in counts.items():
        weights[label] = weights.get(label, 0) + times / repeats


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
