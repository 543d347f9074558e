"""goldgate report"""

import click

from goldgate.cli.common import print_json, print_lines
from goldgate.cli.options import json_option, store_option, suite_and_run, suite_and_run_arguments
from goldgate.core.text import printable
from goldgate.records.history import History
from goldgate.report.history import history_lines
from goldgate.run.commands.outcome import open_store, show
from goldgate.run.commands.outputs import Outputs, output_options, print_export, write_outputs
from goldgate.run.history import decision_of, history
from goldgate.run.result import Run
from goldgate.store.runs import StoredRun

USUAL_LAST = 10


@click.command("report")
@suite_and_run_arguments
@click.option("--list", "listing", is_flag=True, help="List the stored runs, newest first.")
@click.option(
    "--history",
    "over_time",
    is_flag=True,
    help="Show each metric over past runs, and the least reliable cases.",
)
@click.option(
    "--last",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How many runs --history covers. Default: {USUAL_LAST}.",
)
@output_options
@json_option
@store_option
def command(
    names: tuple[str, ...],
    listing: bool,
    over_time: bool,
    last: int | None,
    outputs: Outputs,
    as_json: bool,
    store: str | None,
) -> int:
    """Show a stored run, by default the newest.

    RUN is an id, or the start or end of one. The exit code is 0 whatever the run's verdict was.
    """
    suite_file, run_id = suite_and_run(names)
    if last and not over_time:
        raise click.UsageError("--last goes with --history.")
    if over_time and (listing or run_id):
        raise click.UsageError("--history covers the newest runs; it takes no RUN and no --list.")
    if (listing or over_time) and any(outputs):
        raise click.UsageError(
            "--junit, --markdown, --html, --csv and --jsonl describe one run, not a list of runs."
        )
    opened, suite = open_store(suite_file, store, outputs._asdict())
    found = opened.find(run_id, suite)
    if over_time:
        _show_history(history(opened.runs(found.record.suite), last or USUAL_LAST), as_json)
    elif listing:
        _show_list(opened.runs(suite), as_json)
    else:
        run = Run(found)
        write_outputs(run, outputs, job_summary=False)
        show(run, as_json, err=outputs.take_stdout)
        print_export(run, outputs)
    return 0


def _show_history(past: History, as_json: bool) -> None:
    if as_json:
        print_json(past)
    else:
        print_lines(history_lines(past))


def _show_list(runs: list[StoredRun], as_json: bool) -> None:
    rows = [
        {
            "run": run.record.id,
            "suite": run.record.suite,
            "started": run.record.started,
            "decision": decision_of(run, run.results()),
        }
        for run in runs
    ]
    if as_json:
        print_json({"runs": rows})
    else:
        print_lines(f"{r['run']}  {r['decision']:<12}  {printable(r['suite'])}" for r in rows)
