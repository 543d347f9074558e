"""goldgate run"""

import sys

import click

from goldgate.api.suite import load
from goldgate.cli.common import json_option, store_option, suite_argument
from goldgate.cli.outcome import no_gate_option, running, show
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
@no_gate_option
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
    no_gate: bool,
    as_json: bool,
    store: str | None,
) -> int:
    """Run the agent on the cases, grade it, and gate it."""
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
            progress=progress_display(sys.stderr),
        )
    return show(run, as_json)
