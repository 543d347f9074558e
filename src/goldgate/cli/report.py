"""goldgate report"""

import click

from goldgate.api.run import Run
from goldgate.cli.common import json_option, print_json, print_lines, store_option
from goldgate.cli.outcome import open_store, show, suite_and_run, suite_and_run_arguments
from goldgate.records.text import printable
from goldgate.store.runs import StoredRun


@click.command("report")
@suite_and_run_arguments
@click.option("--list", "listing", is_flag=True, help="List the stored runs, newest first.")
@json_option
@store_option
def command(names: tuple[str, ...], listing: bool, as_json: bool, store: str | None) -> int:
    """Show a stored run, by default the newest.

    RUN is an id, or the start or end of one. The exit code is 0 whatever the run's verdict was.
    """
    suite_file, run_id = suite_and_run(names)
    opened, suite = open_store(suite_file, store)
    found = opened.find(run_id, suite)
    if not listing:
        show(Run(found), as_json)
        return 0
    rows = [_summary(run) for run in opened.runs(suite)]
    if as_json:
        print_json({"runs": rows})
    else:
        print_lines(f"{r['run']}  {r['decision']:<12}  {printable(r['suite'])}" for r in rows)
    return 0


def _summary(run: StoredRun) -> dict[str, str]:
    results, record = run.results(), run.record
    decision = "unfinished" if results is None else results.verdict.decision
    return {
        "run": record.id,
        "suite": record.suite,
        "started": record.started,
        "decision": "not gated" if decision == "pass" and not record.gated else decision,
    }
