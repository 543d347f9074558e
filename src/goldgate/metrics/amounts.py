"""What trials took: seconds, tokens, messages and money."""

from collections import defaultdict
from math import fsum
from operator import attrgetter

from goldgate.metrics.catalog import AMOUNTS
from goldgate.metrics.sample import UNKNOWN, Estimate, Sample, by_case
from goldgate.records.trial import Trial
from goldgate.stats.intervals import mean_interval, weighted_quantile

# Values a case -> the values, case after case.
Columns = dict[int, list[float]]


def amounts(sample: Sample) -> dict[str, Estimate]:
    found = dict.fromkeys(AMOUNTS, UNKNOWN)
    for field in dict.fromkeys(AMOUNTS.values()):
        if columns := _reported(sample, field):
            found[f"mean_{field}"] = _mean(columns)
            if f"p95_{field}" in found:
                weighted = {1 / repeats: column for repeats, column in columns.items()}
                found[f"p95_{field}"] = (weighted_quantile(weighted, 0.95), None)
    return found


def cut_short(trial: Trial) -> bool:
    """The agent crashed, timed out or was unavailable, so it had no chance to report."""
    return trial.outcome == "error" or (trial.outcome == "ungraded" and trial.error is not None)


def _reported(sample: Sample, field: str) -> Columns:
    """Empty unless every trial that ran to its end has a value: the silent ones may be dearest."""
    read = attrgetter(field)
    columns: Columns = defaultdict(list)
    for repeats, block in sample.blocks.items():
        if read(block[0]) is None and not cut_short(block[0]):
            return {}
        column = list(map(read, block))
        if None not in column:
            columns[repeats] += column
        elif all(cut_short(t) for t, value in zip(block, column, strict=True) if value is None):
            for own in by_case(column, repeats):
                if known := [value for value in own if value is not None]:
                    columns[len(known)] += known
        else:
            return {}
    return columns


def _mean(columns: Columns) -> Estimate:
    means: list[float] = []
    try:
        for repeats, column in columns.items():
            means += (
                column if repeats == 1 else [fsum(o) / repeats for o in by_case(column, repeats)]
            )
        mean = fsum(means) / len(means)
    except OverflowError:
        return UNKNOWN
    return mean, mean_interval(means, mean)
