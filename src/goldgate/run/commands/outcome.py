"""What the commands that make or show a run have in common."""

from collections.abc import Mapping
from typing import NamedTuple

import click

from goldgate.cli.command import suggest_nearby_suites
from goldgate.cli.printing import print_json_parts, print_lines
from goldgate.core.text import printable
from goldgate.records.errors import EXIT_CODES, INCONCLUSIVE, BadInput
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
    if location is None and not store.database.exists() and (advice := suggest_nearby_suites()):
        raise BadInput("this folder has no suite and no store", remedy=advice)
    return store, None


class NewRun(NamedTuple):
    """The result of a command that made a run. Its exit code is the verdict's."""

    run: Run
    outputs: Outputs

    def show(self, as_json: bool) -> int:
        run, outputs = self
        code = EXIT_CODES[run.verdict.decision]
        _print_run(run, as_json, err=outputs.take_stdout)
        if as_json and run.results.shard and code:  # the JSON goes to a file; the log needs a cause
            _print_run(run, as_json=False, err=True)
        try:
            write_outputs(run, outputs, job_summary=True)
        except (BadInput, OSError) as error:  # a report that cannot be written hides no verdict
            click.echo(f"Error: {printable(str(error), keep_lines=True)}", err=True)
            code = code or INCONCLUSIVE
        print_export(run, outputs)
        return code


class EarlierRun(NamedTuple):
    """The result of a command that shows a stored run. Its exit code is 0."""

    run: Run
    outputs: Outputs

    def show(self, as_json: bool) -> int:
        write_outputs(self.run, self.outputs, job_summary=False)
        _print_run(self.run, as_json, err=self.outputs.take_stdout)
        print_export(self.run, self.outputs)
        return 0


def _print_run(run: Run, as_json: bool, *, err: bool) -> None:
    if as_json:
        print_json_parts(json_parts(run))
    else:
        print_lines(run_lines(run.results), err=err)
