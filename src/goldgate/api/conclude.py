"""From a run's trials to its results."""

import glob
import shlex
from collections.abc import Sequence

import msgspec

from goldgate.gate.decide import decide
from goldgate.metrics.measure import measure
from goldgate.metrics.opportunities import opportunities
from goldgate.records.case import Case
from goldgate.records.results import Results
from goldgate.records.run import RunRecord
from goldgate.records.settings import Settings
from goldgate.records.shapes import convert
from goldgate.records.text import count, some
from goldgate.records.trial import Trial


def conclude(
    record: RunRecord, cases: Sequence[Case], trials: Sequence[Trial], *, seconds: float | None
) -> Results:
    settings = convert(record.settings, Settings)
    missing = max(0, record.planned - len(trials))
    measures = measure(cases, trials, positive_class=settings.positive_class)
    verdict = decide(
        settings.gate,
        cases,
        trials,
        measures,
        positive_class=settings.positive_class,
        selection=record.selection,
        gated=record.gated,
        missing=missing,
    )

    def rerun(case: str) -> str:
        return shlex.join([*record.rerun, "--case", glob.escape(case)])

    return Results(
        **msgspec.structs.asdict(measures),
        run=record.id,
        suite=record.suite,
        started=record.started,
        seconds=seconds,
        complete=not missing,
        selection=record.selection,
        versions=record.versions,
        verdict=verdict,
        improvement_opportunities=opportunities(cases, trials, rerun=rerun),
        warnings=record.warnings + _rerun_notes(trials),
        regraded_from=record.regraded_from,
    )


def _rerun_notes(trials: Sequence[Trial]) -> list[str]:
    rerun: dict[str, list[str]] = {}
    for trial in trials:
        if trial.incident and trial.incident.rerun:
            rerun.setdefault(trial.incident.cause, []).append(trial.case)
    return [
        f"{count(len(ids), 'trial')} ran again, each alone, because {cause}: {some(ids)}. "
        "Set `isolate: true` if the agent's effects must never repeat."
        for cause, ids in rerun.items()
    ]
