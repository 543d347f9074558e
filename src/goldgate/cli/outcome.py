"""What the commands that make or show a run have in common."""

import math
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from goldgate.api.run import Run
from goldgate.api.source import DEFAULT_FILE, Source
from goldgate.cli.common import EXIT_CODES, print_json_parts, print_lines, stdout_kept_clean
from goldgate.cli.outputs import Outputs, print_export, write_outputs
from goldgate.records.errors import BadInput
from goldgate.records.text import printable
from goldgate.report.terminal import run_lines
from goldgate.store.runs import Store

F = TypeVar("F", bound=Callable[..., object])


class _Limit(click.FloatRange):
    """Nothing ever reaches NaN or infinity, so work that waits for such a limit would not end."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{number} is no limit. Give a number from 0 up, such as 10.", param, ctx)
        return number


LIMIT = _Limit(0)

no_gate_option = click.option("--no-gate", is_flag=True, help="Measure only; never block.")
baseline_ref_option = click.option(
    "--baseline-ref",
    metavar="REF",
    help="Read the baseline from this git ref. In a pull request, the default is its target.",
)
max_cost_option = click.option(
    "--max-cost", type=LIMIT, metavar="X", help="Stop at this cost, judges included."
)
engine_option = click.option(
    "--engine",
    metavar="ENGINE",
    help="Where trials run: local (the default), dask, or dask://HOST:PORT.",
)
batch_option = click.option(
    "--batch", is_flag=True, help="Ask judges through the vendors' batch APIs: cheaper, and slower."
)
accept_changes_option = click.option(
    "--accept-changes",
    is_flag=True,
    help="Accept edited or deleted cases, changed graders and a looser gate.",
)


def trial_options(command: F) -> F:
    """Which trials to run, and where."""
    positive = click.IntRange(1)
    for option in reversed(
        [
            click.option(
                "--case", "ids", metavar="ID", multiple=True, help="Only this case; may be a glob."
            ),
            click.option(
                "--tag", "tags", metavar="TAG", multiple=True, help="Only cases with this tag."
            ),
            click.option("--golden-only", is_flag=True, help="Only the golden cases."),
            click.option("--repeats", type=positive, metavar="N", help="Trials a case."),
            click.option("--concurrency", type=positive, metavar="N", help="Trials at once."),
            engine_option,
        ]
    ):
        command = option(command)
    return command


def suite_and_run_arguments(command: F) -> F:
    return click.argument("names", metavar="[SUITE] [RUN]", nargs=-1)(command)


def split_names(names: tuple[str, ...]) -> tuple[str | None, list[str]]:
    """The suite file, if the first name is one, and the other names."""
    if names and (names[0].endswith((".yaml", ".yml")) or os.path.exists(names[0])):
        return names[0], list(names[1:])
    return None, list(names)


def suite_and_run(names: tuple[str, ...]) -> tuple[str | None, str | None]:
    suite_file, runs = split_names(names)
    if len(runs) > 1:
        raise click.UsageError("Name one run at most.")
    return suite_file, runs[0] if runs else None


def open_store(suite_file: str | None, location: str | None) -> tuple[Store, str | None]:
    """The store, and the suite's name. Stored runs can be read with no suite file at hand."""
    if suite_file is None and not os.path.exists(DEFAULT_FILE):
        return Store(location, Path.cwd()), None
    source = Source.read(Path(suite_file or DEFAULT_FILE))
    return Store(location, source.root), source.settings.name


@contextmanager
def running(hint: str) -> Iterator[None]:
    """Sets the process up for a run. `hint` is shown if the run is interrupted."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    leave, process = os._exit, os.getpid()

    def leave_without_a_verdict(status: int) -> NoReturn:
        if os.getpid() == process:  # else exit code 0 from a grader would read as a pass
            os.write(2, f"Error: a grader called os._exit({status}). {hint}\n".encode())
        leave(EXIT_CODES["inconclusive"] if os.getpid() == process else status)

    os._exit = leave_without_a_verdict
    try:
        with stdout_kept_clean():
            yield
    except KeyboardInterrupt as interrupt:
        # The work that was cancelled may have noted a better way to go on.
        hint = printable(getattr(interrupt.__context__, "__notes__", [hint])[-1])
        print(f"\nInterrupted. {hint}", end="", file=sys.stderr)
        raise
    finally:
        os._exit = leave


def show(run: Run, as_json: bool, *, err: bool = False) -> int:
    """Prints the run, and returns its verdict's exit code."""
    if as_json:
        print_json_parts(run._json_parts())
    else:
        print_lines(run_lines(run.results), err=err)
    return EXIT_CODES[run.verdict.decision]


def deliver(run: Run, as_json: bool, outputs: Outputs) -> int:
    """Shows a new run and writes its reports. One that cannot be written hides no verdict."""
    code = show(run, as_json, err=outputs.take_stdout)
    if as_json and run.results.shard and code:  # its JSON goes to a file, and the log needs a cause
        print_lines(run_lines(run.results), err=True)
    try:
        write_outputs(run, outputs, job_summary=True)
    except (BadInput, OSError) as error:
        click.echo(f"Error: {printable(str(error), keep_lines=True)}", err=True)
        code = code or EXIT_CODES["inconclusive"]
    print_export(run, outputs)
    return code
