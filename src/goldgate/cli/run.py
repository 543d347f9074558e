"""goldgate run"""

import sys

import click

from goldgate.api.suite import load
from goldgate.cli.common import json_option, store_option, suite_argument
from goldgate.cli.outcome import (
    accept_changes_option,
    baseline_ref_option,
    deliver,
    no_gate_option,
    running,
)
from goldgate.cli.outputs import check_outputs, output_options
from goldgate.report.progress import progress_display


@click.command("run")
@suite_argument
@click.option("--case", "ids", metavar="ID", multiple=True, help="Only this case; may be a glob.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag.")
@click.option("--golden-only", is_flag=True, help="Only the golden cases.")
@click.option("--repeats", type=click.IntRange(1), metavar="N", help="Trials a case.")
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Trials at once.")
@click.option("--agent", metavar="FILE.py:FUNCTION", help="Use this agent, not the suite's.")
@click.option("--resume", is_flag=True, help="Finish the newest unfinished run.")
@click.option("--max-trials", type=click.IntRange(1), metavar="N", help="Stop after so many.")
@click.option("--max-cost", type=click.FloatRange(0), metavar="X", help="Stop at this cost.")
@click.option("--max-minutes", type=click.FloatRange(0), metavar="X", help="Stop after so long.")
@click.option("--seed", type=int, metavar="N", help="Fix the regression gate's order of trials.")
@click.option("--read-only", is_flag=True, help="Refuse every tool call that is not read_only.")
@click.option("--record", is_flag=True, help="Call the real tools, and fill their cassettes.")
@baseline_ref_option
@accept_changes_option
@no_gate_option
@output_options
@json_option
@store_option
def command(
    suite_file: str,
    ids: tuple[str, ...],
    tags: tuple[str, ...],
    golden_only: bool,
    repeats: int | None,
    concurrency: int | None,
    agent: str | None,
    resume: bool,
    max_trials: int | None,
    max_cost: float | None,
    max_minutes: float | None,
    seed: int | None,
    read_only: bool,
    record: bool,
    baseline_ref: str | None,
    accept_changes: bool,
    no_gate: bool,
    junit: str | None,
    markdown: str | None,
    as_json: bool,
    store: str | None,
) -> int:
    """Run the agent on the cases, grade it, and gate it."""
    check_outputs(junit, markdown)
    limits = {"trials": max_trials, "cost": max_cost, "minutes": max_minutes}
    with running("Finished trials are in the store; add --resume to go on."):
        suite = load(suite_file)
        if agent:
            suite._source.use_agent(agent)
        run = suite.run(
            store=store,
            repeats=repeats,
            concurrency=concurrency,
            ids=ids,
            tags=tags,
            golden_only=golden_only,
            gate=not no_gate,
            resume=resume,
            baseline_ref=baseline_ref,
            accept_changes=accept_changes,
            budget={name: limit for name, limit in limits.items() if limit is not None},
            read_only=read_only,
            record=record,
            seed=seed,
            progress=progress_display(sys.stderr),
        )
    return deliver(run, as_json, junit, markdown)
