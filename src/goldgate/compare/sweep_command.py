"""goldgate sweep"""

import asyncio
import sys
from pathlib import Path

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import LIMIT, suite_argument
from goldgate.compare.sweep import list_variants, sweep
from goldgate.compare.sweep_output import sweep_lines
from goldgate.records.results import Selection
from goldgate.records.settings import Budget
from goldgate.report.layout import safe
from goldgate.report.progress import Progress, progress_display
from goldgate.run.config import RunConfig
from goldgate.suite.config import SuiteConfig


@subcommand()
@suite_argument
@click.option("--model", "models", metavar="VENDOR/NAME", multiple=True, help="A model to try.")
@click.option("--prompt", "prompts", metavar="FILE", multiple=True, help="Tried with each model.")
@click.option("--agent", "agents", metavar="FILE.py:FUNCTION", multiple=True, help="Another agent.")
@click.option("--case", "ids", metavar="ID", multiple=True, help="Only this case; may be a glob.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag.")
@click.option("--repeats", type=click.IntRange(1), metavar="N", help="Trials a case.")
@click.option("--concurrency", type=click.IntRange(1), metavar="N", help="Trials at once.")
@click.option("--max-cost", type=LIMIT, metavar="X", help="For each variant.")
def command(
    suite_file: str,
    models: tuple[str, ...],
    prompts: tuple[str, ...],
    agents: tuple[str, ...],
    ids: tuple[str, ...],
    tags: tuple[str, ...],
    repeats: int | None,
    concurrency: int | None,
    max_cost: float | None,
    store: str | None,
) -> Output:
    """Run the suite on several models, prompts or agents, and compare them.

    Give each option as often as you like. The exit code is 0 whichever variant is best, and 3 if
    the run of any is broken.
    """
    options = RunConfig(
        store=store,
        selection=Selection(ids=list(ids), tags=list(tags)),
        repeats=repeats,
        concurrency=concurrency,
        budget=Budget(cost=max_cost),
    )
    with running("Finished runs are in the store; see: goldgate report --list"):
        config = SuiteConfig.read(Path(suite_file))
        variants = list_variants(config, models=models, prompts=prompts, agents=agents)

        def announce(name: str) -> Progress | None:
            place = f"{list(variants).index(name) + 1} of {len(variants)}"
            click.echo(f"Variant {place}: {safe(name, 100)}", err=True)
            return progress_display(sys.stderr)

        found = asyncio.run(sweep(variants, options, announce))
    whole = found.comparisons and not any(variant.broken for variant in found.variants)
    return Output(found, sweep_lines(found), "pass" if whole else "inconclusive")
