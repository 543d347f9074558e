"""goldgate run"""

import asyncio
import sys
from pathlib import Path
from typing import Any

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import (
    LIMIT,
    accept_changes_option,
    accept_option,
    agent_option,
    baseline_ref_option,
    batch_option,
    max_cost_option,
    no_gate_option,
    suite_argument,
    trial_options,
)
from goldgate.cli.own_files import report_no_verdict
from goldgate.report.progress import progress_display
from goldgate.run.commands.outputs import NewRun, Outputs, output_options, refuse_overwriting
from goldgate.run.config import RunConfig, RunHooks, parse_options
from goldgate.run.pipeline import run_suite
from goldgate.suite.config import SuiteConfig


@subcommand()
@suite_argument
@trial_options
@click.option("--shard", metavar="I/N", help="Run one part of N, for `merge` to gate.")
@agent_option
@click.option("--resume", is_flag=True, help="Finish the newest unfinished run.")
@click.option("--resume-run", metavar="RUN", help="Finish this unfinished run.")
@click.option("--repeat-live", is_flag=True, help="Let a trial run again after a live call.")
@click.option("--max-trials", type=click.IntRange(1), metavar="N", help="Stop after so many.")
@max_cost_option
@click.option("--max-minutes", type=LIMIT, metavar="X", help="Stop after so long.")
@click.option("--seed", type=int, metavar="N", help="Fix the regression gate's order of trials.")
@click.option("--read-only", is_flag=True, help="Refuse every tool call that is not read_only.")
@click.option("--record", is_flag=True, help="Call the real tools, and fill their cassettes.")
@click.option(
    "--no-replay", is_flag=True, help="Call the models live, even for a recorded request."
)
@click.option("--against", metavar="REF", help="Compare with this git ref, and need no baseline.")
@baseline_ref_option
@accept_option
@accept_changes_option
@click.option("--dry-run", is_flag=True, help="Check the suite and estimate the run; call nothing.")
@batch_option
@no_gate_option
@output_options
def command(
    suite_file: str,
    agent: str | None,
    dry_run: bool,
    outputs: Outputs,
    **options: Any,
) -> NewRun | Output:
    """Run the agent on the cases, grade it, and gate it."""
    limits = {name: options.pop(f"max_{name}") for name in ("trials", "cost", "minutes")}
    options["budget"] = {name: limit for name, limit in limits.items() if limit is not None}
    options["gate"] = not options.pop("no_gate")
    options["replay"] = not options.pop("no_replay")
    with running("Finished trials are in the store; add --resume to go on."):
        config = SuiteConfig.read(Path(suite_file), agent)
        refuse_overwriting(outputs._asdict(), config, options["store"])
        if dry_run:
            return _estimate(config, parse_options(options))
        hooks = RunHooks(progress=progress_display(sys.stderr))
        run = asyncio.run(run_suite(config, parse_options(options), hooks))
    return NewRun(run, outputs)


def _estimate(config: SuiteConfig, options: RunConfig) -> Output:
    from goldgate.run.estimate import estimate, estimate_lines

    found = asyncio.run(estimate(config, options))
    report_no_verdict("This was a dry run.")
    return Output(found, estimate_lines(found))
