"""goldgate monitor"""

from datetime import UTC, date, datetime

import click

from goldgate.cli.command import Output, subcommand
from goldgate.core.text import preview
from goldgate.production.monitor import monitor
from goldgate.production.monitor_output import monitor_lines
from goldgate.records.errors import BadInput
from goldgate.suite.config import open_production


@subcommand()
@click.argument("suite_file", metavar="[SUITE]", required=False)
@click.option("--suite", "named_suite", hidden=True)  # as ingest takes it
@click.option("--as-of", metavar="DATE", help="As at the start of that day, UTC. Default: now.")
@click.option("--no-notify", is_flag=True, help="Post nothing to the suite's webhook.")
def command(
    suite_file: str | None,
    named_suite: str | None,
    as_of: str | None,
    no_notify: bool,
    store: str | None,
) -> Output:
    """Show production quality over the last 30 days, and raise alerts.

    The exit code is 1 while any alert fires, and a store with no traces is one. The rules and the
    webhook are the suite's `monitor` setting.
    """
    end = None if as_of is None else _start_of(as_of)
    config, opened = open_production(suite_file or named_suite, store)
    report = monitor(config, opened, as_of=end, notify=not no_notify)
    notes = [
        f"The webhook was not told that {post.alert} {post.event}: {post.error}. "
        "The next monitor tries again."
        for post in report.notifications
        if post.error
    ]
    return Output(report, monitor_lines(report), "block" if report.alerts else "pass", notes=notes)


def _start_of(text: str) -> float:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if day.year < 1970:
        cause = f"--as-of takes a date from 1970 on, and {preview(text)} is none"
        raise BadInput(cause, remedy="Write it like 2026-01-31.")
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
