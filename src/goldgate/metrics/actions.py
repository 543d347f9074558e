"""Precision and recall of actions by risk class, and the share of approvals that were idle."""

from collections.abc import Callable, Iterator
from math import fsum
from typing import Literal

from goldgate.metrics.catalog import FALSE_APPROVALS, class_metric
from goldgate.metrics.sample import UNKNOWN, Estimate, Sample, by_case
from goldgate.metrics.tool_use import riskiest_first
from goldgate.records.conduct import Tally, ToolStats
from goldgate.records.tools import RISKS
from goldgate.records.trial import Trial
from goldgate.stats.intervals import DOUBTFUL_CASES, wilson

_NONE = Tally()

Ratio = tuple[float, float]  # hits, and out of how many
Way = Literal["lowest", "highest"]


def action_figures(sample: Sample) -> dict[str, Estimate]:
    conducts = [t.conduct for block in sample.blocks.values() for t in block if t.conduct]
    if not conducts:
        return {}
    met = {risk for conduct in conducts for risk in conduct.classes or ()}
    seen = any(conduct.seen and conduct.classes is not None for conduct in conducts)
    found: dict[str, Estimate] = {}
    for risk in sorted(met.union(RISKS), key=riskiest_first):
        precision, recall, trigger = (
            _estimate(list(_by_case(sample, _reader(risk, kind))))
            if seen and risk in met
            else UNKNOWN
            for kind in ("precision", "recall", "trigger_recall")
        )
        found[f"{risk}.precision"] = precision
        found[f"{risk}.recall"] = recall
        found[f"{risk}.missed_action_rate"] = _complement(recall)
        found[f"{risk}.trigger_recall"] = trigger
    found[FALSE_APPROVALS] = _estimate(list(_by_case(sample, _approvals)))
    for block in sample.blocks.values():
        for trial in block:
            if trial.conduct and not trial.conduct.seen and trial.outcome != "error":
                found |= {name: UNKNOWN for name in found if in_doubt(trial, name)}
    return found


def actions_behind(sample: Sample, name: str) -> float:
    """The metric's denominator, in which the repeats of a case count once."""
    parts = class_metric(name)
    read = _reader(*parts) if parts else _approvals
    return fsum(size for _, size, _ in _by_case(sample, read))


def in_doubt(trial: Trial, name: str) -> bool:
    """Whether the trial's part in the metric is unknown, or might have been another."""
    conduct, parts = trial.conduct, class_metric(name)
    if conduct is None or (conduct.seen and trial.outcome != "ungraded"):
        return False
    if parts is None:
        return True
    if conduct.classes is None:
        return False
    if parts[1] == "precision":
        return True
    # An agent that crashed has missed whatever it was not seen to do.
    return trial.outcome != "error" and conduct.classes.get(parts[0], _NONE).expected > 0


def extremes(sample: Sample, name: str) -> list[float | None]:
    """The metric if the trials in doubt all went one way, and if they all went the other."""
    parts = class_metric(name)
    plain = _reader(*parts) if parts else _approvals

    def supposing(way: Way) -> float | None:
        def read(trial: Trial) -> Ratio:
            if trial.conduct is None or not in_doubt(trial, name):
                return plain(trial)
            return _supposed(trial.conduct, parts, plain(trial)[1], way)

        return _estimate(list(_by_case(sample, read)))[0]

    values = [supposing("lowest"), supposing("highest")]
    if parts and parts[1] == "missed_action_rate":
        return [None if value is None else 1 - value for value in values]
    return values


def _supposed(conduct: ToolStats, parts: tuple[str, str] | None, size: float, way: Way) -> Ratio:
    if parts and parts[1] == "precision":
        tally = (conduct.classes or {}).get(parts[0], _NONE)
        if way == "lowest":
            return 0, max(1, tally.attempted, tally.expected)
        # A wrong action that was seen stays wrong.
        return tally.expected, tally.expected + tally.attempted - tally.matched
    size = max(1, size)
    return (0 if way == "lowest" else size), size


def _reader(risk: str, kind: str) -> Callable[[Trial], Ratio]:
    def read(trial: Trial) -> Ratio:
        classes = trial.conduct.classes if trial.conduct else None
        tally = classes.get(risk, _NONE) if classes else _NONE
        if kind == "trigger_recall":
            return tally.triggered, tally.due
        return tally.matched, tally.attempted if kind == "precision" else tally.expected

    return read


def _approvals(trial: Trial) -> Ratio:
    return (trial.conduct.approved, trial.conduct.requests) if trial.conduct else (0, 0)


def _by_case(sample: Sample, read: Callable[[Trial], Ratio]) -> Iterator[tuple[float, float, int]]:
    """Each case's mean hits and size over its repeats, and how many those are."""
    for repeats, block in sample.blocks.items():
        for own in by_case(list(map(read, block)), repeats):
            hits, size = own[0] if repeats == 1 else map(sum, zip(*own, strict=True))
            if size:
                yield hits / repeats, size / repeats, repeats


def _estimate(cases: list[tuple[float, float, int]]) -> Estimate:
    """A ratio of sums, with Wilson's interval at an effective size.

    The size is that of the cases, weighted by their actions, where each case is all right or all
    wrong. It rises towards the number of actions as the cases resemble each other.
    """
    if not cases:
        return UNKNOWN
    total = fsum([size for _, size, _ in cases])
    share = fsum([hits for hits, _, _ in cases]) / total
    weight = fsum([size * size for _, size, _ in cases])
    clusters = total * total / weight
    widest = share * (1 - share)
    if widest <= 0:
        return share, wilson(share, clusters)
    # The first is the textbook's, and too hopeful when the few large cases happen to agree.
    spread = max(
        fsum([(hits - share * size) ** 2 for hits, size, _ in cases]) / weight,
        fsum([(hits - share * size) ** 2 / size for hits, size, _ in cases]) / total,
    )
    variance = (spread * clusters + DOUBTFUL_CASES * widest) / (clusters + DOUBTFUL_CASES)
    most = total * total / fsum([size / repeats for _, size, repeats in cases])
    return share, wilson(share, max(clusters, min(most, clusters * widest / variance)))


def _complement(estimate: Estimate) -> Estimate:
    share, interval = estimate
    if share is None or interval is None:
        return UNKNOWN
    return 1 - share, (1 - interval[1], 1 - interval[0])
