"""What the commands that make or show a run have in common."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NoReturn

import click

from goldgate.cli.common import EXIT_CODES, print_json_parts, print_lines, stdout_kept_clean
from goldgate.cli.own_files import report_no_verdict
from goldgate.core.text import printable
from goldgate.records.errors import BadInput
from goldgate.report.terminal import run_lines
from goldgate.run.commands.outputs import Outputs, print_export, write_outputs
from goldgate.run.commands.overwriting import refuse_overwriting
from goldgate.run.result import Run, json_parts
from goldgate.store.runs import Store
from goldgate.suite.config import read_suite_and_store


def open_store(
    suite_file: str | None, location: str | None, outputs: Mapping[str, str | None] | None = None
) -> tuple[Store, str | None]:
    """The store, and the suite's name. Stored runs can be read with no suite file at hand."""
    config, store = read_suite_and_store(suite_file, location)
    refuse_overwriting(outputs or {}, config, location)
    if config.document:
        return store, config.settings.name
    if location is None and not store.database.exists():
        from goldgate.cli.nearby import nearby_advice

        if advice := nearby_advice():
            raise BadInput("this folder has no suite and no store", remedy=advice)
    return store, None


@contextmanager
def running(hint: str) -> Iterator[None]:
    """Sets the process up for a run. `hint` is shown if the run is interrupted."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    leave, process = os._exit, os.getpid()

    def leave_without_a_verdict(status: int) -> NoReturn:
        if os.getpid() == process:  # else exit code 0 from a grader would read as a pass
            error = f"a grader called os._exit({status}). {hint}"
            os.write(2, f"Error: {error}\n".encode())
            report_no_verdict(error)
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
        print_json_parts(json_parts(run))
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
