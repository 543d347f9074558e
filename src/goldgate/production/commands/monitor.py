"""goldgate monitor"""

from datetime import UTC, date, datetime

import click

from goldgate.cli.common import print_json, print_lines
from goldgate.cli.options import json_option, store_option
from goldgate.core.text import preview
from goldgate.production.monitor import monitor
from goldgate.records.errors import BadInput
from goldgate.suite.config import open_production


@click.command("monitor")
@click.argument("suite_file", metavar="[SUITE]", required=False)
@click.option("--suite", "named_suite", hidden=True)  # as ingest takes it
@click.option("--as-of", metavar="DATE", help="As at the start of that day, UTC. Default: now.")
@click.option("--no-notify", is_flag=True, help="Post nothing to the suite's webhook.")
@json_option
@store_option
def command(
    suite_file: str | None,
    named_suite: str | None,
    as_of: str | None,
    no_notify: bool,
    as_json: bool,
    store: str | None,
) -> int:
    """Show production quality over the last 30 days, and raise alerts.

    The exit code is 1 while any alert fires, and a store with no traces is one. The rules and the
    webhook are the suite's `monitor` setting.
    """
    end = None if as_of is None else _start_of(as_of)
    config, opened = open_production(suite_file or named_suite, store)
    report = monitor(config, opened, as_of=end, notify=not no_notify)
    if as_json:
        print_json(report)
    else:
        from goldgate.production.monitor_output import monitor_lines

        print_lines(monitor_lines(report))
    for post in report.notifications:
        if post.error:
            told = f"The webhook was not told that {post.alert} {post.event}: {post.error}."
            click.echo(f"{told} The next monitor tries again.", err=True)
    return 1 if report.alerts else 0


def _start_of(text: str) -> float:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if day.year < 1970:
        cause = f"--as-of takes a date from 1970 on, and {preview(text)} is none"
        raise BadInput(cause, remedy="Write it like 2026-01-31.")
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
