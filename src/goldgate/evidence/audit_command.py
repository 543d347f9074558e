"""goldgate audit"""

from collections.abc import Iterator

import click

from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import suite_and_run, suite_and_run_arguments
from goldgate.core.text import pluralize, printable
from goldgate.evidence.audit import AuditFinding, check_file, check_run
from goldgate.run.commands.outcome import open_store

_MOST_SHOWN = 10
_DECISIONS = {True: "pass", False: "block", None: "inconclusive"}


@subcommand(own_stdout=True)  # for --export /dev/stdout
@suite_and_run_arguments
@click.option("--export", "target", metavar="FILE", help="Write the run's log as JSON Lines.")
@click.option("--verify", "source", metavar="FILE", help="Check an exported log instead of a run.")
def command(
    names: tuple[str, ...], target: str | None, source: str | None, store: str | None
) -> Output:
    """Check the audit logs of a stored run, by default the newest.

    The exit code is 1 if an entry was edited, removed, moved or cut off, and 3 if the run has no
    log. Keep the head hash somewhere else: a log that was rewritten whole has another.
    """
    if source is None:
        suite_file, run_id = suite_and_run(names)
        opened, suite = open_store(suite_file, store, {"export": target})
        finding = check_run(opened.find(run_id, suite), target)
    elif names or target:
        raise click.UsageError("--verify checks a file; it takes no SUITE, RUN or --export.")
    else:
        finding = check_file(source)
    lines = _lines(finding, source or f"run {finding.run}", target)
    return Output(finding, map(printable, lines), _DECISIONS[finding.intact])


def _lines(finding: AuditFinding, subject: str, target: str | None) -> Iterator[str]:
    if finding.intact is None:
        yield f"INCONCLUSIVE  {subject} has no audit log: no trial went through the gateway."
    elif finding.intact:
        logs = f" in {pluralize(finding.logs, 'log')}" if finding.logs else ""
        yield f"INTACT  {subject}: {pluralize(finding.entries, 'entry', 'entries')}{logs}"
        if finding.unlogged:
            yield (
                f"No log for {pluralize(finding.unlogged, 'trial')} that crashed or had no gateway."
            )
        yield f"Head: {finding.head}"
        yield "Keep the head elsewhere, and compare: a log rewritten whole has another."
    else:
        yield f"BROKEN  {subject}"
        yield from (f"  {flaw}" for flaw in finding.flaws[:_MOST_SHOWN])
        if len(finding.flaws) > _MOST_SHOWN:
            yield f"  and {len(finding.flaws) - _MOST_SHOWN:,} more"
    if target:
        yield f"Wrote {target}" if finding.intact else "Nothing was exported."
