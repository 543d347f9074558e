"""Checks a stored run's audit logs, or an exported one."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from goldgate.core.atomic_write import write_atomically
from goldgate.evidence.audit_file import TrialLog, exported, verify
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.store.runs import StoredRun
from goldgate.tools.audit_log import find_flaw


@dataclass
class AuditFinding:
    run: str | None = None
    logs: int | None = None
    entries: int = 0
    unlogged: int | None = None  # trials that crashed, or never met the gateway
    flaws: list[str] = field(default_factory=list)
    head: str | None = None
    intact: bool | None = None


def check_file(path: str) -> AuditFinding:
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
    return AuditFinding(entries=entries, flaws=[flaw] if flaw else [], head=head, intact=not flaw)


def check_run(stored: StoredRun, target: str | None) -> AuditFinding:
    finding = AuditFinding(stored.record.id, logs=0, unlogged=0)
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


def _logs(stored: StoredRun, finding: AuditFinding) -> Iterator[TrialLog]:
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
