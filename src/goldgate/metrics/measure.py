"""Every metric of a run, for the whole and for each tag."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

from goldgate.metrics.actions import action_figures
from goldgate.metrics.amounts import amounts
from goldgate.metrics.catalog import NAMES
from goldgate.metrics.classification import classification
from goldgate.metrics.rates import rates
from goldgate.metrics.sample import Sample, trials_by_tag
from goldgate.metrics.scores import has_scores_or_judges, score_figures
from goldgate.records.case import Case
from goldgate.records.labels import label_of
from goldgate.records.results import Figures, Interval, Measures
from goldgate.records.trial import Outcome, Trial


def measure(
    cases: Sequence[Case], trials: Sequence[Trial], *, positive_class: Any = None
) -> Measures:
    positive = positive_label(positive_class)
    scored = has_scores_or_judges(trials)
    metrics, intervals = figures(Sample(trials), positive, scored=scored)
    counts = Counter([trial.outcome for trial in trials])
    outcomes = {outcome: counts[outcome] for outcome in get_args(Outcome)}
    measures = Measures(metrics, intervals, {}, {}, outcomes)
    for tag, own in trials_by_tag(cases, trials).items():
        found = figures(Sample(own), positive, scored=scored)
        measures.slices[tag], measures.slice_intervals[tag] = found
    return measures


def positive_label(positive_class: Any) -> str | None:
    return None if positive_class is None else label_of(positive_class)


def figures(
    sample: Sample, positive: str | None, *, scored: bool = False
) -> tuple[Figures, dict[str, Interval | None]]:
    """The metrics of one set of trials, and their intervals."""
    estimates = rates(sample) | classification(sample, positive) | amounts(sample)
    if scored:
        estimates |= score_figures([t for block in sample.blocks.values() for t in block])
    estimates |= action_figures(sample)
    metrics: Figures = dict.fromkeys(NAMES)
    metrics.update(cases=sample.cases, trials=sample.trials)
    metrics.update((name, value) for name, (value, _) in estimates.items())
    return metrics, {name: estimates[name][1] for name in metrics if name in estimates}
