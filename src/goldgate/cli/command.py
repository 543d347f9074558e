"""What every command has in common: `--json`, `--store`, printing and the exit code."""

import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any, NoReturn, Protocol

import click

from goldgate.cli.options import USUAL_SUITE, json_option, store_option, unused_store_option
from goldgate.cli.own_files import report_no_verdict
from goldgate.cli.printing import print_json, print_lines, stdout_kept_clean
from goldgate.core.text import printable
from goldgate.records.errors import EXIT_CODES, INCONCLUSIVE, BadInput

_MOST_SUITES_SHOWN = 5


class Printable(Protocol):
    def show(self, as_json: bool) -> int:
        """Print the result, and return the exit code."""


class Output:
    """The result of a command.

    `record` is what `--json` prints, and `lines` what is printed otherwise. Lines that are wrapped
    to the terminal's width must come from a generator, as stdout is redirected until the command
    returns. `decision` is a key of `EXIT_CODES`. `notes` go to stderr, after either form.
    """

    def __init__(
        self,
        record: object,
        lines: Iterable[str],
        decision: str = "pass",
        *,
        notes: Iterable[str] = (),
    ) -> None:
        self.record = record
        self.lines = lines
        self.decision = decision
        self.notes = notes

    def show(self, as_json: bool) -> int:
        if as_json:
            print_json(self.record)
        else:
            print_lines(self.lines)
        for note in self.notes:
            click.echo(printable(note), err=True)
        return EXIT_CODES[self.decision]


def subcommand(
    *, store: bool = True, own_stdout: bool = False, epilog: str | None = None
) -> Callable[[Callable[..., Printable | int]], click.Command]:
    """Make a command of a function that returns an `Output`. Its name is in `cli.main.COMMANDS`.

    The function is given `store`, unless that is False. While it works, whatever users' code prints
    goes to stderr. With `own_stdout` it does not: such a function may print as it goes, and return
    a bare exit code.
    """

    def decorate(function: Callable[..., Printable | int]) -> click.Command:
        @wraps(function)
        def call(as_json: bool, **options: Any) -> int:
            try:
                with nullcontext() if own_stdout else stdout_kept_clean():
                    result = function(**options)
            except BadInput as error:
                if error.file == USUAL_SUITE and not os.path.exists(USUAL_SUITE):
                    error.remedy = suggest_nearby_suites() or error.remedy
                raise
            return result if isinstance(result, int) else result.show(as_json)

        made = json_option(click.command(epilog=epilog)(call))
        if any(parameter.name == "store" for parameter in made.params):
            return made
        return store_option(made) if store else unused_store_option(made)

    return decorate


def wants_json() -> bool:
    """Return whether the running command was given `--json`."""
    return bool(click.get_current_context().params["as_json"])


@contextmanager
def running(hint: str) -> Iterator[None]:
    """Set the process up for running users' code. `hint` is shown if the work is interrupted."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    leave, process = os._exit, os.getpid()

    def leave_without_a_verdict(status: int) -> NoReturn:
        if os.getpid() != process:
            leave(status)
        # Otherwise exit code 0 from a grader would read as a pass.
        error = f"a grader called os._exit({status}). {hint}"
        os.write(2, f"Error: {error}\n".encode())
        report_no_verdict(error)
        leave(INCONCLUSIVE)

    os._exit = leave_without_a_verdict
    try:
        yield
    except KeyboardInterrupt as interrupt:
        # The work that was cancelled may have noted a better way to go on.
        hint = printable(getattr(interrupt.__context__, "__notes__", [hint])[-1])
        print(f"\nInterrupted. {hint}", end="", file=sys.stderr)
        raise
    finally:
        os._exit = leave


def suggest_nearby_suites() -> str | None:
    """Return a remedy that repeats the running command for each suite a level or two down."""
    from glob import glob

    found = [name for depth in (1, 2) for name in sorted(glob("*/" * depth + USUAL_SUITE))]
    suites = [name for name in found if not name.startswith("node_modules")]
    if not suites:
        return None
    context = click.get_current_context()
    start = ["goldgate", str(context.info_name)]
    if any("--suite" in parameter.opts for parameter in context.command.params):
        start.append("--suite")
    rest = " ..." if sys.argv[2:] else ""
    lines = [f"  {shlex.join([*start, name])}{rest}" for name in suites[:_MOST_SUITES_SHOWN]]
    return "\n".join(["Name the suite, which is in a folder below:", *lines])
