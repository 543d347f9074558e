"""Recognises the text that `journalctl` prints by default, which no reader of ours takes."""

import re

from goldgate.records.errors import BadInput

_START = re.compile(
    rb"\s*(?:-- (?:Logs begin|Journal begins|Boot|No entries)"
    rb"|(?:\w{3} [ \d]\d |(?:\w{3} )?\d{4}-\d\d-\d\d[T ])\d\d:\d\d:\d\d[\d.:+Z-]*(?: [A-Z]{3,4})?"
    rb" [\w.-]+ [\w.()/@-]+(?:\[\d+\])?: )"
)


def reject_journal_text(head: bytes) -> None:
    """Raise BadInput if a file that starts with these bytes is a journal as plain text."""
    if _START.match(head):
        raise BadInput(
            "this is plain text from journalctl or syslog, which has no fields to read",
            remedy="Export it with `journalctl -o json` for `goldgate import`, or put its lines "
            "under an incident's `logs`.",
        )
