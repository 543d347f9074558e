"""`goldgate audit`: checks a run's audit logs, and exports them.

An export is one JSON Lines file, in which each line is chained to the one before.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

import click
import msgspec

from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import suite_and_run, suite_and_run_arguments
from goldgate.core.atomic_write import write_atomically
from goldgate.core.text import pluralize, printable
from goldgate.core.values import encode
from goldgate.files.versioned import FileFormat
from goldgate.records.errors import BadInput
from goldgate.records.trace import AuditEntry, Trace
from goldgate.records.trial import Trial
from goldgate.run.commands.outputs import open_store
from goldgate.store.runs import StoredRun
from goldgate.tools.audit_log import find_flaw

_MOST_SHOWN = 10
_DECISIONS = {True: "pass", False: "block", None: "inconclusive"}
AUDIT_FORMAT = 1
_FORMAT = FileFormat("audit log", AUDIT_FORMAT, "Export it again.", key="goldgate_audit")
_LINK = re.compile(rb',"link":"([0-9a-f]{64})"\}')
_LINK_LENGTH = len(',"link":""}') + 64


@dataclass
class AuditFinding:
    """The document that `audit --json` prints. `intact` is None where there is no log."""

    run: str | None = None
    logs: int | None = None
    entries: int = 0
    unlogged: int | None = None  # trials that crashed, or never met the gateway
    flaws: list[str] = field(default_factory=list)
    head: str | None = None
    intact: bool | None = None


class TrialLog(NamedTuple):
    case: str
    repeat: int
    fixture: str | None
    entries: list[AuditEntry]


class Verified(NamedTuple):
    entries: int
    head: str | None
    flaw: str | None


class _Line(msgspec.Struct):
    goldgate_audit: int | None = None
    end: bool = False
    entries: int | None = None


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


def check_file(path: str) -> AuditFinding:
    """Check an exported log."""
    try:
        with open(path, "rb") as lines:
            entries, head, flaw = verify_chain(lines)
    except OSError as error:
        remedy = "Name a file that `goldgate audit --export` wrote."
        cause = f"the file cannot be read: {error.strerror}"
        raise BadInput(cause, remedy=remedy, file=path) from None
    except BadInput as error:
        error.file = path
        raise
    return AuditFinding(entries=entries, flaws=[flaw] if flaw else [], head=head, intact=not flaw)


def check_run(stored: StoredRun, target: str | None) -> AuditFinding:
    """Check each trial's log, and export them all to `target` if they are intact."""
    finding = AuditFinding(stored.record.id, logs=0, unlogged=0)
    lines, head = [], None
    for line, link in export_lines(
        stored.record.id, stored.record.suite, _read_logs(stored, finding)
    ):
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


def _read_logs(stored: StoredRun, finding: AuditFinding) -> Iterator[TrialLog]:
    logs = unlogged = 0
    for number, (trial_text, trace_text) in enumerate(stored.encoded_trials(), 1):
        try:
            trial = msgspec.json.decode(trial_text, type=Trial)
            whole = msgspec.json.decode(trace_text, type=Trace)
        except msgspec.DecodeError as error:
            finding.flaws.append(f"trial {number:,} cannot be read: {error}")
            continue
        for trace in whole.on_each_fixture():
            flaw = None
            if trace.audit is not None:
                logs += 1
                finding.entries += len(trace.audit)
                flaw = find_flaw(trace.audit)
                yield TrialLog(trial.case, trial.repeat, trace.fixture, trace.audit)
            elif trace.failure is None and any(action.level for action in trace.actions or ()):
                flaw = "it has calls through the gateway, but its log is gone"
            else:
                unlogged += 1
            if flaw:
                fixture = f", fixture {trace.fixture}" if trace.fixture else ""
                finding.flaws.append(f"{trial.case}, repeat {trial.repeat}{fixture}: {flaw}")
    finding.logs, finding.unlogged = logs, unlogged


def _link(previous: str, body: bytes) -> str:
    return sha256(previous.encode() + body).hexdigest()


def export_lines(run: str, suite: str, logs: Iterable[TrialLog]) -> Iterator[tuple[bytes, str]]:
    """Yield each line with its link. The last link is the head."""

    def records() -> Iterator[dict[str, Any]]:
        yield {"goldgate_audit": AUDIT_FORMAT, "run": run, "suite": suite}
        entries = 0
        for log in logs:
            trial = {"case": log.case, "repeat": log.repeat}
            trial |= {"fixture": log.fixture} if log.fixture else {}
            for position, entry in enumerate(log.entries):
                yield trial | {"position": position} | msgspec.structs.asdict(entry)
            entries += len(log.entries)
        yield {"end": True, "entries": entries}

    link = ""
    for record in records():
        body = encode(record)
        link = _link(link, body)
        yield b'%s,"link":"%s"}\n' % (body[:-1], link.encode()), link


def verify_chain(lines: Iterable[bytes]) -> Verified:
    """Check the chain, and return its head or its first flaw.

    Links cover a line's very bytes, so no edit hides behind a second spelling of the JSON.
    """
    link, number, last = "", 0, _Line()
    for number, line in enumerate(lines, 1):
        line = line.rstrip(b"\r\n")
        found = _LINK.fullmatch(line[-_LINK_LENGTH:])
        link = _link(link, line[:-_LINK_LENGTH] + b"}")
        if last.end:
            return _flawed(number, "comes after the end of the log")
        try:
            last = msgspec.json.decode(line, type=_Line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            found = None
        if not found:
            return _flawed(number, "is cut off, or is no line of an audit log")
        if found[1].decode() != link:
            return _flawed(number, "was edited or moved, or a line before it was removed")
        if number == 1:
            _FORMAT.check_version(last.goldgate_audit)
    if not last.end:
        return Verified(
            max(number - 1, 0), None, f"it is cut off after {pluralize(number, 'line')}"
        )
    if last.entries != number - 2:
        return _flawed(number, f"counts {last.entries} entries, but the log has {number - 2}")
    return Verified(number - 2, link, None)


def _flawed(number: int, what: str) -> Verified:
    return Verified(max(number - 2, 0), None, f"line {number:,} {what}")
