"""goldgate regrade"""

import asyncio
import sys
from pathlib import Path

from goldgate.cli.command import running, subcommand
from goldgate.cli.options import (
    accept_changes_option,
    accept_option,
    baseline_ref_option,
    batch_option,
    max_cost_option,
    no_gate_option,
    suite_and_run,
    suite_and_run_arguments,
)
from goldgate.records.settings import Budget
from goldgate.report.progress import progress_display
from goldgate.run.commands.outputs import NewRun, Outputs, output_options, refuse_overwriting
from goldgate.run.config import RunConfig, RunHooks
from goldgate.run.pipeline import regrade_run
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig


@subcommand()
@suite_and_run_arguments
@baseline_ref_option
@accept_option
@accept_changes_option
@batch_option
@max_cost_option
@no_gate_option
@output_options
def command(
    names: tuple[str, ...],
    baseline_ref: str | None,
    accept: tuple[str, ...],
    accept_changes: bool,
    batch: bool,
    max_cost: float | None,
    no_gate: bool,
    outputs: Outputs,
    store: str | None,
) -> NewRun:
    """Grade a stored run again, without calling the agent.

    The run's traces (by default the newest run's) meet the suite's present expectations, graders
    and gate. The result is a new run; the old one stays as it was.
    """
    suite_file, run_id = suite_and_run(names)
    with running("The stored run is unchanged."):
        config = SuiteConfig.read(Path(suite_file or DEFAULT_FILE))
        refuse_overwriting(outputs._asdict(), config, store)
        options = RunConfig(
            store=store,
            gated=not no_gate,
            batch=batch,
            budget=Budget(cost=max_cost),
            baseline_ref=baseline_ref,
            accept=accept,
            accept_changes=accept_changes,
        )
        hooks = RunHooks(progress=progress_display(sys.stderr))
        run = asyncio.run(regrade_run(config, options, run_id, hooks))
    return NewRun(run, outputs)
