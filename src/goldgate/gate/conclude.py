"""From a run's trials to its results."""

import glob
import shlex
from collections.abc import Sequence

import msgspec

from goldgate.core.shapes import convert
from goldgate.core.text import format_names, pluralize
from goldgate.gate.advice import (
    warn_of_unchecked_actions,
    warn_of_weak_limits,
)
from goldgate.gate.changes import changes_check
from goldgate.gate.decide import decide, verdict_of
from goldgate.gate.regression.wiring import (
    fewest_rounds,
    findings_of,
    sequential_test,
)
from goldgate.metrics.actions import tool_use
from goldgate.metrics.catalog import JUDGE_TOTALS, duration, format_metric
from goldgate.metrics.measure import label_fields, measure
from goldgate.metrics.opportunities import opportunities
from goldgate.metrics.scores import score_figures
from goldgate.records.baseline import Baseline
from goldgate.records.calibration import Standing
from goldgate.records.case import Case
from goldgate.records.results import Check, Figures, Measures, Results
from goldgate.records.run import RunRecord
from goldgate.records.settings import Settings
from goldgate.records.trial import Trial


def conclude(
    record: RunRecord,
    cases: Sequence[Case],
    hashes: Sequence[str],
    baseline: Baseline | None,
    trials: Sequence[Trial],
    *,
    seconds: float | None = None,
    out_of_budget: str | None = None,
) -> Results:
    """The same trials always give the same results, whatever order they came in."""
    settings = convert(record.settings, Settings)
    counted, missing, found = trials, max(0, record.planned - len(trials)), None
    gate = None
    if baseline and settings.gate:
        rounds = fewest_rounds(settings.gate, record.repeats or settings.repeats or 1)
        gate = sequential_test(
            settings.gate, cases, hashes, baseline, rounds=rounds, seed=record.seed
        )
    if gate:
        found = findings_of(gate, trials, once=record.seed is None)
        counted = [trial for trial in trials if not trial.rerun]
        if record.seed is not None:
            needed = {case.id: max(rounds, case.fewest_trials) for case in cases}
            missing = sum(needed.values()) - sum(t.repeat < needed[t.case] for t in trials)
    early = bool(found and found.figures.stopped_early)
    measures = measure(cases, counted, positive_class=settings.positive_class)
    if len(counted) < len(trials):  # totals count all that was paid for
        judging = score_figures(trials)
        measures.metrics |= {name: judging[name][0] for name in JUDGE_TOTALS if name in judging}
        measures.metrics["trials"] = len(trials)
    verdict = decide(
        settings.gate,
        cases,
        trials,
        measures,
        positive_class=settings.positive_class,
        selection=record.selection,
        gated=record.gated,
        missing=missing,
        compared=list(found.checks()) if found else None,
        paired=found.paired if found else (),
        stopped_early=early,
    )
    calibrated = _apply_standing(record.calibration, counted, measures, gated=record.gated)
    checks = verdict.checks + calibrated
    more = (found.figures.more_trials or 0) if found and record.seed is not None else 0
    complete = not (missing or more) or (verdict.decision == "block" and found is not None)
    if record.verdict_known:
        checks, complete = [check for check in checks if check.name == "regression"], True
    if out_of_budget and not complete:
        checks.append(_budget_check(out_of_budget, max(missing, more), measures.metrics))
    if strays := record.strays:
        checks.append(Check("stray", "inconclusive", "; ".join(strays[:3])))
    if record.changes and (check := changes_check(record.changes)):
        checks = [check] if record.changes.blocking and record.verdict_known else [check, *checks]

    used, advice = tool_use(counted), []
    if not record.selection.shard:  # `merge` advises, once for all shards
        advice = warn_of_unchecked_actions(settings.gate, cases, counted, used)
        advice += warn_of_weak_limits(settings.gate, cases, counted, settings.tools)

    def rerun(case: str) -> str:
        return shlex.join([*record.rerun, "--case", glob.escape(case)])

    results = Results(
        **msgspec.structs.asdict(measures),
        run=record.id,
        suite=record.suite,
        started=record.started,
        seconds=seconds,
        complete=complete,
        selection=record.selection,
        versions=record.versions,
        verdict=verdict_of(checks, record.gated),
        improvement_opportunities=opportunities(cases, trials, rerun=rerun),
        warnings=[
            *record.warnings,
            *(found.warnings() if found else ()),
            *advice,
            *_rerun_notes(trials),
            *_regrade_note(record, trials),
        ],
        regraded_from=record.regraded_from,
        regression=found.figures if found else None,
        changes=record.changes,
        strays=strays,
        lucky=list(dict.fromkeys(trial.case for trial in trials if trial.lucky)),
        tools=used,
        shard=record.as_shard(),
        merged_from=record.merged_from,
        label_fields=label_fields(counted),
    )
    return record.qualify(results)


def _apply_standing(
    standing: Standing | None, trials: Sequence[Trial], measures: Measures, *, gated: bool
) -> list[Check]:
    """Adds `corrected_accuracy` to `measures`, and returns the checks."""
    if standing is None:
        return []
    if standing.judge and standing.rates:
        from goldgate.metrics.corrected import corrected_accuracy

        name = "corrected_accuracy"
        found = corrected_accuracy(trials, standing.judge, standing.rates)
        measures.metrics[name], measures.intervals[name] = found
    return standing.checks if gated else []


def _budget_check(reached: str, more: int, metrics: Figures) -> Check:
    cost, seconds = metrics.get("mean_cost"), metrics.get("mean_seconds")
    takes = [pluralize(more, "more trial")]
    takes += [f"{format_metric('mean_cost', more * cost)} in cost"] if cost else []
    takes += [f"{duration(more * seconds)} of the agent's time"] if seconds else []
    reason = f"{reached}; it would take about {', '.join(takes)}. Lift it, and add --resume"
    return Check("budget", "inconclusive", reason)


def _regrade_note(record: RunRecord, trials: Sequence[Trial]) -> list[str]:
    answered = sum(
        trial.outcome == "ungraded" and trial.error is None and trial.conduct is None
        for trial in trials
    )
    if not answered:
        return []
    return [
        f"{pluralize(answered, 'answer')} could not be graded. Once the grader works, this "
        f"completes the run without calling the agent: goldgate regrade {record.id}"
    ]


def _rerun_notes(trials: Sequence[Trial]) -> list[str]:
    rerun: dict[str, list[str]] = {}
    for trial in trials:
        if trial.incident and trial.incident.rerun:
            rerun.setdefault(trial.incident.cause, []).append(trial.case)
    return [
        f"{pluralize(len(ids), 'trial')} ran again, each alone, because {cause}: "
        f"{format_names(ids)}. Set `isolate: true` if what the agent does by itself must never "
        "repeat."
        for cause, ids in rerun.items()
    ]
