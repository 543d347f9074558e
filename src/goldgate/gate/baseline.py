"""Summarises a release's trials as a baseline."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import msgspec

from goldgate.core.text import format_names, pluralize, shorten
from goldgate.core.values import to_json
from goldgate.gate.decide import check_crashes
from goldgate.metrics.catalog import MATCH_RESULTS
from goldgate.metrics.sample import cut_short
from goldgate.records.baseline import SCORE_DECIMALS, Amount, Baseline, BaselineCase, ScoreCounts
from goldgate.records.case import SAFETY_TAGS, Case
from goldgate.records.errors import RunStopped
from goldgate.records.results import Versions
from goldgate.records.settings import GateSettings
from goldgate.records.trial import Trial

SIGNIFICANT_DIGITS = 4


class CasesNotGraded(RunStopped):
    """The trials are sound, but some cases have none that counts. More trials can mend that."""


def summarise(
    *,
    suite: str,
    versions: Versions,
    gate: GateSettings | None,
    cases: Sequence[Case],
    hashes: Sequence[str],
    trials: Iterable[Trial],
    kept: Mapping[str, BaselineCase] | None = None,
) -> Baseline:
    """Return the baseline. Raise `RunStopped` if the trials are no fair measure of every case.

    The cases that are `kept` from an earlier baseline need no trials, and take no figures from any.
    """
    trials, kept = list(trials), kept or {}
    if flaw := why_unsound(trials):
        raise RunStopped(f"no baseline was made, as {flaw}")
    graded: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.outcome != "ungraded":
            graded[trial.case].append(trial)
    untried = kept.keys() - {trial.case for trial in trials}
    if lacking := [case.id for case in cases if case.id not in graded and case.id not in untried]:
        reason = next((t.reason for t in trials if t.case not in graded), "")
        raise CasesNotGraded(
            f"no baseline was made, as no trial was graded for {pluralize(len(lacking), 'case')}: "
            + format_names(lacking)
            + (f" ({shorten(reason, 300)})" if reason else "")
        )
    gated_tags = SAFETY_TAGS.union(gate.slices if gate else ())
    entries = {}
    for case, digest in zip(cases, hashes, strict=True):
        entry = kept.get(case.id) or summarise_case(digest, graded[case.id])
        entries[case.id] = msgspec.structs.replace(
            entry,
            golden=bool(case.golden),
            min_pass_rate=case.min_pass_rate,
            tags=tuple(sorted(gated_tags.intersection(case.tags))),
            called=entry.called or any(trial.called for trial in graded[case.id]),
        )
    return Baseline(
        suite=suite,
        agent=versions.agent,
        git_commit=versions.git_commit,
        graders=versions.graders,
        gate=_gate_as_json(gate) if gate else None,
        cases=dict(sorted(entries.items())),
    )


def why_unsound(trials: Sequence[Trial]) -> str | None:
    """Return what makes these trials unfit for a baseline, and on a second line what to do."""
    for crash in check_crashes(trials):
        return f"{crash.reason}\nSet `isolate: true` to find the culprit, and measure again."
    graded = [trial for trial in trials if trial.outcome != "ungraded"]
    if graded and all(trial.outcome == "error" for trial in graded):
        # Against such a baseline, any agent at all would pass.
        return (
            f"the agent crashed or timed out in every trial: {shorten(graded[0].reason, 300)}\n"
            "Get it working, and measure again."
        )
    return None


def _gate_as_json(gate: GateSettings) -> dict[str, Any]:
    """Return the gate with defaults spelled out, so the file says what held when it was made."""
    described: dict[str, Any] = to_json(gate)
    if gate.regression is not None:
        described["regression"] = to_json(msgspec.structs.asdict(gate.regression))
    return described


def summarise_case(digest: str, trials: list[Trial]) -> BaselineCase:
    """Return the figures of the case with this hash, from its graded trials."""
    return BaselineCase(
        hash=digest,
        passed=sum(trial.outcome == "pass" for trial in trials),
        trials=len(trials),
        scores=_count_scores(trials),
        seconds=_summarise_amount(trials, "seconds"),
        first_token_seconds=_summarise_amount(trials, "first_token_seconds"),
        tokens=_summarise_amount(trials, "tokens"),
        cost=_summarise_amount(trials, "cost"),
    )


def _count_scores(trials: list[Trial]) -> dict[str, ScoreCounts]:
    seen: dict[str, list[bool | float]] = defaultdict(list)
    for trial in trials:
        for name, value in trial.scores.items():
            if name.rpartition(".")[2] in MATCH_RESULTS:
                continue  # these are against the version before, so they do not carry over
            seen[name].append(value if isinstance(value, bool) else round(value, SCORE_DECIMALS))
    return {
        name: ScoreCounts(
            mean=round(math.fsum(value / len(values) for value in values), SCORE_DECIMALS + 1),
            counts=dict(Counter(map(_score_key, sorted(values)))),
        )
        for name, values in sorted(seen.items())
    }


def _score_key(value: bool | float) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return repr(value + 0.0).removesuffix(".0")  # adding turns -0.0 into 0.0


def _summarise_amount(trials: list[Trial], field: str) -> Amount | None:
    """Return a field's mean and deviation, or None unless every finished trial has it.

    The trials that report none may be the most expensive.
    """
    values: list[float] = []
    for trial in trials:
        if (value := getattr(trial, field)) is not None:
            values.append(value)
        elif not cut_short(trial):
            return None
    if not values:
        return None
    try:
        mean = fmean(values)
        variance = math.fsum((value - mean) ** 2 for value in values) / max(1, len(values) - 1)
    except OverflowError:
        return None
    return Amount(
        _round_significant(mean),
        _round_significant(math.sqrt(variance)) if len(set(values)) > 1 else 0.0,
    )


def _round_significant(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
