"""goldgate verify"""

import sys
from pathlib import Path
from typing import Any

import click

from goldgate.cli.command import Output, running, subcommand
from goldgate.cli.options import (
    accept_changes_option,
    baseline_ref_option,
    suite_argument,
    trial_options,
)
from goldgate.report.progress import progress_display
from goldgate.suite.config import SuiteConfig
from goldgate.verify.output import verification_lines
from goldgate.verify.sorting import verify


@subcommand()
@suite_argument
@click.option(
    "--since",
    "--ref",
    "--base",
    "--against",
    "since",
    metavar="REF",
    help="Compare the test with this git ref. Default: the merge base with the target branch.",
)
@trial_options
@baseline_ref_option
@accept_changes_option
def command(suite_file: str, since: str | None, **options: Any) -> Output:
    """Check a claim of done: what passed, is broken, or was not checked.

    It runs the suite, and names each expectation, grader and threshold that differs from a git
    ref. A failed case or a rewritten test exits with 1.
    """
    with running("Nothing was verified."):
        config = SuiteConfig.read(Path(suite_file))
        found = verify(config, since, **options, progress=progress_display(sys.stderr))
    return Output(found, verification_lines(found), found.verdict.decision)
