"""The files that a run leaves for CI."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from itertools import chain, combinations
from pathlib import Path
from typing import Any, NamedTuple

import click

from goldgate.cli.command import Printable, wants_json
from goldgate.cli.own_files import JOB_SUMMARY, is_job_summary
from goldgate.cli.printing import ascii_json
from goldgate.core.atomic_write import is_stream, write_atomically
from goldgate.core.text import printable
from goldgate.records.errors import BadInput
from goldgate.run.result import Run

STDOUT = "-"

_HELP = {
    "junit": "Write the results as JUnit XML.",
    "markdown": "Write a short summary for a pull request.",
    "html": "Write one self-contained page, with every trace.",
    "csv": "Write a row for each trial, for a spreadsheet; - is stdout.",
    "jsonl": "Write a line for each trial, with its trace; - is stdout.",
}


class Outputs(NamedTuple):
    """The file that each flag names."""

    junit: str | None = None
    markdown: str | None = None
    html: str | None = None
    csv: str | None = None
    jsonl: str | None = None

    @property
    def take_stdout(self) -> bool:
        return STDOUT in (self.csv, self.jsonl)


def output_options(command: Callable[..., Printable]) -> Callable[..., Printable]:
    """Gives the command `outputs`, checked before any call of the agent is paid for."""

    @wraps(command)
    def with_outputs(**options: Any) -> Printable:
        outputs = Outputs(*(options.pop(name) for name in Outputs._fields))
        _check(outputs, wants_json())
        return command(outputs=outputs, **options)

    for name in reversed(Outputs._fields):
        click.option(f"--{name}", metavar="FILE", help=_HELP[name])(with_outputs)
    return with_outputs


def write_outputs(run: Run, outputs: Outputs, *, job_summary: bool) -> None:
    """With `job_summary`, the Markdown is also added to GitHub's, if there is one."""
    markdown, shared = outputs.markdown, os.environ.get(JOB_SUMMARY) or None
    if markdown and is_job_summary(markdown):  # others write there too, so it is never replaced
        markdown, job_summary = None, True
    if markdown or (job_summary and shared):
        from goldgate.report.markdown import markdown_summary

        summary = markdown_summary(run.results)
        if job_summary and shared:
            _append(shared, summary)
        if markdown:
            write_atomically(markdown, summary.encode())
    if outputs.junit:
        from goldgate.report.junit import junit_xml

        case_ids = (case.id for case, _ in run.stored.cases())
        write_atomically(outputs.junit, junit_xml(run.results, case_ids, run.trials).encode())
    if outputs.html:
        from goldgate.report.html.standalone import html_report

        write_atomically(outputs.html, html_report(run.stored, run.results).encode())
    if outputs.csv and outputs.csv != STDOUT:
        from goldgate.files.text import BYTE_ORDER_MARK
        from goldgate.report.export import trials_as_csv

        parts = chain([BYTE_ORDER_MARK], trials_as_csv(run.stored))
        write_atomically(outputs.csv, map(str.encode, parts))
    if outputs.jsonl and outputs.jsonl != STDOUT:
        from goldgate.report.export import trials_as_json_lines

        write_atomically(outputs.jsonl, map(str.encode, trials_as_json_lines(run.stored)))


def print_export(run: Run, outputs: Outputs) -> None:
    """Prints the one that was asked for on stdout, if any, in UTF-8 whatever the locale."""
    if not outputs.take_stdout:
        return
    from goldgate.report.export import trials_as_csv, trials_as_json_lines

    if outputs.csv == STDOUT:
        parts = trials_as_csv(run.stored)
    else:
        parts = map(ascii_json, trials_as_json_lines(run.stored))
    sys.stdout.buffer.writelines(map(str.encode, parts))
    sys.stdout.buffer.flush()


def _check(outputs: Outputs, as_json: bool) -> None:
    files = {f"--{name}": path for name, path in outputs._asdict().items() if path is not None}
    printed = [flag for flag in ("--csv", "--jsonl") if files.get(flag) == STDOUT]
    for flag in printed:
        del files[flag]
    if len(printed) + as_json > 1:
        other = "--json" if as_json else f"{printed[1]} -"
        raise BadInput(
            f"{printed[0]} - and {other} would both print to stdout",
            remedy=f"Give {printed[0]} the name of a file.",
        )
    for flag, path in files.items():
        if obstacle := _obstacle(path):
            raise BadInput(
                f"the report cannot be written: {obstacle}",
                remedy=f"Give {flag} the name of a file that you may write.",
                file=path,
            )
    for (flag, path), (other_flag, other) in combinations(files.items(), 2):
        if os.path.realpath(path) == os.path.realpath(other):
            raise BadInput(
                f"{flag} and {other_flag} name the same file",
                remedy="Give each a file of its own.",
                file=path,
            )


def _obstacle(name: str) -> str | None:
    if not name:
        return "its name is empty"
    if os.path.isdir(name) or name.endswith(os.sep):
        return "this is a folder"
    if is_stream(name):
        return None if os.access(name, os.W_OK) else "you may not write to it"
    folder = next(above for above in Path(os.path.realpath(name)).parents if os.path.exists(above))
    if not folder.is_dir():
        return f"{folder} is not a folder"
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"you may not write in {folder}"
    return None


def _append(path: str, summary: str) -> None:
    """Nobody asked for this file by name, so trouble with it must not change the exit code."""
    try:
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"\n{summary}")
    except OSError as error:
        problem = f"the job summary was not written to {path} (${JOB_SUMMARY}): {error.strerror}"
        click.echo(f"Warning: {printable(problem)}", err=True)
