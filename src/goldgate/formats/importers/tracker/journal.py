"""Reads `journalctl -o json`, and groups its entries into incidents."""

import re
from contextlib import suppress
from typing import Any

from goldgate.core.text import pluralize
from goldgate.core.times import iso
from goldgate.files.data_file import mapping
from goldgate.files.json_lines import Row, read_json_lines
from goldgate.formats.importers.source import Source
from goldgate.formats.importers.tracker.tickets import Ticket, headers_of, named_column
from goldgate.records.errors import BadInput

ID_FIELD = "INCIDENT_ID"
STATED_CAUSE = re.compile(
    r"(?i)\b(?:root[ _-]?cause|rca)\b[*_]*(?:\s*[:=]|\s+was\b|\s+is\b)[*_]*(.*)"
)
_TIME = "__REALTIME_TIMESTAMP"

Entry = dict[str, Any]


def is_journal(source: Source) -> bool:
    """The output has one object a line, whatever the file was named."""
    keys: Any = ()
    with suppress(BadInput):
        keys = source.item_keys
    if not keys:
        with suppress(BadInput):
            row = next(read_json_lines(source.path), None)
            keys = row.data if row and isinstance(row.data, dict) else ()
    return _TIME in keys or "__CURSOR" in keys or ("MESSAGE" in keys and ID_FIELD in keys)


def read_journal(source: Source, named: dict[str, str], notes: list[str]) -> list[Ticket]:
    rows = _rows(source)
    with source.blame():
        try:
            id_field = named_column(named.get("id") or ID_FIELD, headers_of(rows))
        except BadInput as error:
            error.remedy += " Name the field that holds the incident's id with --group-by."
            raise
        cause_field = named.get("cause") and named_column(named["cause"], headers_of(rows))
    groups: dict[str, list[Entry]] = {}
    for row in rows:
        try:
            entry = mapping(row.data, "a journal entry")
        except BadInput as error:
            error.file, error.place = str(source.path), row.place
            raise
        if name := _field(entry, id_field):
            groups.setdefault(name, []).append(entry)
    if loose := len(rows) - sum(map(len, groups.values())):
        notes.append(f"Left out, with no {id_field}: {pluralize(loose, 'entry', 'entries')}.")
    return [_ticket(name, group, cause_field or "ROOT_CAUSE") for name, group in groups.items()]


def _rows(source: Source) -> list[Row]:
    with suppress(BadInput):
        if isinstance(source.data, list):
            return [Row(f"entry {number}", e) for number, e in enumerate(source.data, 1)]
    return list(read_json_lines(source.path))


def _ticket(name: str, entries: list[Entry], cause_field: str) -> Ticket:
    if all(map(_seconds, entries)):
        entries = sorted(entries, key=lambda entry: _seconds(entry) or 0)

    def values(*fields: str) -> list[str]:
        return [text for field in fields for entry in entries if (text := _field(entry, field))]

    def stated(entry: Entry) -> str | None:
        found = STATED_CAUSE.search(_field(entry, "MESSAGE") or "")
        return found[1].strip() if found else None

    def concludes(entry: Entry) -> bool:
        # A field that the very first entry has too was put on all of them afterwards.
        fields = [f for f in (cause_field, "RESOLUTION", "FIX") if not _field(entries[0], f)]
        return bool(stated(entry)) or any(_field(entry, field) for field in fields)

    # What was logged once the answer was known would give it away.
    end = next((index for index, entry in enumerate(entries) if concludes(entry)), len(entries))
    logs = [text for entry in entries[:end] if (text := _field(entry, "MESSAGE"))]
    start = _seconds(entries[0])
    finish = max((_seconds(entry) or 0 for entry in entries if concludes(entry)), default=0)
    causes = values(cause_field) or list(filter(None, map(stated, entries)))
    return Ticket(
        id=name,
        context={
            "service": next(iter(values("SERVICE", "_SYSTEMD_UNIT", "SYSLOG_IDENTIFIER")), None),
            "alert": next(iter(logs), None),
            "timestamp": iso(start, timespec="seconds") if start else None,
        },
        logs=logs,
        cause=causes[-1] if causes else None,
        fix=next(reversed(values("FIX", "RESOLUTION")), None),
        seconds=round(finish - start, 3) if start and finish > start else None,
    )


def _field(entry: Entry, name: str) -> str | None:
    return _text(entry.get(name)).strip() or None


def _text(value: Any) -> str:
    """Text that is not printable comes as bytes, a repeated field as a list, a huge one as null."""
    if not isinstance(value, list):
        return "" if value is None else str(value)
    if all(type(item) is int and 0 <= item < 256 for item in value):
        return bytes(value).decode(errors="replace")
    return "\n".join(dict.fromkeys(map(_text, value)))


def _seconds(entry: Entry) -> float | None:
    text = _field(entry, _TIME) or ""
    return int(text) / 1e6 if text.isdecimal() and len(text) < 18 else None
