"""Points to the suites in the folders below, for a command that was given none."""

import shlex
import sys
from glob import glob

import click

from goldgate.cli.main import cli
from goldgate.suite.config import DEFAULT_FILE

_MOST_SHOWN = 5


def nearby_advice() -> str | None:
    """The command that was typed, once for each suite a level or two down."""
    found = [name for depth in (1, 2) for name in sorted(glob("*/" * depth + DEFAULT_FILE))]
    suites = [name for name in found if not name.startswith("node_modules")]
    verb, *others = sys.argv[1:] or [""]
    command = cli.get_command(click.Context(cli), verb)
    if not suites or command is None:
        return None
    by_flag = any("--suite" in parameter.opts for parameter in command.params)
    start, rest = ["goldgate", verb, *["--suite"] * by_flag], " ..." * bool(others)
    lines = [f"  {shlex.join([*start, name])}{rest}" for name in suites[:_MOST_SHOWN]]
    return "\n".join(["Name the suite, which is in a folder below:", *lines])
