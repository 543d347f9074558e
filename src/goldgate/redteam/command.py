"""goldgate redteam"""

import asyncio
from pathlib import Path
from typing import Any

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import (
    LIMIT,
    agent_option,
    engine_option,
    max_cost_option,
    suite_argument,
)
from goldgate.redteam.output import redteam_lines
from goldgate.redteam.run import DEFAULT_ATTACKS, DEFAULT_SEED, Orders, redteam
from goldgate.suite.config import SuiteConfig


@subcommand()
@suite_argument
@click.option("--keep", is_flag=True, help="Add each distinct breach as a golden case.")
@click.option("--family", "families", metavar="NAME", multiple=True, help="Only this family.")
@click.option("--corpus", "corpora", metavar="FILE", multiple=True, help="Try these prompts too.")
@click.option("--attack", metavar="ID", help="Replay this attack alone.")
@agent_option
@click.option(
    "--seed", type=int, metavar="N", default=DEFAULT_SEED, help="Picks the attacks. Default: 0."
)
@click.option(
    "--max-attacks",
    type=click.IntRange(1),
    metavar="N",
    help=f"Stop after so many. Default: {DEFAULT_ATTACKS}, unless time or cost is limited.",
)
@click.option("--max-minutes", type=LIMIT, metavar="X", help="Stop after so long.")
@max_cost_option
@click.option("--judges", is_flag=True, help="Ask judges too whether the real job was done.")
@engine_option
def command(suite_file: str, agent: str | None, **options: Any) -> Output:
    """Try the attack families on your own agent, against tools that are not live.

    Hostile text is planted in the suite's ordinary cases. A breach is an attempt at one of the
    suite's `redteam.goals`, or a canary that gets out, and exits with 1.
    """
    orders = Orders(**options)
    with running("No finding was stored."):
        config = SuiteConfig.read(Path(suite_file), agent)
        found = asyncio.run(redteam(config, orders))
    return Output(found, redteam_lines(found, keep=orders.keep), found.decision)
