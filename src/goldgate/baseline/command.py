"""goldgate baseline"""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from goldgate.baseline.measure import Measured, measure_baseline
from goldgate.baseline.replacing import path_to_write
from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import (
    agent_option,
    engine_option,
    suite_argument,
)
from goldgate.core.text import format_names, pluralize
from goldgate.gate.baseline_file import write_baseline
from goldgate.metrics.catalog import percent
from goldgate.records.baseline import Baseline
from goldgate.report.layout import bold, safe, warning_lines
from goldgate.report.progress import progress_display
from goldgate.run.config import RunConfig
from goldgate.suite.config import SuiteConfig


@subcommand()
@suite_argument
@click.option(
    "--repeats",
    type=click.IntRange(1),
    metavar="N",
    help="Trials a case. Default: enough for the margin, or all that the stored runs have.",
)
@click.option("--from-run", "from_runs", metavar="RUN", multiple=True, help="Count this run.")
@click.option("--from-store", is_flag=True, help="Count all runs of the newest run's version.")
@agent_option
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Trials at once.")
@engine_option
@click.option("--resume", is_flag=True, help="Finish the newest unfinished run.")
def command(
    suite_file: str,
    repeats: int | None,
    from_runs: tuple[str, ...],
    from_store: bool,
    agent: str | None,
    concurrency: int | None,
    engine: str | None,
    resume: bool,
    store: str | None,
) -> Output:
    """Measure the current release, for later runs to be held against.

    With stored runs, the agent is called only for what --repeats asks beyond them.
    """
    go_on = "use --from-store --resume" if from_runs else "add --resume"
    with running(f"Finished trials are in the store; {go_on} to go on."):
        config = SuiteConfig.read(Path(suite_file), agent)
        path = path_to_write(config)
        options = RunConfig(
            store=store, repeats=repeats, concurrency=concurrency, engine=engine, resume=resume
        )
        progress = progress_display(sys.stderr)
        work = measure_baseline(
            config, options, progress, from_runs=from_runs, from_store=from_store
        )
        measured = asyncio.run(work)
        write_baseline(measured.baseline, path)
    return Output(_document(measured, path), _lines(measured, path, config))


def _accuracy(baseline: Baseline) -> float:
    return sum(case.passed / case.trials for case in baseline.cases.values()) / len(baseline.cases)


def _document(measured: Measured, path: Path) -> dict[str, object]:
    cases = measured.baseline.cases
    trials = sum(case.trials for case in cases.values())
    return {
        "file": str(path),
        "suite": measured.baseline.suite,
        "metrics": {
            "cases": len(cases),
            "trials": trials,
            "accuracy": _accuracy(measured.baseline),
        },
        "calls": measured.calls,
        "runs": measured.runs,
        "warnings": measured.warnings,
    }


def _lines(measured: Measured, path: Path, config: SuiteConfig) -> Iterator[str]:
    baseline, gate = measured.baseline, config.settings.gate
    cases = baseline.cases.values()
    fewest, most = min(case.trials for case in cases), max(case.trials for case in cases)
    each = ("" if fewest == most else f"{fewest:,} to ") + pluralize(most, "trial")
    always = sum(case.passed == case.trials for case in cases)
    never = sum(not case.passed for case in cases)
    flaky = len(cases) - always - never
    runs = f"{'run' if len(measured.runs) == 1 else 'runs'} {format_names(measured.runs, 2)}"
    yield bold(f"Baseline of {safe(baseline.suite, 60)}")
    yield f"  accuracy  {percent(_accuracy(baseline))}"
    yield f"  size      {pluralize(len(cases), 'case')}, {each} each"
    yield f"  passed    {always:,} always, {flaky:,} sometimes, {never:,} never"
    yield f"  spent     {pluralize(measured.calls, 'call')}"
    yield f"  from      {runs}"
    yield f"  file      {safe(str(path))}"
    if measured.warnings:
        yield ""
        yield from warning_lines(measured.warnings)
    yield ""
    if gate and gate.regression:
        yield "Commit the file. `goldgate run` now holds each new version against it."
    else:
        yield "To hold new versions against it, add `regression: {}` under `gate`, and commit both."
