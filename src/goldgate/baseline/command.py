"""goldgate baseline"""

import asyncio
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from goldgate.baseline.measure import MeasuredBaseline, measure_baseline
from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import (
    agent_option,
    engine_option,
    suite_argument,
)
from goldgate.core.secrets import redact
from goldgate.core.text import format_names, pluralize
from goldgate.gate.baseline_file import parse_baseline, restore_ids, write_baseline
from goldgate.metrics.catalog import percent
from goldgate.records.baseline import BASELINE_FILE, Baseline
from goldgate.records.errors import BadInput
from goldgate.report.layout import bold, safe, warning_lines
from goldgate.report.progress import progress_display
from goldgate.run.baseline import OWN_FILE, baseline_path, read_baseline_bytes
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


def _document(measured: MeasuredBaseline, path: Path) -> dict[str, object]:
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


def _lines(measured: MeasuredBaseline, path: Path, config: SuiteConfig) -> Iterator[str]:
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


def path_to_write(config: SuiteConfig) -> Path:
    """Return the baseline's path, after checking that the file can and may be written."""
    path = Path(os.path.relpath(baseline_path(config)))
    _check_writable(path)
    _check_replaceable(path, config)
    return path


def _check_writable(path: Path) -> None:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        remedy = "Check the folder's rights, or set gate.regression.baseline."
        raise BadInput("the baseline cannot be written there", remedy=remedy, file=path)


def _check_replaceable(path: Path, config: SuiteConfig) -> None:
    """Raise `BadInput` unless the file is this suite's own baseline, whole or damaged."""
    if not path.exists():
        return
    data, name = read_baseline_bytes(path), config.settings.name
    try:
        old = parse_baseline(data, file=str(path))
    except BadInput:
        if path.name == BASELINE_FILE or not data.strip() or b'"format"' in data[:200]:
            return
        remedy = "Delete it, or name another file with gate.regression.baseline."
        raise BadInput("this is not a baseline, so it is kept", remedy=remedy, file=path) from None
    cases = config.cases().cases
    known = restore_ids(old, lambda: cases).cases
    if old.suite not in (name, redact(name)):
        whose = f"'{old.suite}', not '{name}'"
    elif not any(case.id in known for case in cases):
        whose = "it has none of this suite's cases"
    else:
        return
    raise BadInput(
        f"this baseline is from another suite ({whose}), so it is kept",
        remedy=f"{OWN_FILE}. If that suite is gone or renamed, delete the file.",
        file=path,
    )
