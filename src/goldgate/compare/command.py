"""goldgate compare"""

import os
from functools import cache
from pathlib import Path

import click

from goldgate.cli.command import Output, subcommand
from goldgate.compare.comparison import ComparedRun, compare, to_compared_run
from goldgate.compare.output import comparison_lines
from goldgate.files.text import extension
from goldgate.records.errors import BadInput
from goldgate.run.commands.outcome import open_store
from goldgate.run.results_file import read_results
from goldgate.suite.config import SuiteConfig


@subcommand()
@click.argument("names", metavar="[SUITE] A B [C]...", nargs=-1)
def command(names: tuple[str, ...], store: str | None) -> Output:
    """Compare runs, case by case: B against A, and any others against A too.

    Each is a results file, as `run --json` prints it, or a stored run's id, or the start or end
    of one. The exit code is 0 whichever run is better.
    """
    suite_file = names[0] if names and _is_suite(names[0], len(names)) else None
    names = names[1:] if suite_file else names
    if len(names) < 2:
        raise click.UsageError("Name at least two runs, by id or results file.")
    opened = cache(lambda: open_store(suite_file, store))  # files alone need no suite or store
    if suite_file:
        opened()

    def load(name: str) -> ComparedRun:
        if os.path.exists(name) or "." in name or os.sep in name:  # no id has these
            return read_results(Path(name))
        runs, suite = opened()
        return to_compared_run(runs.find(name, suite))

    found = compare([load(name) for name in names])
    return Output(found[0] if len(found) == 1 else {"comparisons": found}, comparison_lines(found))


def _is_suite(name: str, names: int) -> bool:
    """A suite file may be JSON too, and then only its content tells it from results."""
    if extension(Path(name)) in (".yaml", ".yml"):
        return True
    if names < 3 or not os.path.isfile(name):
        return False
    try:
        SuiteConfig.read(Path(name))
    except BadInput:
        return False
    return True
