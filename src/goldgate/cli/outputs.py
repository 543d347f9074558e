"""The files that a run leaves for CI."""

import os
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import TypeVar

import click

from goldgate.api.run import Run
from goldgate.records.errors import BadInput
from goldgate.records.files import write_atomically
from goldgate.records.text import printable

F = TypeVar("F", bound=Callable[..., object])
Destination = str | os.PathLike[str] | None

JOB_SUMMARY = "GITHUB_STEP_SUMMARY"


def output_options(command: F) -> F:
    junit = click.option("--junit", metavar="FILE", help="Write the results as JUnit XML.")
    markdown = click.option(
        "--markdown", metavar="FILE", help="Write a short summary for a pull request."
    )
    html = click.option(
        "--html", metavar="FILE", help="Write one self-contained page, with every trace."
    )
    return junit(markdown(html(command)))


def check_outputs(junit: Destination, markdown: Destination, html: Destination = None) -> None:
    """Finds a file that cannot be written before any call of the agent is paid for."""
    files = (("--junit", junit), ("--markdown", markdown), ("--html", html))
    for flag, path in files:
        if path is not None and (obstacle := _obstacle(path)):
            raise BadInput(
                f"the report cannot be written: {obstacle}",
                remedy=f"Give {flag} the name of a file that you may write.",
                file=path,
            )
    for (flag, path), (other_flag, other) in combinations(files, 2):
        if _same_file(path, other):
            raise BadInput(
                f"{flag} and {other_flag} name the same file",
                remedy="Give each a file of its own.",
                file=path,
            )


def write_outputs(
    run: Run,
    junit: Destination,
    markdown: Destination,
    html: Destination = None,
    *,
    job_summary: bool,
) -> None:
    """With `job_summary`, the Markdown is also added to GitHub's, if there is one."""
    shared = os.environ.get(JOB_SUMMARY) or None
    if _same_file(markdown, shared):  # others write there too, so it is never replaced
        markdown, job_summary = None, True
    if markdown or (job_summary and shared):
        from goldgate.report.markdown import markdown_summary

        summary = markdown_summary(run.results)
        if job_summary and shared:
            _append(shared, summary)
        if markdown:
            write_atomically(markdown, summary.encode())
    if junit:
        from goldgate.report.junit import junit_xml

        case_ids = (case.id for case, _ in run._stored.cases())
        write_atomically(junit, junit_xml(run.results, case_ids, run.trials).encode())
    if html:
        from goldgate.api.html_report import html_report

        write_atomically(html, html_report(run).encode())


def _obstacle(path: str | os.PathLike[str]) -> str | None:
    name = os.fspath(path)
    if not name:
        return "its name is empty"
    if os.path.isdir(name) or name.endswith(os.sep):
        return "this is a folder"
    if os.path.exists(name) and not os.path.isfile(name):  # a pipe or a device
        return None if os.access(name, os.W_OK) else "you may not write to it"
    folder = next(above for above in Path(os.path.realpath(name)).parents if os.path.exists(above))
    if not folder.is_dir():
        return f"{folder} is not a folder"
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"you may not write in {folder}"
    return None


def _same_file(one: Destination, other: Destination) -> bool:
    if one is None or other is None:
        return False
    return os.path.realpath(one) == os.path.realpath(other)


def _append(path: str, summary: str) -> None:
    """Nobody asked for this file by name, so trouble with it must not change the exit code."""
    try:
        with open(path, "a", encoding="utf-8") as file:
            file.write(f"\n{summary}")
    except OSError as error:
        problem = f"the job summary was not written to {path} (${JOB_SUMMARY}): {error.strerror}"
        click.echo(f"Warning: {printable(problem)}", err=True)
