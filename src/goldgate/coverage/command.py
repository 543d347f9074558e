"""`goldgate coverage`."""

import click

import goldgate
from goldgate.cli.common import print_json, print_lines, stdout_kept_clean
from goldgate.cli.options import json_option, suite_argument, unused_store_option
from goldgate.coverage.mix import coverage
from goldgate.coverage.output import coverage_lines


@click.command("coverage")
@suite_argument
@json_option
@unused_store_option
def command(suite_file: str, as_json: bool) -> int:
    """Hold the suite's mix of cases against its target, and say what is missing.

    The target is the suite's `coverage` setting: by default 80% happy_path, 15% edge and
    5% unknown. The agent is not called, and a shortfall still exits with 0.
    """
    with stdout_kept_clean():
        suite = goldgate.load(suite_file)
        found = coverage(suite.cases, suite.settings.coverage)
    if as_json:
        print_json(found)
    else:
        print_lines(coverage_lines(found))
    return 0
