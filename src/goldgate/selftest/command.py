"""goldgate selftest"""

import asyncio
from pathlib import Path

import click

from goldgate.cli.common import EXIT_CODES, print_json, print_lines
from goldgate.cli.options import json_option, store_option, suite_argument
from goldgate.core.text import pluralize
from goldgate.run.commands.outcome import running
from goldgate.selftest.output import selftest_lines
from goldgate.selftest.run import selftest
from goldgate.suite.config import SuiteConfig


@click.command("selftest")
@suite_argument
@json_option
@store_option
def command(suite_file: str, as_json: bool, store: str | None) -> int:
    """Check that the suite can fail, by grading agents that are known to be bad.

    It also finds cases whose own answer fails or is given away, and duplicates. Your agent and
    your live tools are never called. A weak suite exits with 1.
    """
    config = SuiteConfig.read(Path(suite_file))
    with running("Judges' replies so far are cached."):
        found = asyncio.run(selftest(config, store=store, announce=_announce))
    if as_json:
        print_json(found)
    else:
        print_lines(selftest_lines(found))
    return EXIT_CODES["block" if found.decision == "weak" else found.decision]


def _announce(calls: int) -> None:
    if calls:
        click.echo(
            f"This makes at most {pluralize(calls, 'judge call')}, not counting retries.", err=True
        )
