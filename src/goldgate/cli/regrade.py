"""goldgate regrade"""

import sys

import click

from goldgate.api.source import DEFAULT_FILE
from goldgate.api.suite import load
from goldgate.cli.common import json_option, store_option
from goldgate.cli.outcome import (
    no_gate_option,
    running,
    show,
    suite_and_run,
    suite_and_run_arguments,
)
from goldgate.report.progress import progress_display


@click.command("regrade")
@suite_and_run_arguments
@no_gate_option
@json_option
@store_option
def command(names: tuple[str, ...], no_gate: bool, as_json: bool, store: str | None) -> int:
    """Grade a stored run again, without calling the agent.

    The run's traces (by default the newest run's) meet the suite's present expectations, graders
    and gate. The result is a new run; the old one stays as it was.
    """
    suite_file, run_id = suite_and_run(names)
    with running("The stored run is unchanged."):
        run = load(suite_file or DEFAULT_FILE).regrade(
            run_id, store=store, gate=not no_gate, progress=progress_display(sys.stderr)
        )
    return show(run, as_json)
