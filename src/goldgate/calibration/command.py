"""goldgate calibrate"""

import asyncio
from pathlib import Path

import click

from goldgate.calibration.calibrate import calibrate, pick_sample
from goldgate.calibration.labels import labels_in, reviews_of
from goldgate.calibration.output import calibration_lines
from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import suite_and_run, suite_and_run_arguments
from goldgate.core.text import pluralize, printable
from goldgate.store.location import store_flags
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig

_UNTOUCHED = "Nothing was written."


@subcommand()
@suite_and_run_arguments
@click.option("--grader", metavar="NAME", help="Hold this grader alone.")
@click.option(
    "--labels", metavar="FILE", help="Take the labels from a filled-in sample, or another table."
)
@click.option("--reviews", is_flag=True, help="Take the labels from the run's review queue.")
@click.option("--save", is_flag=True, help="Keep the error rates in goldgate.calibration.json.")
@click.option("--sample", metavar="N", type=click.IntRange(min=1), help="Pick N trials to label.")
@click.option("--out", metavar="FILE", help="The CSV that --sample writes.")
@click.option("--seed", type=int, metavar="N", help="Of the sample. Default: 0.")
def command(
    names: tuple[str, ...],
    grader: str | None,
    labels: str | None,
    reviews: bool,
    save: bool,
    sample: int | None,
    out: str | None,
    seed: int | None,
    store: str | None,
) -> Output:
    """Hold the graders against outside labels, and correct accuracy for their errors.

    The suite's recording, or a stored run (by default the newest), meets the present graders. The
    agent is never called. Labels are the traces' own, or else the run's reviews, unless --labels
    or --reviews chooses.
    """
    suite_file, run_id = suite_and_run(names)
    if (sample is None) != (out is None):
        raise click.UsageError("--sample N and --out FILE go together.")
    if sample is None and seed is not None:
        raise click.UsageError("--seed goes with --sample.")
    if reviews and (labels is not None or sample is not None):
        raise click.UsageError("--reviews goes with neither --labels nor --sample.")
    if sample is not None and (labels is not None or save):
        raise click.UsageError("Pick a sample first. --labels and --save come once it is labelled.")
    config = SuiteConfig.read(Path(suite_file or DEFAULT_FILE))

    if sample is not None and out is not None:
        work = pick_sample(
            config, run_id, size=sample, out=Path(out), seed=seed or 0, grader=grader, store=store
        )
        with running(_UNTOUCHED):
            picked, trials = asyncio.run(work)
        flags = [*["--grader", grader] * bool(grader), *store_flags(store)]
        lines = (
            f"Wrote {picked:,} of {pluralize(trials, 'trial')} to {out}, in random order.",
            "Write yes or no in its `label` column: is the answer right?",
            f"Then: {config.command('calibrate', '--labels', out, *map(str, flags))}",
        )
        return Output({"sample": picked, "trials": trials, "file": out}, map(printable, lines))

    if labels is None:
        given = reviews_of(config, run_id, store, asked=reviews)
    else:
        given = labels_in(Path(labels))
    with running(_UNTOUCHED):
        found = asyncio.run(
            calibrate(config, run_id, grader=grader, labels=given, save=save, store=store)
        )
    return Output(
        found, calibration_lines(found), "inconclusive" if found.agreement is None else "pass"
    )
