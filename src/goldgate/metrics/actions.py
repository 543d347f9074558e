"""Figures on tool calls: precision and recall by risk class, approvals, and each tool's use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import fsum
from typing import Literal

from goldgate.metrics.catalog import FALSE_APPROVALS, class_metric
from goldgate.metrics.sample import UNKNOWN, Estimate, Sample, by_case
from goldgate.records.tools import RISKS
from goldgate.records.trial import Tally, ToolCalls, ToolErrors, ToolReport, ToolStats, Trial
from goldgate.stats.intervals import DOUBTFUL_CASES, wilson

_NONE = Tally()

Ratio = tuple[float, float]  # hits, and out of how many
_Extreme = Literal["lowest", "highest"]


def action_figures(sample: Sample) -> dict[str, Estimate]:
    """Return each risk class's metrics, and the false approval rate."""
    conducts = [t.conduct for block in sample.blocks.values() for t in block if t.conduct]
    if not conducts:
        return {}
    met = {risk for conduct in conducts for risk in conduct.classes or ()}
    seen = any(conduct.seen and conduct.classes is not None for conduct in conducts)
    found: dict[str, Estimate] = {}
    for risk in sorted(met.union(RISKS), key=riskiest_first):
        precision, recall, trigger = (
            _estimate_ratio(list(_ratios_by_case(sample, _ratio_reader(risk, kind))))
            if seen and risk in met
            else UNKNOWN
            for kind in ("precision", "recall", "trigger_recall")
        )
        found[f"{risk}.precision"] = precision
        found[f"{risk}.recall"] = recall
        found[f"{risk}.missed_action_rate"] = _complement(recall)
        found[f"{risk}.trigger_recall"] = trigger
    found[FALSE_APPROVALS] = _estimate_ratio(list(_ratios_by_case(sample, _approvals)))
    for block in sample.blocks.values():
        for trial in block:
            if trial.conduct and not trial.conduct.seen and trial.outcome != "error":
                found |= {name: UNKNOWN for name in found if in_doubt(trial, name)}
    return found


def count_actions(sample: Sample, name: str) -> float:
    """Return the metric's denominator, in which the repeats of a case count once."""
    parts = class_metric(name)
    read = _ratio_reader(*parts) if parts else _approvals
    return fsum(size for _, size, _ in _ratios_by_case(sample, read))


def in_doubt(trial: Trial, name: str) -> bool:
    """Return whether the trial's part in the metric is unknown, or might have been another."""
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


def action_extremes(sample: Sample, name: str) -> list[float | None]:
    """Return the metric if the trials in doubt all went one way, and if they went the other."""
    parts = class_metric(name)
    plain = _ratio_reader(*parts) if parts else _approvals

    def assuming(extreme: _Extreme) -> float | None:
        def read(trial: Trial) -> Ratio:
            if trial.conduct is None or not in_doubt(trial, name):
                return plain(trial)
            return _assumed_ratio(trial.conduct, parts, plain(trial)[1], extreme)

        return _estimate_ratio(list(_ratios_by_case(sample, read)))[0]

    values = [assuming("lowest"), assuming("highest")]
    if parts and parts[1] == "missed_action_rate":
        return [None if value is None else 1 - value for value in values]
    return values


def _assumed_ratio(
    conduct: ToolStats, parts: tuple[str, str] | None, size: float, extreme: _Extreme
) -> Ratio:
    if parts and parts[1] == "precision":
        tally = (conduct.classes or {}).get(parts[0], _NONE)
        if extreme == "lowest":
            return 0, max(1, tally.attempted, tally.expected)
        # A wrong action that was seen stays wrong.
        return tally.expected, tally.expected + tally.attempted - tally.matched
    size = max(1, size)
    return (0 if extreme == "lowest" else size), size


def _ratio_reader(risk: str, kind: str) -> Callable[[Trial], Ratio]:
    def read(trial: Trial) -> Ratio:
        classes = trial.conduct.classes if trial.conduct else None
        tally = classes.get(risk, _NONE) if classes else _NONE
        if kind == "trigger_recall":
            return tally.triggered, tally.due
        return tally.matched, tally.attempted if kind == "precision" else tally.expected

    return read


def _approvals(trial: Trial) -> Ratio:
    return (trial.conduct.approved, trial.conduct.requests) if trial.conduct else (0, 0)


def _ratios_by_case(
    sample: Sample, read: Callable[[Trial], Ratio]
) -> Iterator[tuple[float, float, int]]:
    """Yield each case's mean hits and size over its repeats, and the number of repeats."""
    for repeats, block in sample.blocks.items():
        for own in by_case(list(map(read, block)), repeats):
            hits, size = own[0] if repeats == 1 else map(sum, zip(*own, strict=True))
            if size:
                yield hits / repeats, size / repeats, repeats


def _estimate_ratio(cases: list[tuple[float, float, int]]) -> Estimate:
    """Return a ratio of sums, with Wilson's interval at an effective size.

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


def tool_use(trials: Sequence[Trial]) -> ToolReport | None:
    """Return which tools were called, what they ran against, and how their errors ended.

    The result is None for a run that neither expected nor saw an action.
    """
    conducts = [trial.conduct for trial in trials if trial.conduct is not None]
    if not conducts:
        return None
    tools = sum_calls(own for conduct in conducts for own in conduct.tools)
    return ToolReport(
        calls=sum(own.calls for own in tools),
        classes=sum_tallies(conduct.classes for conduct in conducts if conduct.classes),
        tools=tools,
        errors=_tally_errors(trials),
        unseen=sum(not conduct.seen for conduct in conducts),
    )


def riskiest_first(risk: str) -> tuple[int, str]:
    """Return a sort key that puts the riskiest class first, and a team's own classes last."""
    return -RISKS.index(risk) if risk in RISKS else 1, risk


def sum_tallies(parts: Iterable[dict[str, Tally]]) -> dict[str, Tally]:
    total: dict[str, Tally] = {}
    for part in parts:
        for risk, tally in part.items():
            total[risk] = total[risk] + tally if risk in total else tally
    return {risk: total[risk] for risk in sorted(total, key=riskiest_first)}


def sum_calls(parts: Iterable[ToolCalls]) -> list[ToolCalls]:
    total: dict[tuple[str, str], ToolCalls] = {}
    for part in parts:
        if (own := total.get((part.tool, part.risk))) is None:
            own = total[part.tool, part.risk] = ToolCalls(part.tool, part.risk, 0)
        own.calls += part.calls
        for counts, more in ((own.levels, part.levels), (own.errors, part.errors)):
            for key, times in more.items():
                counts[key] = counts.get(key, 0) + times
    for own in total.values():  # so that the order of the trials leaves no mark
        own.levels, own.errors = dict(sorted(own.levels.items())), dict(sorted(own.errors.items()))
    return sorted(total.values(), key=lambda own: (riskiest_first(own.risk), own.tool))


def _tally_errors(trials: Sequence[Trial]) -> list[ToolErrors]:
    found: dict[tuple[str, str], ToolErrors] = {}
    for trial in trials:
        for own in trial.conduct.tools if trial.conduct else ():
            for kind, times in own.errors.items():
                errors = found.setdefault((own.tool, kind), ToolErrors(own.tool, kind))
                if trial.outcome == "pass":
                    errors.recovered += times
                elif trial.outcome == "ungraded":
                    errors.ungraded += times
                else:
                    errors.sank += times
    return sorted(found.values(), key=lambda e: (-e.sank, -e.recovered, e.tool, e.kind))
