"""`goldgate coverage`."""

import goldgate
from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import suite_argument
from goldgate.coverage.mix import coverage
from goldgate.coverage.output import coverage_lines


@subcommand(store=False)
@suite_argument
def command(suite_file: str) -> Output:
    """Hold the suite's mix of cases against its target, and say what is missing.

    The target is the suite's `coverage` setting: by default 80% happy_path, 15% edge and
    5% unknown. The agent is not called, and a shortfall still exits with 0.
    """
    suite = goldgate.load(suite_file)
    found = coverage(suite.cases, suite.settings.coverage)
    return Output(found, coverage_lines(found))
