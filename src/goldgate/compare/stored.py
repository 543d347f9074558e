"""Stored runs, made ready for a comparison."""

from goldgate.compare.records import ComparedRun
from goldgate.run.result import Run
from goldgate.store.runs import StoredRun


def to_compared_run(stored: StoredRun) -> ComparedRun:
    run = Run(stored)
    results = run.results
    return ComparedRun(
        name=run.id,
        run=run.id,
        trials=run.counted_trials,
        case_hashes={case.id: digest for case, digest in stored.cases()},
        graders=results.versions.graders,
        complete=results.complete,
        stopped_early=bool(results.regression and results.regression.stopped_early),
    )
