"""goldgate audit"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import click
import msgspec

from goldgate.cli.common import EXIT_CODES, json_option, print_json, print_lines, store_option
from goldgate.cli.outcome import open_store, suite_and_run, suite_and_run_arguments
from goldgate.records.errors import BadInput
from goldgate.records.files import write_atomically
from goldgate.records.text import count, printable
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.store.runs import StoredRun
from goldgate.tools.audit_file import TrialLog, exported, verify
from goldgate.tools.audit_log import flaw_in

_MOST_SHOWN = 10


@dataclass
class _Finding:
    run: str | None = None
    logs: int | None = None
    entries: int = 0
    unlogged: int | None = None  # trials that crashed, or never met the gateway
    flaws: list[str] = field(default_factory=list)
    head: str | None = None
    intact: bool | None = None


@click.command("audit")
@suite_and_run_arguments
@click.option("--export", "target", metavar="FILE", help="Write the run's log as JSON Lines.")
@click.option("--verify", "source", metavar="FILE", help="Check an exported log instead of a run.")
@json_option
@store_option
def command(
    names: tuple[str, ...], target: str | None, source: str | None, as_json: bool, store: str | None
) -> int:
    """Check the audit logs of a stored run, by default the newest.

    The exit code is 1 if an entry was edited, removed, moved or cut off, and 3 if the run has no
    log. Keep the head hash somewhere else: a log that was rewritten whole has another.
    """
    if source is None:
        suite_file, run_id = suite_and_run(names)
        opened, suite = open_store(suite_file, store)
        finding = _check_run(opened.find(run_id, suite), target)
    elif names or target:
        raise click.UsageError("--verify checks a file; it takes no SUITE, RUN or --export.")
    else:
        finding = _check_file(source)
    if as_json:
        print_json(finding)
    else:
        print_lines(map(printable, _lines(finding, source or f"run {finding.run}", target)))
    return EXIT_CODES[{True: "pass", False: "block", None: "inconclusive"}[finding.intact]]


def _check_file(path: str) -> _Finding:
    try:
        with open(path, "rb") as lines:
            entries, head, flaw = verify(lines)
    except OSError as error:
        remedy = "Name a file that `goldgate audit --export` wrote."
        cause = f"the file cannot be read: {error.strerror}"
        raise BadInput(cause, remedy=remedy, file=path) from None
    except BadInput as error:
        error.file = path
        raise
    return _Finding(entries=entries, flaws=[flaw] if flaw else [], head=head, intact=not flaw)


def _check_run(stored: StoredRun, target: str | None) -> _Finding:
    finding = _Finding(stored.record.id, logs=0, unlogged=0)
    lines, head = [], None
    for line, link in exported(stored.record.id, stored.record.suite, _logs(stored, finding)):
        head = link
        if target:
            lines.append(line)
    if finding.flaws:  # and no export, whose new chain would vouch for it
        finding.intact = False
    elif finding.logs:
        finding.intact, finding.head = True, head
        if target:
            write_atomically(target, b"".join(lines))
    return finding


def _logs(stored: StoredRun, finding: _Finding) -> Iterator[TrialLog]:
    logs = unlogged = 0
    for number, (trial_text, trace_text) in enumerate(stored.encoded_trials(), 1):
        try:
            trial = msgspec.json.decode(trial_text, type=Trial)
            whole = msgspec.json.decode(trace_text, type=Trace)
        except msgspec.DecodeError as error:
            finding.flaws.append(f"trial {number:,} cannot be read: {error}")
            continue
        for trace in (whole, *(whole.others or ())):
            flaw = None
            if trace.audit is not None:
                logs += 1
                finding.entries += len(trace.audit)
                flaw = flaw_in(trace.audit)
                yield TrialLog(trial.case, trial.repeat, trace.fixture, trace.audit)
            elif trace.failure is None and any(action.level for action in trace.actions or ()):
                flaw = "it has calls through the gateway, but its log is gone"
            else:
                unlogged += 1
            if flaw:
                fixture = f", fixture {trace.fixture}" if trace.fixture else ""
                finding.flaws.append(f"{trial.case}, repeat {trial.repeat}{fixture}: {flaw}")
    finding.logs, finding.unlogged = logs, unlogged


def _lines(finding: _Finding, subject: str, target: str | None) -> Iterator[str]:
    if finding.intact is None:
        yield f"INCONCLUSIVE  {subject} has no audit log: no trial went through the gateway."
    elif finding.intact:
        logs = f" in {count(finding.logs, 'log')}" if finding.logs else ""
        yield f"INTACT  {subject}: {count(finding.entries, 'entry', 'entries')}{logs}"
        if finding.unlogged:
            yield f"No log for {count(finding.unlogged, 'trial')} that crashed or had no gateway."
        yield f"Head: {finding.head}"
        yield "Keep the head elsewhere, and compare: a log rewritten whole has another."
    else:
        yield f"BROKEN  {subject}"
        yield from (f"  {flaw}" for flaw in finding.flaws[:_MOST_SHOWN])
        if len(finding.flaws) > _MOST_SHOWN:
            yield f"  and {len(finding.flaws) - _MOST_SHOWN:,} more"
    if target:
        yield f"Wrote {target}" if finding.intact else "Nothing was exported."
