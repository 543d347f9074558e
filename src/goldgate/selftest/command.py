"""goldgate selftest"""

import asyncio
from pathlib import Path

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import suite_argument
from goldgate.core.text import pluralize
from goldgate.selftest.output import selftest_lines
from goldgate.selftest.run import selftest
from goldgate.suite.config import SuiteConfig


@subcommand()
@suite_argument
def command(suite_file: str, store: str | None) -> Output:
    """Check that the suite can fail, by grading agents that are known to be bad.

    It also finds cases whose own answer fails or is given away, and duplicates. Your agent and
    your live tools are never called. A weak suite exits with 1.
    """
    config = SuiteConfig.read(Path(suite_file))
    with running("Judges' replies so far are cached."):
        found = asyncio.run(selftest(config, store=store, announce=_announce))
    return Output(
        found, selftest_lines(found), "block" if found.decision == "weak" else found.decision
    )


def _announce(calls: int) -> None:
    if calls:
        click.echo(
            f"This makes at most {pluralize(calls, 'judge call')}, not counting retries.", err=True
        )
